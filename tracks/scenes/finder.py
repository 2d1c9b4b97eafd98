"""Divides a video into scenes, holding one window of frames at a time."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.features.contract import Contract
from preprocessing.video import Video, open_video
from preprocessing.video.sampling import midpoints, spread
from tracks.models import Segmenter, View
from tracks.scenes.boundaries import Marked, context, no_longer_than, with_boundaries
from tracks.scenes.frames import on_player
from tracks.scenes.samples import MARGIN, samples_of, segmented

ALGORITHM = 8  # Raise it when the same video gives other scenes.
LEAST_LONGEST = 1.0  # Seconds.
_SCREEN_SHARE = (
    0.75  # Of a scene's frames. One that only starts or ends on text is still a picture.
)
OnProgress = Callable[[int, int], object]


@dataclass(frozen=True, eq=False)
class Scene:
    """A stretch of video as the model saw it. Times are the player's, in seconds.

    Attributes:
        start: When its first frame appears, rounded up to a millisecond.
        end: When the next scene starts, or the video ends.
        times: [n], when each of `frames` is shown.
        frames: [n, width], the activations of as many evenly spread frames as a caption reads,
            or fewer. `by_stream` makes them an input of `Engine.from_features`.
        shots: When each shot that begins in it does. Empty if it only continues one.
        view: What kind of thing it shows for most of its time.
    """

    start: float
    end: float
    times: np.ndarray
    frames: np.ndarray
    shots: tuple[float, ...] = ()
    view: View = "picture"


class Subsample:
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
        return np.stack([self._kept[n] for n in spread(len(self._kept), self._wanted)])


def scenes(
    engine: Segmenter,
    path: Path | Video,
    *,
    rate: float | None = None,
    longest: float | None = None,
    on_progress: OnProgress | None = None,
    after: float = 0.0,
) -> Generator[Scene, None, None]:
    """The scenes of a video, in order and without gaps, each as soon as it has ended.

    Args:
        engine: A model with a boundary detector, local or served.
        path: The video. Pass one that is open to read its `damage` afterwards.
        rate: Frames a second to look at, in place of the model's within rate.
        longest: Split any scene that lasts more seconds than this. At least 1.
        on_progress: Called with the number of frames seen and their total. Raise in it to cancel.
        after: Resume at the end of an earlier run's scene, in the player's seconds.
    """
    video, times = _plan(engine.contract, path, rate, longest)
    if after >= on_player(video, video.duration):
        return
    step, start = video.duration / len(times), max(0.0, after - video.start)
    first = max(0, int(times.searchsorted(start)) - context(step) - MARGIN)
    decoded = samples_of(engine.contract, video, times[first:], seeks=first > 0)
    with closing(segmented(engine, decoded, times, on_progress or (lambda *_: None))) as seen:
        samples = _from(after, with_boundaries(seen, step), video)
        samples = no_longer_than(longest, samples, start, video.duration) if longest else samples
        yield from _gathered(samples, video, start, engine.contract.sampling.max_frames)


def _plan(
    contract: Contract, path: Path | Video, rate: float | None, longest: float | None
) -> tuple[Video, np.ndarray]:
    """The open video, and the times at which the model is to look at it."""
    if contract.timeline_rate is None:
        raise CutlineError(
            f"this {contract.model} model has no boundary detector that reads frames alone, "
            "so no timeline"
        )
    if rate is not None and not 0 < rate < math.inf:
        raise CutlineError(f"the rate is {rate} frames a second; it must be above 0")
    if longest is not None and not longest >= LEAST_LONGEST:
        raise CutlineError(f"the longest scene is {longest:g} s; it must be 1 s or more")
    video = open_video(Path(path)) if isinstance(path, str | Path) else path
    count = max(1, round(video.duration * (rate or contract.timeline_rate)))
    if longest:  # A piece can be half as long, and still needs a frame.
        count = max(count, math.ceil(2 * video.duration / longest))
    return video, midpoints(count, video.duration)


def _from(after: float, samples: Iterator[Marked], video: Video) -> Iterator[Marked]:
    """Drops the run-up: the samples of the scenes that ended by `after`."""
    for sample in samples:
        if on_player(video, sample.time) >= after:
            yield dataclasses.replace(sample, scene_start=None)
            yield from samples


def _gathered(
    samples: Iterable[Marked], video: Video, start: float, wanted: int
) -> Iterator[Scene]:
    start, times, frames = on_player(video, start), Subsample(wanted), Subsample(wanted)
    shots, views = [on_player(video, 0)], list[View]()
    for sample in itertools.chain(samples, [None]):
        shots += [on_player(video, time) for time in sample.shots] if sample else []
        if (ends := sample.scene_start if sample else video.duration) is not None:
            end = on_player(video, ends)
            within = tuple(time for time in shots if start <= time < end)
            yield Scene(start, end, times.frames(), frames.frames(), within, _view_of(views))
            start, times, frames, views = end, Subsample(wanted), Subsample(wanted), []
            shots = [time for time in shots if time >= end]
        if sample:
            times.add(np.array(on_player(video, sample.time)))
            frames.add(sample.activations)
            views.append(sample.view)


def _view_of(views: list[View]) -> View:
    enough = _SCREEN_SHARE * len(views)
    if views.count("text") >= enough:
        return "text"
    return "slide" if views.count("text") + views.count("slide") >= enough else "picture"
