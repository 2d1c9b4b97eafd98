"""Both papers in one model, which can also learn from captions alone.

The mean frame always reaches the decoder, and the boundary cell always finds the cuts.
`Architecture.parts` adds any of:

- "segments": the boundary paper's LSTM over the segments
- "attention": the decoder attends over the segments
- "fourier": GRU-EVE's Fourier code, through its fixed projection
- "recall": a semantic code, from the most similar training clips' caption vectors and keywords
"""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.features.fourier import fourier_code
from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture
from trainer.layers.alignment import Alignment, unit
from trainer.layers.boundary_cell import BoundaryLstm
from trainer.layers.change import Change
from trainer.layers.decoder import Decoder
from trainer.layers.lstm import SegmentLstm
from trainer.layers.nearest_clips import NearestClips
from trainer.layers.projection import FixedProjection
from trainer.layers.sequences import mean, without_padding
from trainer.models.grounded import tied_decoder

_ALIGNED_WIDTH = 256
_CELL_UNITS = 96
_FRAMES_TO_ADAPT = 50_000  # Enough to measure the principal axes on.
# Real frames resemble the wrong clips more often than stand-ins do, so their recall is broader.
_TRUST_IN_FRAMES = 0.6


class HybridEncoder(keras.Layer):
    """Stand-ins come as `aligned` in place of `appearance`, with their `memory` and `foreign`."""

    def __init__(self, sizes: Architecture, features: FeatureSpec, words: int) -> None:
        super().__init__()
        self.width, self.coefficients = min(features.width, _ALIGNED_WIDTH), features.coefficients
        self.alignment = Alignment(features.width, self.width)
        self.change = Change(32)
        self.frames = BoundaryLstm(_CELL_UNITS)
        self.segments = SegmentLstm(_CELL_UNITS) if "segments" in sizes.parts else None
        self.fourier = FixedProjection(sizes.units) if "fourier" in sizes.parts else None
        self.recall = NearestClips(sizes.memories, self.width, words) if sizes.memories else None
        self.dropout = keras.layers.Dropout(sizes.dropout)
        self.video = keras.layers.Dense(sizes.units)
        # Datasets word things differently. This marks all but the main one, whose style is used.
        self.accent = self.add_weight((sizes.units,), "zeros", name="accent")
        self.built = True

    def adapt(self, batches: Iterable[dict[str, Any]]) -> None:
        frames: list[np.ndarray] = []
        for batch in batches:
            for clip, count in zip(batch["appearance"], batch["appearance_count"], strict=True):
                frames.extend(np.asarray(unit(clip[:count])))
            if len(frames) > _FRAMES_TO_ADAPT:
                break
        self.alignment.adapt(np.stack(frames))

    def cut(self, x: Any, count: Any, training: bool = False) -> dict[str, Any]:
        cues = self.change(x, count)
        cut: dict[str, Any] = self.frames(x * self.width**0.5, count, cues, training=training)
        return cut

    def call(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Any]:
        count = inputs["appearance_count"]
        x = inputs["aligned"] if "aligned" in inputs else self.alignment(inputs["appearance"])
        x = without_padding(x, count)
        cut = self.cut(x, count, training)
        pooled, scale = unit(mean(x, count)), self.width**0.5
        codes = [pooled * scale]
        if self.recall:
            query = pooled if "aligned" in inputs else _TRUST_IN_FRAMES * pooled
            recalled, cut["words"] = self.recall(query, inputs.get("memory"), inputs.get("foreign"))
            codes.append(recalled * scale)
        if self.segments:
            codes.append(self.segments(cut["hidden"], cut["ends"], training=training))
        if self.fourier:
            codes.append(self.fourier(fourier_code(x * scale, count, self.coefficients)))
        video = self.video(self.dropout(ops.concatenate(codes, -1), training=training))
        if "foreign" in inputs:
            video = video + 8 * inputs["foreign"][:, None] * self.accent
        return {**cut, "video": 0.5 * video}


def build(sizes: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Decoder]:
    decoder = tied_decoder(sizes, words, hinted=sizes.memories > 0)
    return HybridEncoder(sizes, features, words), decoder
