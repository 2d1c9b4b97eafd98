"""How likely each claim of the lexicon is to be true of a video, and how much it would tell.

Zero-shot classification gives each claim a support. That is a poor guide by itself: SigLIP sees "a
zoo" behind most animals, and is too slow to say "a man". So a small network, which learned from
judged claims, turns the support and a few other measures into a chance.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import ops
from safetensors.numpy import load_file

from preprocessing import vectors
from trainer.layers.alignment import unit
from trainer.models.captioner import Inputs
from trainer.models.grounded import GroundedEncoder
from trainer.plain.lexicon import GROUPS, HOME, TREES, Tables, read_lexicon

CALIBRATION = HOME / "calibration.safetensors"
"""What benchmarks/calibration.py fitted. `python -m trainer.package` puts it in the tables."""
_LEAST_SUPPORT = 0.04  # No weaker claim was judged, so none is said.
_NETWORK = ("hidden_kernel", "hidden_bias", "output_kernel", "output_bias")
MOST_TOLD = 3  # Key facts, by one claim.
# How far a detector moves the logit of what is told, for each unit of the truth's.
_TOLD_BY_DETECTOR = 0.5

# These were chosen on the tuning clips that the model card lists.
_VIDEO_SHARE = 0.2  # Each frame is read with this share of the video's mean frame.
_TEXT_THRESHOLD = 0.18  # A frame with this cosine to the "text" axis is as likely text as not.
_TEXT_SLOPE = 80.0  # Log odds of being text, for each unit of that cosine.
_TEXT_BOOST = 6.0  # Added to the logits of claims about text, on a frame of text.
_BLANK_BOOST = 20.0  # The same for claims about blank frames.
# Logits for each unit of cosine, in the backbone's space and in the model's space of meanings.
_SCALES = dict.fromkeys(TREES, (70.0, 5.0)) | {"who": (90.0, 8.0)}
_FAMILIAR_CLIPS = 8


class Measures(NamedTuple):
    """Their shapes are [batch, claims], [batch, claims, any] and [batch, width]."""

    support: Any
    features: Any
    meaning: Any


class Evidence:
    """Compares videos with every claim. `tables` is as `make_tables` gives them."""

    def __init__(self, encoder: GroundedEncoder, tables: Tables) -> None:
        self._encoder, self._tables, bridge = encoder, tables, encoder.bridge
        self._probes = vectors.unit(tables["probes"].astype(np.float32))
        centred = self._probes - bridge.sentence_centre.numpy()
        self._meanings = vectors.unit(centred @ bridge.from_sentence.numpy())
        self._ends, self._parents, self._roots = (
            tables[name].astype(np.int32) for name in ("ends", "parents", "roots")
        )

    def measure(self, inputs: Inputs) -> Measures:
        frames, visible, weights, mean = self._encoder.pool(inputs)
        meaning, weights = self._encoder.bridge(mean), weights / ops.sum(weights, 1, keepdims=True)
        cosines = ops.matmul(_in_context(frames, unit(mean)), self._probes.T)
        matches = ops.matmul(_in_context(self._encoder.bridge(frames), meaning), self._meanings.T)
        scales = np.repeat(
            np.array([*_SCALES.values()], np.float32), np.diff(self._tables["firsts"]), 0
        )
        logits = cosines * scales[:, 0] + matches * scales[:, 1] + self._medium(frames, visible)
        trees = ops.split(logits, self._tables["firsts"][1:-1].tolist(), 2)
        posterior = ops.concatenate([ops.softmax(tree) for tree in trees], 2)

        def over_frames(x: Any) -> Any:
            return ops.sum(x * weights[..., None], 1)

        # A claim's support includes its special cases'. It is a root mean square over the frames,
        # since what one shot shows clearly is in the video.
        before = ops.pad(ops.cumsum(posterior, 2), [[0, 0], [0, 0], [1, 0]])
        shares = ops.take(before, self._ends, 2) - before[..., :-1]
        support = ops.sqrt(over_frames(shares * shares) + 1e-8)
        # Each is scaled to vary by about 1.
        measures = [
            ops.log(support) / 2 + 1,
            ops.log(1.02 - support),
            ops.minimum(support / ops.take(support, self._parents, 1), 1.0),
            ops.take(support, self._roots, 1),
            over_frames(posterior) / support,
            20 * over_frames(cosines) - 1.5,
            5 * over_frames(matches),
            (5 * familiarity(self._encoder.neighbours(meaning)[0]) - 2) * ops.ones_like(support),
        ]
        traits = ops.ones_like(support)[..., None] * self._traits()
        return Measures(support, ops.concatenate([ops.stack(measures, -1), traits], -1), meaning)

    def judge(self, measures: Measures) -> tuple[Any, Any]:
        """Each claim's chance of being true, and the key facts that it can expect to tell."""
        weights = {name: self._tables[name].astype(np.float32) for name in _NETWORK}
        detected = ops.matmul(measures.meaning, self._tables["detectors"].astype(np.float32).T)
        detected = ops.take(detected, self._tables["detector"].astype(np.int32), 1)
        logits = calibrated(weights, measures.features, self._tables["offsets"], detected)
        chances = ops.sigmoid(logits)
        chances = chances * ops.cast(measures.support > _LEAST_SUPPORT, "float32")[..., None]
        return chances[..., 0], MOST_TOLD * chances[..., 1]

    def _traits(self) -> np.ndarray:
        """[claims, any]: what is known of each claim before a video is seen."""
        places = np.arange(len(self._ends))
        traits = [np.log(self._ends - places), self._tables["lengths"] / 4, self._roots == places]
        groups = np.eye(len(GROUPS))[self._tables["groups"]]
        return np.column_stack([*traits, groups]).astype(np.float32)

    def _medium(self, frames: Any, visible: Any) -> Any:
        """[batch, time, claims]: favours text where a frame is text, and blanks where it is blank.

        The backbone reads, so a slide headed "Dogs" is nearly as like "a dog" as like "a slide".
        """
        groups = self._tables["groups"]
        is_text, is_blank = (groups == GROUPS.index(name) for name in ("text", "blank"))
        pictured = self._probes[~is_text & (groups < GROUPS.index("who"))]
        axis = vectors.unit(self._probes[self._tables["is_only_text"]].mean(0) - pictured.mean(0))
        text = ops.sigmoid(_TEXT_SLOPE * (ops.sum(frames * axis, -1) - _TEXT_THRESHOLD))
        for_text = text[..., None] * (_TEXT_BOOST * is_text).astype(np.float32)
        return for_text + (1 - visible[..., None]) * (_BLANK_BOOST * is_blank).astype(np.float32)


