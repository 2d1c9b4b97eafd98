"""A video's soundtrack, as steps of samples."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from preprocessing.video import open_video
from preprocessing.video._faults import blamed_on
from preprocessing.video.container import picture_stream
from preprocessing.video.excerpts import Excerpt
from preprocessing.video.movie import Movie

log = logging.getLogger("cutline")


@dataclass(frozen=True)
class Sound:
    """Mono at `rate`, in steps of `group` samples: all of them, or `max_steps` evenly spaced."""

    max_steps: int = 512
    rate: int = 16_000
    group: int = 1024

    def sample(self, path: Path) -> np.ndarray:
        """Samples in -1..1, [steps * group], for as long as the pictures last; zeros if silent."""
        video = open_video(path)
        whole = max(1, int(video.duration * self.rate) // self.group)
        count = min(whole, self.max_steps)
        places = {n * whole // count: n for n in range(count)}
        steps = np.zeros((count, self.group), np.float32)
        first = 0
        if isinstance(video, Excerpt):
            first = round((video.whole.start + video.offset) * self.rate / self.group)
            video = video.whole
        if isinstance(video, Movie):
            with blamed_on(path):
                heard = itertools.islice(self._steps(video.path), first, first + whole)
                for number, samples in enumerate(heard):
                    if number in places:
                        steps[places[number], : len(samples)] = samples
        return np.clip(np.nan_to_num(steps.ravel()), -1, 1)

    def _steps(self, path: Path) -> Iterator[np.ndarray]:
        resampler = av.AudioResampler("flt", "mono", self.rate, frame_size=self.group)
        with picture_stream(path) as (container, _):
            if not container.streams.audio:
                return
            try:
                for frame in container.decode(audio=0):
                    yield from (step.to_ndarray()[0] for step in resampler.resample(frame))
                yield from (step.to_ndarray()[0] for step in resampler.resample(None))
            except (av.FFmpegError, ValueError) as error:
                log.warning(
                    "warning: %s: its sound is damaged (%s); using what decodes", path, error
                )
