"""Captioning through an export's signatures, wherever that export runs."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from grpc import StatusCode

from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from preprocessing.features.contract import (
    Contract,
    Features,
    Frames,
    by_input,
    padded,
    padded_frames,
)
from serving.captioning._key_frames import without_repeats
from serving.captioning.engine import TrainedModel
from serving.server.protocol import Arrays, ServingError
from tracks.cues import Caption
from trainer.export.styles import PLAIN, signature_for

T = TypeVar("T")


class ModelChangedError(CutlineError):
    """A new version wants its frames sampled differently."""


class SignatureEngine(TrainedModel):
    _contract: Contract | None = None
    _described, _description, _style = 0, "", PLAIN
    _batch_limit = 256  # No server says what its limit is, so a refusal lowers this.

    @abstractmethod
    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        """The outputs, and the version that gave them."""

    @property
    def contract(self) -> Contract:
        return self._contract or self._describe()

    @property
    def identity(self) -> str:
        _ = self.contract  # The whole description counts, also what the contract leaves out.
        signature = signature_for("serving_default", self._style, self._description)
        style = [] if signature == "serving_default" else [self._style]
        return fingerprint([self._description, self._described, *style])

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        if self.contract.describes:
            videos = [without_repeats(by_input(video)["frames"]) for video in videos]
        return self._in_batches("serving_default", padded_frames, videos)

    def from_features(self, videos: Sequence[Features]) -> list[Caption]:
        return self._in_batches("from_features", padded, videos)

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._predict("segment", padded_frames([frames]))
        names = [stream.name for stream in self.contract.streams]
        # TF Serving does not trim what it padded for a batch.
        own = (0, slice(outputs[f"{names[0]}_count"][0]))
        seen = np.concatenate([outputs[name][own] for name in names], 1)
        return seen, outputs["boundary_probability"][own]

    def _in_batches(
        self, signature: str, pad: Callable[[Any], Arrays], videos: Sequence[Any]
    ) -> list[Caption]:
        captions: list[Caption] = []
        while batch := list(videos[len(captions) :][: self._batch_limit]):
            try:
                captions += _captions(self._predict(signature, pad(batch)))
            except ServingError as error:
                if len(batch) == 1 or not error.is_too_large:
                    raise
                self._batch_limit = len(batch) // 2
        return captions

    def with_one_model(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except ModelChangedError:
            return work()

    def _describe(self) -> Contract:
        outputs, self._described = self.predict("describe", {"dummy": np.zeros(1, np.int32)})
        self._description = outputs["description"][0].decode()
        self._contract = Contract.from_json(self._description)
        return self._contract

    def _predict(self, signature: str, inputs: Arrays) -> Arrays:
        before = self.contract
        signature = signature_for(signature, self._style, self._description)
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
        if self._describe().streams != before.streams:
            raise ModelChangedError("the served model was replaced by one with other features")


def _captions(outputs: Arrays) -> list[Caption]:
    texts = [[text.decode() for text in own] for own in outputs["alternatives"]]
    confidences = outputs.get("confidence", [None] * len(texts))  # Older exports have none.
    ranked = zip(texts, outputs["alternative_scores"], confidences, strict=True)
    return [Caption.best_of(*one) for one in ranked]
