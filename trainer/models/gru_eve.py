"""GRU-EVE (Aafaq et al. 2019), and its mean-pooling baseline GRU-MP."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from preprocessing.features import FeatureSpec
from preprocessing.fourier import SEGMENTS, fourier_code
from trainer.config import Architecture
from trainer.layers.decoder import Decoder
from trainer.layers.projection import FixedProjection
from trainer.layers.sequences import mean
from trainer.layers.standardise import Standardise


class EveEncoder(keras.Layer):
    """Nothing in it is trained: a code, standardised, through the fixed projection."""

    def __init__(self, sizes: Architecture, features: FeatureSpec) -> None:
        super().__init__()
        self.coefficients = None if sizes.model == "gru-mp" else features.coefficients
        per_neuron = SEGMENTS * self.coefficients if self.coefficients else 1
        self.standardise = Standardise(features.width * per_neuron)
        self.projection = FixedProjection(sizes.units)

    def adapt(self, batches: Iterable[dict[str, Any]]) -> None:
        self.standardise.adapt(np.asarray(self._code(batch)) for batch in batches)

    def call(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Any]:
        return {"video": self.projection(self.standardise(self._code(inputs)))}

    def _code(self, inputs: dict[str, Any]) -> Any:
        frames, count = inputs["appearance"], inputs["appearance_count"]
        if not self.coefficients:
            return mean(frames, count)
        stored = inputs.get("fourier")  # Records hold what this same transform gave.
        return fourier_code(frames, count, self.coefficients) if stored is None else stored


def build(sizes: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Decoder]:
    decoder = Decoder(
        words, sizes.embedding, sizes.units, sizes.layers, sizes.dropout, video_as_state=True
    )
    return EveEncoder(sizes, features), decoder
