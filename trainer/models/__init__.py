"""Models by name. Each module has `build(architecture, features, words) -> (encoder, decoder)`.

An encoder maps a captioner's inputs to `video` [batch, units], with BoundaryLstm's outputs if it
has that layer. Its `adapt(batches)` measures what it needs of the training split. A decoder is a
LanguageModel.
"""

import importlib
from dataclasses import dataclass, replace
from typing import Any, Protocol

from preprocessing.features.contract import Contract
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import streams
from trainer.config import Architecture, Decoding


class LanguageModel(Protocol):
    """All that training and the searches ask of a decoder. `trainer.layers.decoder` has ours."""

    units: int

    def start(self, encoding: dict[str, Any], copies: int) -> tuple[dict[str, Any], list[Any]]:
        """What stays fixed through a sentence, and the first states, for `copies` of each video."""

    def read(
        self,
        context: dict[str, Any],
        tokens: Any,
        states: list[Any],
        training: bool = False,
        parents: Any = None,
    ) -> tuple[Any, list[Any]]:
        """The output [batch, length, units] after each of `tokens`, and the last states."""

    def logits(self, context: dict[str, Any], outputs: Any, sentences: Any = None) -> Any:
        """[rows, units] to [rows, words]."""


@dataclass(frozen=True)
class Kind:
    """What a model can do, known without loading Keras.

    Attributes:
        module: Where in this package it is built.
        streams: Those that it can read.
        from_a_paper: It is one of the papers' models or baselines.
        finds_boundaries: It has the boundary cell, so it can make a timeline.
        has_fixed_encoder: Nothing in its encoder is trained, so a video need be encoded only once.
        has_teacher: A trained boundary model tells it how many segments a video has.
        has_memories: It remembers its training clips, and its encoder judges sentences by them.
    """

    module: str
    streams: tuple[str, ...] = ("appearance",)
    from_a_paper: bool = True
    finds_boundaries: bool = False
    has_fixed_encoder: bool = False
    has_teacher: bool = False
    has_memories: bool = False


_IN_TIME = ("appearance", "motion", "audio")
_GRU_EVE = Kind("gru_eve", (*_IN_TIME, "objects", "actions"), has_fixed_encoder=True)
_BASELINE = Kind("baselines", (*_IN_TIME, "cuts"))
BASELINES = ("lstm", "double-lstm", "boundary-shots", "boundary-chunks")
KINDS = {
    "boundary": Kind("boundary", (*_IN_TIME, "cuts"), finds_boundaries=True),
    "gru-eve": _GRU_EVE,
    "gru-mp": _GRU_EVE,
    "hybrid": Kind("hybrid", from_a_paper=False, finds_boundaries=True),
    "grounded": Kind("grounded", from_a_paper=False, finds_boundaries=True, has_memories=True),
    **dict.fromkeys(BASELINES, _BASELINE),
    "boundary-chunks": replace(_BASELINE, has_teacher=True),
}
MODELS = {name: kind.module for name, kind in KINDS.items()}
WITH_FIXED_ENCODER = tuple(name for name, kind in KINDS.items() if kind.has_fixed_encoder)
WITH_BOUNDARIES = tuple(name for name, kind in KINDS.items() if kind.finds_boundaries)


def reads_in_order(architecture: Architecture) -> bool:
    """If not, it averages its frames, and so can do with fewer."""
    return KINDS[architecture.model].from_a_paper or bool({*architecture.parts} - {"recall"})


def contract_of(architecture: Architecture, features: FeatureSpec, decoding: Decoding) -> Contract:
    inputs = streams(features)
    from_frames = all(stream.input in ("frames", "motion_frames") for stream in inputs)
    rate = decoding.timeline_rate if from_frames and architecture.model in WITH_BOUNDARIES else None
    return Contract.of(architecture.model, inputs, rate, decoding.beam)


def uses_key_frames(architecture: Architecture, features: FeatureSpec) -> bool:
    """Whether a caption reads only the key frames. Their rule was tuned for SigLIP 2's vectors."""
    read = [(stream.input, stream.backbone) for stream in streams(features)]
    return read == [("frames", "siglip2")] and not reads_in_order(architecture)


def build_parts(architecture: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Any]:
    module = importlib.import_module(f"{__name__}.{KINDS[architecture.model].module}")
    encoder, decoder = module.build(architecture, features, words)
    return encoder, decoder


def is_grounded(architecture: Architecture) -> bool:
    """Whether it works in the space that a backbone's pictures and sentences share.

    Such a model needs videos and a backbone with a text tower, and can learn from captions alone.
    """
    return architecture.model == "grounded"
