"""The methods that users call, over the three that a model must provide."""

import functools
import itertools
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

import numpy as np

from pipeline.errors import VideoError
from pipeline.manifest import fingerprint
from preprocessing.video import open_video
from preprocessing.video._spooling import VideoInput, as_path, name_of
from serving.captioning._captioners import FromFrames, FromVectors
from serving.captioning._frame_encoder import attempt, sample
from serving.captioning._timeline import SceneCaptioner, packaged_model
from serving.captioning._trained import VIDEOS_AT_ONCE, caption_each
from serving.captioning.results import Caption, Timeline
from tracks.scenes.finder import OnProgress
from tracks.scenes.samples import joined, steps_at
from trainer.export.contract import Contract
from trainer.export.padding import Features, Frames, padded

__all__ = ["Engine", "padded"]
VideoPath = str | os.PathLike[str]
T = TypeVar("T")


class Engine(ABC):
    """A model. Where it takes a video, that is a path, a file's bytes, or an open binary file."""

    @property
    @abstractmethod
    def contract(self) -> Contract: ...

    @property
    def identity(self) -> str:
        """Changes when the model or its options do, so that stored results can be told stale."""
        return fingerprint(self.contract.to_json())

    @abstractmethod
    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        """Captions for videos that have been sampled."""

    @abstractmethod
    def from_features(self, videos: Sequence[Features]) -> list[Caption]:
        """Captions for videos given as activations."""

    @abstractmethod
    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        """The streams side by side, [frames, widths], and the boundary probabilities [frames]."""

    def caption(self, video: VideoInput) -> Caption:
        """One sentence for a video file, a still image or a folder of frames."""
        (result,) = self.caption_many([video])
        if isinstance(result, VideoError):
            raise result
        return result

    def caption_many(self, videos: Iterable[VideoInput]) -> Iterator[Caption | VideoError]:
        """For each video in turn its caption, or the reason why it cannot be read."""
        in_hand: deque[tuple[Path, str, ExitStack]] = deque()

        def paths() -> Iterator[Path]:
            for video in videos:
                copy = ExitStack()
                in_hand.append((path := copy.enter_context(as_path(video)), name_of(video), copy))
                yield path

        try:
            for result in self._caption_files(paths()):
                path, name, copy = in_hand.popleft()
                copy.close()
                if isinstance(result, VideoError) and Path(name) != path:
                    result.args = (str(result).replace(str(path), name),)
                yield result
        finally:
            for _, _, copy in in_hand:
                copy.close()

    def timeline(
        self,
        video: VideoInput,
        *,
        longest: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Timeline:
        """The video cut where the scene changes, with a sentence for each part.

        Args:
            longest: The most seconds that one part may last.
            on_progress: Is given the frames seen and their total. It may raise, to cancel.
        """
        with as_path(video) as path:
            return self._with_one_model(
                lambda: self._scene_captioner().timeline(path, longest, on_progress)
            )

    def boundaries(self, video: VideoInput) -> tuple[np.ndarray, np.ndarray]:
        """The times of the frames that `caption` sees, and each one's boundary probability."""
        with as_path(video) as path:
            opened = open_video(path)
            times = self.contract.sampling.times(opened)
            if self.contract.timeline_rate is None:
                return times, np.zeros(len(times))
            return times, self.segment(joined(list(steps_at(self.contract, opened, times))))[1]

    def _scene_captioner(self) -> SceneCaptioner:
        if self.contract.describes:
            return SceneCaptioner(packaged_model(), FromFrames(self))
        return SceneCaptioner(self, FromVectors(self))

    def _with_one_model(self, work: Callable[[], T]) -> T:
        """Runs work that samples frames for the model and then calls it. A server's may change."""
        return work()

    def _caption_files(self, paths: Iterable[Path]) -> Iterator[Caption | VideoError]:
        def read(path: Path) -> Frames:
            return sample(self.contract, path)

        paths = iter(paths)
        while batch := list(itertools.islice(paths, VIDEOS_AT_ONCE)):
            yield from self._with_one_model(
                functools.partial(caption_readable, batch, read, self.from_frames)
            )


def caption_readable(
    paths: list[Path], read: Callable[[Path], T], caption: Callable[[list[T]], list[Caption]]
) -> list[Caption | VideoError]:
    """Reads each video, and captions together those that can be read."""
    return caption_each([attempt(read, path) for path in paths], caption)
