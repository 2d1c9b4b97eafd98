"""Cuts a long video into scenes and captions each, holding one window of frames at a time."""

import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.errors import CutlineError
from pipeline.progress import progress
from preprocessing.video import Video, open_video
from serving.captioning._partings import SHORTEST_PART, Seen, cuts, no_longer_than, with_beginnings
from serving.captioning._watching import MARGIN, WINDOW, Sampled, joined, steps_at, watch
from serving.captioning.results import Caption, Segment, Timeline
from trainer.export.contract import Contract
from trainer.export.padding import Features
from trainer.models import WITH_BOUNDARIES

if TYPE_CHECKING:
    from serving.captioning.engine import Engine

__all__ = [
    "MARGIN",
    "SHORTEST_PART",
    "WINDOW",
    "Digest",
    "OnProgress",
    "Sampled",
    "Scene",
    "Step",
    "by_stream",
    "cuts",
    "joined",
    "scenes",
    "steps_at",
    "timeline",
]
LEAST_LONGEST = 1.0  # Seconds.
_PARTS_AT_ONCE = 16
Step = tuple[np.ndarray, float]  # A frame's activations, and its boundary probability.
OnProgress = Callable[[int, int], object]


@dataclass(frozen=True, eq=False)
class Scene:
    """A part of a video as the model saw it. Times are the player's, in seconds.

    Attributes:
        start: When its first frame appears, rounded up to a millisecond.
        end: When the next scene starts, or the video ends.
        times: [n], when each of `frames` is shown.
        frames: [n, width], the activations of as many evenly spread frames as a caption reads,
            or fewer. `by_stream` makes them an input of `Engine.from_features`.
    """

    start: float
    end: float
    times: np.ndarray
    frames: np.ndarray


def scenes(
    engine: "Engine",
    path: Path | Video,
    *,
    rate: float | None = None,
    longest: float | None = None,
    on_progress: OnProgress | None = None,
) -> Iterator[Scene]:
    """The scenes of a video, in order and without gaps, each as soon as it has ended.

    Args:
        engine: A model with a boundary detector, local or served.
        path: The video. Pass one that is open to read its `damage` afterwards.
        rate: Frames a second to look at, in place of the model's own rate.
        longest: Split any scene that lasts more seconds than this. At least 1.
        on_progress: Called with the number of frames seen and their total. Raise in it to cancel.
    """
    video, times = _plan(engine.contract, path, rate, longest)
    with closing(_samples(engine, video, times, longest, on_progress)) as samples:
        yield from _gathered(samples, video, engine.contract.sampling.max_frames)


def timeline(
    engine: "Engine",
    path: Path | Video,
    *,
    longest: float | None = None,
    on_progress: OnProgress | None = None,
) -> Timeline:
    """A caption for each of the `scenes`, and one for the whole video.

    The arguments are those of `scenes`. Without `on_progress`, progress is shown on stderr.
    """
    contract = engine.contract
    if contract.describes:  # That module imports this one.
        from serving.captioning.described_scenes import described_timeline

        return described_timeline(engine, path, longest, on_progress)
    video, times = _plan(contract, path, None, longest)
    if on_progress is None:
        label = f"Watching {path.name}" if isinstance(path, Path) else "Watching"
        with progress(label, len(times), "frames") as advance:
            return timeline(engine, video, longest=longest, on_progress=_by_steps(advance))

    whole = Digest(contract.sampling.max_frames)
    segments: list[Segment] = []

    def noted(sample: Seen) -> Seen:
        whole.add(sample.activations)
        return sample

    def caption(some: list[Scene], *others: np.ndarray) -> list[Caption]:
        frames = [*(scene.frames for scene in some), *others]
        said = engine.from_features([by_stream(contract, own) for own in frames])
        segments.extend(Segment(s.start, s.end, text) for s, text in zip(some, said, strict=False))
        return said

    waiting: list[Scene] = []
    with closing(_samples(engine, video, times, longest, on_progress)) as samples:
        for scene in _gathered(map(noted, samples), video, contract.sampling.max_frames):
            if len(waiting) == _PARTS_AT_ONCE - 1:
                caption(waiting)
                waiting = []
            waiting.append(scene)
    is_one_scene = not segments and len(waiting) == 1
    said = caption(waiting) if is_one_scene else caption(waiting, whole.frames())
    return Timeline(said[-1], tuple(segments))


