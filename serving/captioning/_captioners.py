"""A scene to a sentence: by a trained model, by a describer, or by one behind the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from preprocessing.video import Video
from preprocessing.video._midpoints import frame_times
from preprocessing.video.excerpts import Span
from preprocessing.video.sampling import Sampling
from serving.captioning.results import Caption
from tracks.scenes.finder import Scene
from trainer.export.contract import Contract
from trainer.export.padding import Features, Frames


class Captioner(Protocol):
    def caption(self, video: Video, scene: Scene) -> Caption: ...


class ReadsVectors(Protocol):
    @property
    def contract(self) -> Contract: ...

    def from_features(self, videos: Sequence[Features]) -> list[Caption]: ...


class ReadsFrames(Protocol):
    @property
    def contract(self) -> Contract: ...

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]: ...


@dataclass(frozen=True)
class FromVectors:
    """Decodes the vectors that the scene was found with, so `model` must have found it."""

    model: ReadsVectors

    def caption(self, video: Video, scene: Scene) -> Caption:
        return self.model.from_features([by_stream(self.model.contract, scene.frames)])[0]


@dataclass(frozen=True)
class FromFrames:
    """Samples the scene again, as `model` wants its frames."""

    model: ReadsFrames

    def caption(self, video: Video, scene: Scene) -> Caption:
        frames = frames_in(video, (scene.start, scene.end), self.model.contract.sampling)
        return self.model.from_frames([frames])[0]


@dataclass(frozen=True)
class Cascade:
    """Asks `second` only where `first` is unsure."""

    first: Captioner
    second: Captioner

    def caption(self, video: Video, scene: Scene) -> Caption:
        caption = self.first.caption(video, scene)
        return self.second.caption(video, scene) if caption.is_unsure else caption


def by_stream(contract: Contract, side_by_side: np.ndarray) -> Features:
    """Activations as `Engine.segment` gives them, in the form that `from_features` takes."""
    if len(contract.streams) == 1:
        return side_by_side
    parts = np.split(side_by_side, np.cumsum([stream.width for stream in contract.streams]), 1)
    return {stream.name: part for stream, part in zip(contract.streams, parts, strict=False)}


def frames_in(video: Video, span: Span, sampling: Sampling) -> list[bytes]:
    """The frames that `sampling` would take, were that part a video of its own."""
    return list(sampling.jpegs_at(video, frame_times(video, span, sampling.max_frames)))
