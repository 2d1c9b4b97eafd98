"""The boundary-aware encoder and its decoder (Baraldi, Grana and Cucchiara 2017)."""

from collections.abc import Iterable
from typing import Any

import keras

from preprocessing.features import FeatureSpec
from trainer.config import Architecture
from trainer.layers.boundary_lstm import BoundaryLstm
from trainer.layers.decoder import Decoder
from trainer.layers.segment_lstm import SegmentLstm
from trainer.layers.sequences import without_padding
from trainer.layers.standardise import Standardise


class BoundaryEncoder(keras.Layer):
    def __init__(self, sizes: Architecture, features: FeatureSpec) -> None:
        super().__init__()
        self.standardise = Standardise(features.width)
        self.embedding = keras.layers.Dense(sizes.embedding, kernel_initializer="glorot_normal")
        self.frames = BoundaryLstm(sizes.units)
        self.segments = SegmentLstm(sizes.units)
        self.dropout = keras.layers.Dropout(sizes.dropout)

    def adapt(self, batches: Iterable[dict[str, Any]]) -> None:
        self.standardise.adapt(
            clip[:count]
            for batch in batches
            for clip, count in zip(batch["appearance"], batch["appearance_count"], strict=True)
        )

    def call(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Any]:
        count = inputs["appearance_count"]
        x = self.embedding(without_padding(self.standardise(inputs["appearance"]), count))
        cut = self.frames(self.dropout(x, training=training), count, training=training)
        video = self.segments(self.dropout(cut["hidden"], training=training), cut["ends"])
        return {**cut, "video": self.dropout(video, training=training)}


def build(sizes: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Decoder]:
    decoder = Decoder(words, sizes.embedding, sizes.units, sizes.layers, video_as_input=True)
    return BoundaryEncoder(sizes, features), decoder
