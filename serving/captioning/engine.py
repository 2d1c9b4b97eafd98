"""The methods that users call, over the three that a model must provide."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from pipeline.errors import VideoError
from pipeline.manifest import fingerprint
from preprocessing.video import open_video
from serving.captioning.results import Caption, Timeline
from serving.captioning.timeline import OnProgress, joined, steps_at, timeline
from trainer.export.contract import Contract
from trainer.export.padding import Features, Frames, padded

__all__ = ["Engine", "padded"]
VideoPath = str | os.PathLike[str]
T = TypeVar("T")
_VIDEOS_AT_ONCE = 4


class Engine(ABC):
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

    def caption(self, video: VideoPath) -> Caption:
        """One sentence for a video file, a still image or a folder of frames."""
        (result,) = self.caption_many([video])
        if isinstance(result, VideoError):
            raise result
        return result

    def caption_many(self, videos: Iterable[VideoPath]) -> Iterator[Caption | VideoError]:
        """For each video in turn its caption, or the reason why it cannot be read."""
        paths = list(map(Path, videos))
        for start in range(0, len(paths), _VIDEOS_AT_ONCE):
            some = paths[start : start + _VIDEOS_AT_ONCE]
            yield from self._with_one_model(functools.partial(self._caption_batch, some))

    def timeline(
        self,
        video: VideoPath,
        *,
        longest: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Timeline:
        """The video cut where the scene changes, with a sentence for each part.

        Args:
            longest: The most seconds that one part may last.
            on_progress: Is given the frames seen and their total. It may raise, to cancel.
        """
        work = functools.partial(timeline, longest=longest, on_progress=on_progress)
        return self._with_one_model(lambda: work(self, Path(video)))

    def boundaries(self, video: VideoPath) -> tuple[np.ndarray, np.ndarray]:
        """The times of the frames that `caption` sees, and each one's boundary probability."""
        opened = open_video(Path(video))
        times = self.contract.sampling.times(opened)
        if self.contract.timeline_rate is None:
            return times, np.zeros(len(times))
        return times, self.segment(joined(list(steps_at(self.contract, opened, times))))[1]

    def _with_one_model(self, work: Callable[[], T]) -> T:
        """Runs work that samples frames for the model and then calls it. A server's may change."""
        return work()

    def _caption_batch(self, paths: list[Path]) -> list[Caption | VideoError]:
        return caption_readable(paths, self._sample, self.from_frames)

    def _sample(self, path: Path) -> Frames:
        return {name: sampler.sample(path) for name, sampler in self.contract.samplers.items()}


def caption_readable(
    paths: list[Path], read: Callable[[Path], T], caption: Callable[[list[T]], list[Caption]]
) -> list[Caption | VideoError]:
    """Reads each video, and captions together those that can be read."""
    readable, errors = [], {}
    for n, path in enumerate(paths):
        try:
            readable.append(read(path))
        except VideoError as error:
            errors[n] = error
    captions = iter(caption(readable) if readable else [])
    return [errors.get(n) or next(captions) for n in range(len(paths))]
