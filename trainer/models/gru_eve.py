"""GRU-EVE (Aafaq et al. 2019), and its mean-pooling baseline GRU-MP."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.features.codes import CODES, code, code_width
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import Stream, streams
from trainer.config import Architecture
from trainer.layers.decoder import Decoder
from trainer.layers.projection import FixedProjection
from trainer.layers.sequences import mean
from trainer.layers.standardise import Standardise


class EveEncoder(keras.Layer):
    """Nothing in it is trained: each stream's code, standardised, through the fixed projection.

    So a video need be encoded only once, and its vector can be passed back in as `video`.
    """

    def __init__(self, sizes: Architecture, features: FeatureSpec) -> None:
        super().__init__()
        self.features, self.pools = features, sizes.model == "gru-mp"
        widths = [s.width if self._is_pooled(s) else code_width(features, s) for s in self._streams]
        self.standardise = Standardise(sum(widths), tuple(widths))
        self.projection = FixedProjection(sizes.units)
        self.built = True

    def adapt(self, batches: Iterable[dict[str, Any]]) -> None:
        self.standardise.adapt(np.asarray(self._encoding(batch)) for batch in batches)

    def take_head_start(self, batches: Iterable[dict[str, Any]]) -> None:
        """After `adapt`: gives each stream one scale, so that small coefficients stay small.

        Raised to the size of the means, they drown those in a narrow projection.
        """
        ends = np.cumsum(self.standardise.parts)[:-1]
        variances = np.split(self.standardise.scale.numpy() ** -2, ends)
        scales = [np.full_like(variance, variance.mean() ** -0.5) for variance in variances]
        self.standardise.scale.assign(np.concatenate(scales))

    def call(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if "video" in inputs:
            return {"video": inputs["video"]}
        return {"video": self.projection(self.standardise(self._encoding(inputs)))}

    @property
    def _streams(self) -> tuple[Stream, ...]:
        return streams(self.features)

    def _is_pooled(self, stream: Stream) -> bool:
        return self.pools and stream.name not in ("objects", "actions")

    def _encoding(self, inputs: dict[str, Any]) -> Any:
        """The paper's v = [alpha; beta; gamma; eta]."""

        def part(stream: Stream) -> Any:
            if self._is_pooled(stream):
                return mean(inputs[stream.name], inputs[f"{stream.name}_count"])
            stored = inputs.get(CODES[stream.name])  # Records hold what this same transform gave.
            return code(self.features, stream, inputs) if stored is None else stored

        return ops.concatenate([part(stream) for stream in self._streams], -1)


def build(sizes: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Decoder]:
    decoder = Decoder(
        words, sizes.embedding, sizes.units, sizes.layers, sizes.dropout, video_as_state=True
    )
    return EveEncoder(sizes, features), decoder