def calibrated(network: dict[str, Any], features: Any, offsets: Any, detected: Any) -> Any:
    """[..., 2]: the logits of being true, and of the share of MOST_TOLD that is told.

    Args:
        network: One hidden layer, which all claims share, by the names of _NETWORK.
        offsets: [..., 2], each claim's own.
        detected: The output of each claim's linear detector, which only common claims have.
    """
    hidden = ops.tanh(ops.matmul(features, network["hidden_kernel"]) + network["hidden_bias"])
    shared = ops.matmul(ops.concatenate([hidden, features], -1), network["output_kernel"])
    own = offsets + detected[..., None] * np.array([1, _TOLD_BY_DETECTOR], np.float32)
    return shared + network["output_bias"] + own


def familiarity(likeness: Any) -> Any:
    """[batch, 1]: how like the training clips a video is, from its cosines with the nearest."""
    return ops.mean(likeness[:, :_FAMILIAR_CLIPS], 1, keepdims=True)


def claim_names() -> list[str]:
    """Each claim as TREE:PROBE, in the tables' order. These outlast a change to the lexicon."""
    trees = read_lexicon()
    return [f"{name}:{claim.probe}" for name in TREES for claim in trees[name]]


def calibration_tables() -> Tables:
    """The fitted weights, in the order of today's lexicon. A new claim has only the shared ones."""
    fitted = load_file(CALIBRATION)
    names: Sequence[str] = fitted.pop("names").tobytes().decode().split("\n")
    rows = {name: n for n, name in enumerate(names, 1)}
    order = [rows.get(name, 0) for name in claim_names()]
    return fitted | {name: fitted[name][order] for name in ("offsets", "detector")}


def _in_context(frames: Any, video: Any) -> Any:
    return (1 - _VIDEO_SHARE) * frames + _VIDEO_SHARE * video[:, None]
