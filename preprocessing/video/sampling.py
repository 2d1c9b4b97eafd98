"""Which frames a model sees, and in what form. Training and every client share this code."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from preprocessing.video import Video, open_video


@dataclass(frozen=True)
class Sampling:
    """Frames squashed to `size` pixels square and stored as JPEG.

    Attributes:
        max_frames: They are taken from the middles of this many equal spans of time.
        stride: Takes every `stride`-th frame instead, unless that is more than `max_frames`.
    """

    size: int
    max_frames: int
    stride: int | None = None
    jpeg_quality: int = 95

    def times(self, video: Video) -> np.ndarray:
        every = video.timestamps[:: self.stride or 1]
        if len(every) <= self.max_frames:
            return every
        return (np.arange(self.max_frames) + 0.5) * video.duration / self.max_frames

    def jpegs(self, path: Path) -> list[bytes]:
        video = open_video(path)
        return list(self.jpegs_at(video, self.times(video)))

    def jpegs_at(self, video: Video, times: Iterable[float]) -> Iterator[bytes]:
        for picture in video.pictures(times):
            buffer = io.BytesIO()
            small = picture.resize((self.size, self.size), Image.Resampling.BICUBIC)
            # Without chroma subsampling, Pillow and TensorFlow decode the very same pixels.
            small.save(buffer, "JPEG", quality=self.jpeg_quality, subsampling=0)
            yield buffer.getvalue()


def pixels(jpegs: Iterable[bytes]) -> np.ndarray:
    """RGB in 0..255, [frames, size, size, 3]."""
    return np.stack([np.asarray(Image.open(io.BytesIO(jpeg)), np.float32) for jpeg in jpegs])
