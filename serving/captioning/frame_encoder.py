"""Frames to vectors. Key frames, decoding threads and batches are all behind this seam."""

import functools
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from PIL import Image

from pipeline.cache import Arrays
from pipeline.errors import VideoError
from pipeline.parallel import prefetched, usable_cores
from preprocessing.backbones.picture_text import PictureText
from preprocessing.features.contract import Contract, Frames, by_input
from preprocessing.features.extraction import streams_of
from preprocessing.features.key_frames import nearest_key_frames
from preprocessing.features.sources import FeatureSource
from preprocessing.features.specification import FeatureSpec
from preprocessing.runtime.gpu import Runtime
from preprocessing.video import open_video
from preprocessing.video.filenames import video_id
from preprocessing.video.sampling import Sampling
from tracks.scenes.frames import SIDE, look_the_same

T = TypeVar("T")
Source = TypeVar("Source")
_MOST_DECODERS = 8  # Threads. More than these only wait for the network.
_FRAMES_REMEMBERED = 8  # A window of the scene finder repeats fewer of the one before.


class FrameEncoder(Protocol):
    def encode(self, frames: Frames) -> Arrays:
        """Returns each stream's vectors [steps, width] for frames that have been sampled."""

    def encode_videos(self, paths: Iterable[Path]) -> Iterator[Arrays | VideoError]:
        """Samples and encodes each video in turn. One that cannot be read yields the reason."""


@dataclass
class TowerEncoder:
    """For a model that reads nothing but the vectors of a SigLIP image tower.

    Attributes:
        key_frames: Of a video's frames that look alike, encode one and repeat its vector.
        most_frames: Sample only this many of the frames that `sampling` would.
    """

    towers: PictureText
    runtime: Runtime
    sampling: Sampling
    key_frames: bool = False
    most_frames: int | None = None
    _recent: dict[bytes, np.ndarray] = field(default_factory=dict)

    def encode(self, frames: Frames) -> Arrays:
        # A timeline's windows overlap, and it repeats a frame's bytes while nothing moves.
        jpegs, known = by_input(frames)["frames"], dict(self._recent)
        new = [jpeg for jpeg in dict.fromkeys(jpegs) if jpeg not in known]
        known.update(zip(new, self.towers.begin(new, self.runtime), strict=True))
        self._recent = {jpeg: known[jpeg] for jpeg in jpegs[-_FRAMES_REMEMBERED:]}
        return {"appearance": np.stack([known[jpeg] for jpeg in jpegs])}

    def encode_videos(self, paths: Iterable[Path]) -> Iterator[Arrays | VideoError]:
        # All the videos' frames make one stream, so that no batch waits at a video's end.
        videos, ahead = itertools.tee(read_ahead(lambda path: attempt(self._sample, path), paths))
        readable = (video for video in ahead if not isinstance(video, VideoError))
        vectors = self.towers.begin((one for jpegs, _ in readable for one in jpegs), self.runtime)
        for video in videos:
            if isinstance(video, VideoError):
                yield video
            else:
                jpegs, places = video
                yield {"appearance": np.stack([next(vectors) for _ in jpegs])[places]}

    def _sample(self, path: Path) -> tuple[list[bytes], np.ndarray]:
        """Returns (the JPEGs to encode, for each sampled frame the index of its JPEG)."""
        video = open_video(path)
        times = self.sampling.times(video)
        if self.most_frames:  # Some of the very same frames, so that the caption changes least.
            spread = np.linspace(0, len(times) - 1, self.most_frames).round().astype(int)
            times = times[np.unique(spread)]
        jpegs = list(self.sampling.jpegs_at(video, times))
        nearest = nearest_key_frames(jpegs) if self.key_frames else np.arange(len(jpegs))
        keys, places = np.unique(nearest, return_inverse=True)
        return [jpegs[n] for n in keys], places


@dataclass
class StreamEncoder:
    """For any other model. `source` may hold some of its streams ready-made, by file name."""

    spec: FeatureSpec
    contract: Contract
    source: FeatureSource

    def encode(self, frames: Frames) -> Arrays:
        return streams_of(self.spec, by_input(frames))

    def encode_videos(self, paths: Iterable[Path]) -> Iterator[Arrays | VideoError]:
        if self.source.stores:
            return (attempt(self._look_up, path) for path in paths)
        read = functools.partial(sample, self.contract)
        sampled = read_ahead(lambda path: attempt(read, path), paths)
        return (one if isinstance(one, VideoError) else self.encode(one) for one in sampled)

    def _look_up(self, path: Path) -> Arrays:
        return self.source.streams(self.spec, video_id(path.name), path)


def sample(contract: Contract, path: Path) -> Frames:
    """Returns the frames of the video that the model reads, for each of its inputs."""
    return {name: sampler.sample(path) for name, sampler in contract.samplers.items()}


def without_repeats(jpegs: Iterable[bytes]) -> list[bytes]:
    """Returns the frames that do not look the same as the last one kept: one of a still shot."""
    kept: list[tuple[bytes, np.ndarray]] = []
    for jpeg in jpegs:
        picture = Image.open(io.BytesIO(jpeg)).resize((SIDE, SIDE), Image.Resampling.BOX)
        if not kept or not look_the_same(kept[-1][1], np.asarray(picture)):
            kept.append((jpeg, np.asarray(picture)))
    return [jpeg for jpeg, _ in kept]


def attempt(read: Callable[[Source], T], source: Source) -> T | VideoError:
    """Returns `read(source)`, or the error if the video cannot be read."""
    try:
        return read(source)
    except VideoError as error:
        return error


def read_ahead(read: Callable[[Source], T], videos: Iterable[Source]) -> Iterator[T]:
    """Yields what `read` makes of each video, while a pool of threads reads the next ones."""
    threads = min(usable_cores() + 1, _MOST_DECODERS)
    with ThreadPoolExecutor(threads, "decode") as pool:
        yield from prefetched(read, videos, pool, threads)
