"""Models by name. Each module has `build(architecture, features, words) -> (encoder, decoder)`.

An encoder maps a captioner's inputs to `video` [batch, units], with BoundaryLstm's outputs if it
has that layer. Its `adapt(batches)` measures what it needs of the training split.
"""

import importlib
from typing import Any

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture

BASELINES = ("lstm", "double-lstm", "boundary-shots", "boundary-chunks")
MODELS = {
    "boundary": "boundary",
    "gru-eve": "gru_eve",
    "gru-mp": "gru_eve",
    "hybrid": "hybrid",
    **dict.fromkeys(BASELINES, "baselines"),
}
WITH_FIXED_ENCODER = ("gru-eve", "gru-mp")
WITH_BOUNDARIES = ("boundary", "hybrid")


def build_parts(architecture: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Any]:
    module = importlib.import_module(f"{__name__}.{MODELS[architecture.model]}")
    encoder, decoder = module.build(architecture, features, words)
    return encoder, decoder
