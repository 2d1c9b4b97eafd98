"""Captioning through an export's signatures, wherever that export runs."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from grpc import StatusCode

from pipeline.errors import CutlineError
from serving.status import ServingError
from serving.tensors import Arrays
from trainer.inference.contract import Contract
from trainer.inference.engine import Engine, padded
from trainer.inference.results import Caption

T = TypeVar("T")


class ModelChangedError(CutlineError):
    """A new version wants its frames sampled differently."""


class SignatureEngine(Engine):
    _contract: Contract | None = None
    _described = 0

    @abstractmethod
    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        """The outputs, and the version that gave them."""

    @property
    def contract(self) -> Contract:
        return self._contract or self._describe()

    def from_frames(self, videos: Sequence[Sequence[bytes]]) -> list[Caption]:
        return _captions(self._predict("serving_default", _frames(videos)))

    def from_features(self, videos: Sequence[np.ndarray]) -> list[Caption]:
        return _captions(self._predict("from_features", padded(videos)))

    def segment(self, frames: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._predict("segment", _frames([frames]))
        own = (0, slice(len(frames)))  # TF Serving does not trim what it padded for a batch.
        return outputs["appearance"][own], outputs["boundary_probability"][own]

    def _with_one_model(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except ModelChangedError:
            return work()

    def _describe(self) -> Contract:
        outputs, self._described = self.predict("describe", {"dummy": np.zeros(1, np.int32)})
        self._contract = Contract.from_json(outputs["description"][0])
        return self._contract

    def _predict(self, signature: str, inputs: Arrays) -> Arrays:
        before = self.contract
        try:
            outputs, version = self.predict(signature, inputs)
        except ServingError as error:
            # Activations of one backbone are refused by a new version that has another.
            if error.code == StatusCode.INVALID_ARGUMENT:
                self._expect(before)
            raise
        if version != self._described:
            self._expect(before)
        return outputs

    def _expect(self, before: Contract) -> None:
        now = self._describe()
        if (now.backbone, now.sampling) != (before.backbone, before.sampling):
            raise ModelChangedError("the served model was replaced by one with other features")


def _frames(videos: Sequence[Sequence[bytes]]) -> Arrays:
    counts = np.array([len(video) for video in videos], np.int32)
    rows = [[*video, *[b""] * (counts.max() - len(video))] for video in videos]
    return {"frames": np.array(rows, object), "frame_count": counts}


def _captions(outputs: Arrays) -> list[Caption]:
    ranked = zip(outputs["alternatives"], outputs["alternative_scores"], strict=True)
    return [Caption.best_of([text.decode() for text in texts], scores) for texts, scores in ranked]
