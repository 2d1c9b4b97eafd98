"""Runs of consecutive frames, for a network that sees motion."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from preprocessing.video import Video
from preprocessing.video.sampling import Sampling, jpeg


@dataclass(frozen=True)
class Windows(Sampling):
    """`group` frames around each sampled one, resized to `resize` and cropped to their centre.

    Attributes:
        aligned: Windows lie around the frames that Sampling takes, so the first and last repeat the
            video's ends. Otherwise they start at its first frame and stay inside it.
    """

    aligned: bool = True
    group: int = 16
    resize: tuple[int, int] = (171, 128)

    def times(self, video: Video) -> np.ndarray:
        half, frames = self.group // 2, len(video.timestamps)
        inside = video.timestamps[min(half, frames // 2) : max(frames - half, frames // 2) + 1]
        every = inside[:: self.stride or 1]
        return super().times(video) if self.aligned or len(every) > self.max_frames else every

    def steps_at(self, video: Video, times: Iterable[float]) -> Iterator[list[bytes]]:
        """Each window's JPEGs. A frame that windows share is decoded once."""
        middles = np.searchsorted(video.timestamps, np.fromiter(times, float) + 1e-6, "right") - 1
        around = middles[:, None] + np.arange(self.group) - self.group // 2
        windows = np.clip(around, 0, len(video.timestamps) - 1)
        needed = np.unique(windows)
        coming = zip(needed, video.pictures(video.timestamps[needed]), strict=True)
        held: dict[int, bytes] = {}
        for window in windows:
            held = {number: frame for number, frame in held.items() if number >= window[0]}
            while window[-1] not in held:
                number, picture = next(coming)
                held[number] = jpeg(self._cropped(picture), self.jpeg_quality)
            yield [held[number] for number in window]

    def _cropped(self, picture: Image.Image) -> Image.Image:
        left, top = ((side - self.size) // 2 for side in self.resize)
        small = picture.resize(self.resize, Image.Resampling.BILINEAR)
        return small.crop((left, top, left + self.size, top + self.size))
