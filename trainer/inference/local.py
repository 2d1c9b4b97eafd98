"""A trained model in this process. It is loaded when the first readable video arrives."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from preprocessing.features import FeatureSpec, activations
from trainer import storage
from trainer.config import Architecture, Decoding
from trainer.inference.contract import Contract
from trainer.inference.engine import Engine, padded
from trainer.inference.results import Caption
from trainer.models import WITH_BOUNDARIES

if TYPE_CHECKING:
    from trainer.models.captioner import Captioner


def contract_of(architecture: Architecture, features: FeatureSpec, decoding: Decoding) -> Contract:
    rate = decoding.timeline_rate if architecture.model in WITH_BOUNDARIES else None
    return Contract(
        architecture.model,
        features.backbone,
        features.width,
        features.sampling,
        rate,
        decoding.beam,
    )


class LocalModel(Engine):
    """The model of a job directory, or the packaged one.

    Args:
        beam: The beam's width, in place of the model's own. One is greedy search.
        n_best: Widens the beam, if need be, to give this many alternatives.
    """

    def __init__(self, job_dir: Path | None = None, beam: int | None = None, n_best: int = 1):
        self._stored = storage.locate(job_dir)
        self._architecture, self._features, _, decoding = storage.settings(self._stored[1])
        self._decoding = replace(decoding, beam=max(beam or decoding.beam, n_best))

    @property
    def contract(self) -> Contract:
        return contract_of(self._architecture, self._features, self._decoding)

    @functools.cached_property
    def model(self) -> "Captioner":
        return storage.load_model(*self._stored)

    def from_frames(self, videos: Sequence[Sequence[bytes]]) -> list[Caption]:
        features = self.model.features
        return self.from_features([activations(features, frames) for frames in videos])

    def from_features(self, videos: Sequence[np.ndarray]) -> list[Caption]:
        sentences, scores = self._search(padded(videos))
        return [
            Caption.best_of([self.model.vocabulary.decode(ids) for ids in own], own_scores)
            for own, own_scores in zip(sentences, scores, strict=True)
        ]

    def segment(self, frames: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
        seen = activations(self.model.features, frames)
        return seen, self._boundaries(padded([seen]))[0]

    @functools.cached_property
    def _search(self) -> Callable[..., Any]:
        from preprocessing.backend import compiled

        return compiled(functools.partial(self.model.search, options=self._decoding))

    @functools.cached_property
    def _boundaries(self) -> Callable[..., Any]:
        from preprocessing.backend import compiled

        return compiled(self.model.boundary_probability)
