"""What a model is given of a video: frames, runs of frames, sound or cuts.

Training and every client share this code.
"""

import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.errors import require
from preprocessing.video import Video, open_video
from preprocessing.video.soundtrack import sound_blocks

_CUT_DETECTION_WIDTH = 256  # Pixels, as PySceneDetect scales.
_SHORTEST_SHOT = 0.5  # Seconds.


def midpoints(count: int, length: float, start: float = 0.0) -> np.ndarray:
    """Returns the middles of `count` equal parts of the span from `start` that lasts `length`.

    >>> midpoints(2, 4.0, start=10.0).tolist()
    [11.0, 13.0]
    """
    return start + (np.arange(count) + 0.5) * length / count


def spread(total: int, count: int) -> list[int]:
    """Returns `count` evenly spaced indices into `total` items, or all if there are fewer.

    >>> spread(10, 2), spread(2, 10)
    ([2, 7], [0, 1])
    """
    return [int(place) for place in midpoints(min(count, total), total)]


def frame_times(video: Video, span: tuple[float, float] | None, most: int) -> np.ndarray:
    """Returns the times of all frames in a span, or `most` midpoints if it has more than that.

    `span` is in the player's seconds, and None is the whole video. The times returned count from
    the first frame, as `Video.pictures` takes them.
    """
    start, end = (span[0] - video.start, span[1] - video.start) if span else (0.0, video.duration)
    times = video.timestamps
    # A span's ends are rounded up to a millisecond.
    every = times[(times > start - 1e-3) & (times <= end - 1e-3)] if span else times
    if 0 < len(every) <= most:
        return every
    return midpoints(most if len(every) else 1, end - start, start)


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

    @property
    def group(self) -> int:
        """Frames in one step."""
        return 1

    def times(self, video: Video) -> np.ndarray:
        every = video.timestamps[:: self.stride or 1]
        if len(every) <= self.max_frames:
            return every
        return midpoints(self.max_frames, video.duration)

    def jpegs(self, path: str | Path) -> list[bytes]:
        return self.sample(path)

    def sample(self, path: str | Path) -> list[bytes]:
        video = open_video(path)
        return [frame for step in self.steps_at(video, self.times(video)) for frame in step]

    def steps_at(self, video: Video, times: Iterable[float]) -> Iterator[list[bytes]]:
        return ([frame] for frame in self.jpegs_at(video, times))

    def jpegs_at(self, video: Video, times: Iterable[float]) -> Iterator[bytes]:
        return (self.jpeg_of(picture) for picture in video.pictures(times, reduced=True))

    def jpeg_of(self, picture: Image.Image) -> bytes:
        small = picture.resize((self.size, self.size), Image.Resampling.BICUBIC)
        return jpeg(small, self.jpeg_quality)


def jpeg(picture: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    # Without chroma subsampling, Pillow and TensorFlow decode the very same pixels.
    picture.save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()


def pixels(jpegs: Iterable[bytes]) -> np.ndarray:
    """Returns RGB in 0..255, [frames, size, size, 3]."""
    return np.stack([np.asarray(Image.open(io.BytesIO(one)), np.float32) for one in jpegs])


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
        """Yields each window's JPEGs. A frame that windows share is decoded once."""
        middles = np.searchsorted(video.timestamps, np.fromiter(times, float) + 1e-6, "right") - 1
        around = middles[:, None] + np.arange(self.group) - self.group // 2
        windows = np.clip(around, 0, len(video.timestamps) - 1)
        needed = np.unique(windows)
        coming = zip(needed, video.pictures(video.timestamps[needed], reduced=True), strict=True)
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


@dataclass(frozen=True)
class Sound:
    """Mono at `rate`, in steps of `group` samples: all of them, or `max_steps` evenly spaced."""

    max_steps: int = 512
    rate: int = 16_000
    group: int = 1024

    def sample(self, path: Path) -> np.ndarray:
        """Returns samples in -1..1, [steps * group], for as long as the pictures last."""
        video = open_video(path)
        whole = max(1, int(video.duration * self.rate) // self.group)
        count = min(whole, self.max_steps)
        places = {n * whole // count: n for n in range(count)}
        steps = np.zeros((count, self.group), np.float32)
        heard = sound_blocks(video, rate=self.rate, block=self.group, start=video.start)
        for number, samples in enumerate(itertools.islice(heard, whole)):
            if number in places:
                steps[places[number], : len(samples)] = samples
        return steps.ravel()


def detect_cuts(video: Video) -> np.ndarray:
    """Returns the times at which PySceneDetect finds that a new shot begins."""
    scenedetect = require("scenedetect", "shots")
    rate = len(video.timestamps) / video.duration
    detector = scenedetect.ContentDetector(min_scene_len=max(1, round(_SHORTEST_SHOT * rate)))
    cuts, size = [], None
    for number, picture in enumerate(video.pictures(video.timestamps, reduced=True)):
        size = size or picture.reduce(max(1, picture.width // _CUT_DETECTION_WIDTH)).size
        bgr = np.ascontiguousarray(np.asarray(picture.resize(size, 0))[..., ::-1])
        cuts += detector.process_frame(scenedetect.FrameTimecode(number, rate), bgr)
    return np.array([video.timestamps[cut.frame_num] for cut in cuts])


def first_after(cuts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Returns 1 at each of `times` that has a cut between it and the one before."""
    shots = np.searchsorted(cuts, times + 1e-6)
    return np.array(np.diff(shots, prepend=shots[0]) > 0, np.float32)


@dataclass(frozen=True)
class Cuts:
    """A flag for each frame that a Sampling of `max_frames` and `stride` takes."""

    max_frames: int
    stride: int | None = None
    group: int = 1

    def sample(self, path: Path) -> np.ndarray:
        video = open_video(path)
        times = Sampling(0, self.max_frames, self.stride).times(video)
        return first_after(detect_cuts(video), times)
