"""Zero-shot classification over a tree of claims: how well a video's frames support each."""

from typing import Any

import numpy as np
from keras import ops

from trainer._plain.tables import Tables
from trainer.layers.bridge import Bridge

# These were chosen on the clips for tuning that the model card lists.
_WHOLE_VIDEO = 0.2  # Each frame is read with this share of the video's mean.
_TEXT_FROM, _TEXT_SLOPE, _TEXT_BOOST = 0.18, 80.0, 6.0
_BLANK_BOOST = 20.0


class Tree:
    """One tree's tables, and the softmax over its probes.

    Args:
        name: Which tree of `tables`.
        scales: Of the cosine in the backbone's space, and of that in the model's meanings.
    """

    def __init__(
        self, tables: Tables, name: str, bridge: Bridge, scales: tuple[float, float]
    ) -> None:
        prefix = f"{name}."
        self.tables = {k.removeprefix(prefix): v for k, v in tables.items() if k.startswith(prefix)}
        self.probes = _unit(self.tables["probes"].astype(np.float32))
        centred = self.probes - bridge.sentence_centre.numpy()
        meanings = _unit(centred @ bridge.from_sentence.numpy())
        self._weights = np.concatenate([scales[0] * self.probes, scales[1] * meanings], 1).T

    def support(self, frames: Any, weights: Any, bias: Any = 0.0) -> Any:
        """[batch, wordings]: the probability of each one's claim and its special cases together.

        `frames` is what `in_context` gives, and `weights` [batch, time] sums to 1 for each video.
        It is the root mean square over frames, since what one shot shows clearly is in the video.
        """
        posterior = ops.softmax(ops.matmul(frames, self._weights) + bias)
        before = ops.pad(ops.cumsum(posterior, 2), [[0, 0], [0, 0], [1, 0]])
        first = self.tables["claim"]
        each = ops.take(before, self.tables["ends"][first], 2) - ops.take(before, first, 2)
        return ops.sqrt(ops.sum(each * each * weights[..., None], 1) + 1e-12)

    def at(self, part: str, rows: Any) -> Any:
        """A table's `rows`. Truth values come as 0 and 1."""
        table = self.tables[part]
        return ops.take(table.astype(np.int32) if table.dtype == bool else table, rows, 0)


def in_context(frames: Any, video: Any) -> Any:
    """`frames` [batch, time, width], each with a little of `video` [batch, width]."""
    return (1 - _WHOLE_VIDEO) * frames + _WHOLE_VIDEO * video[:, None]


def medium_bias(claims: Tree, frames: Any, shows: Any) -> Any:
    """[batch, time, claims]: favours text where a frame is text, and blanks where it is blank.

    The backbone reads, so a slide headed "Dogs" is nearly as like "a dog" as like "a slide".
    `frames` is unit vectors, and `shows` [batch, time] is near 0 for a blank one.
    """
    is_text, is_blank = claims.tables["is_text"], claims.tables["is_blank"]
    written, pictured = claims.probes[claims.tables["is_only_text"]], claims.probes[~is_text]
    axis = _unit(written.mean(0) - pictured.mean(0))
    text = ops.sigmoid(_TEXT_SLOPE * (ops.sum(frames * axis, -1) - _TEXT_FROM))
    for_text = text[..., None] * (_TEXT_BOOST * is_text).astype(np.float32)
    return for_text + (1 - shows[..., None]) * (_BLANK_BOOST * is_blank).astype(np.float32)


def _unit(x: np.ndarray) -> np.ndarray:
    scaled: np.ndarray = x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-12)
    return scaled