def by_stream(contract: Contract, side_by_side: np.ndarray) -> Features:
    """Activations as `Engine.segment` gives them, in the form that `from_features` takes."""
    if len(contract.streams) == 1:
        return side_by_side
    parts = np.split(side_by_side, np.cumsum([stream.width for stream in contract.streams]), 1)
    return {stream.name: part for stream, part in zip(contract.streams, parts, strict=False)}


class Digest:
    """Evenly spaced frames of a stream of any length, in bounded memory."""

    def __init__(self, wanted: int) -> None:
        self._wanted, self._seen, self._stride = wanted, 0, 1
        self._kept: list[np.ndarray] = []

    def add(self, frame: np.ndarray) -> None:
        if self._seen % self._stride == 0:
            self._kept.append(frame.copy())
        if len(self._kept) == 8 * self._wanted:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._seen += 1

    def frames(self) -> np.ndarray:
        count = min(self._wanted, len(self._kept))
        return np.stack(
            [self._kept[int((n + 0.5) * len(self._kept) / count)] for n in range(count)]
        )


def _plan(
    contract: Contract, path: Path | Video, rate: float | None, longest: float | None
) -> tuple[Video, np.ndarray]:
    """The open video, and the times at which the model is to look at it."""
    if contract.timeline_rate is None:
        lacks = (
            "reads more than frames"
            if contract.model in WITH_BOUNDARIES
            else "has no boundary detector"
        )
        raise CutlineError(f"this {contract.model} model {lacks}, so no timeline")
    if rate is not None and not 0 < rate < math.inf:
        raise CutlineError(f"the rate is {rate} frames a second; it must be above 0")
    if longest is not None and not longest >= LEAST_LONGEST:
        raise CutlineError(f"the longest part is {longest:g} s; it must be 1 s or more")
    video = open_video(Path(path)) if isinstance(path, str | Path) else path
    count = max(1, round(video.duration * (rate or contract.timeline_rate)))
    if longest:  # A piece can be half as long, and still needs a frame.
        count = max(count, math.ceil(2 * video.duration / longest))
    return video, (np.arange(count) + 0.5) * video.duration / count


def _samples(
    engine: "Engine",
    video: Video,
    times: np.ndarray,
    longest: float | None,
    on_progress: OnProgress | None,
) -> Generator[Seen, None, None]:
    with closing(watch(engine, video, times, on_progress or (lambda *_: None))) as seen:
        samples = with_beginnings(seen, video.duration / len(times))
        yield from no_longer_than(longest, samples, video.duration) if longest else samples


def _gathered(samples: Iterable[Seen], video: Video, wanted: int) -> Iterator[Scene]:
    def on_player(time: float) -> float:
        # Rounded down, a player that is sent there would show the frame before.
        return math.ceil((video.start + time) * 1000 - 1e-3) / 1000

    start, times, frames = on_player(0), Digest(wanted), Digest(wanted)
    for sample in itertools.chain(samples, [None]):
        if (ends := sample.begins if sample else video.duration) is not None:
            yield Scene(start, on_player(ends), times.frames(), frames.frames())
            start, times, frames = on_player(ends), Digest(wanted), Digest(wanted)
        if sample:
            times.add(np.array(on_player(sample.time)))
            frames.add(sample.activations)


def _by_steps(advance: Callable[[float], object]) -> OnProgress:
    reported = 0

    def on_progress(done: int, total: int) -> None:
        nonlocal reported
        advance(done - reported)
        reported = done

    return on_progress
