"""Samples a few frames a second for the model, in the pass that checks every frame for a cut.

The model's encoder and boundary detector then run over the samples in overlapping windows.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.parallel import prefetched
from preprocessing.features.contract import Contract, Frames
from preprocessing.video import Video
from preprocessing.video.sampling import Sampling
from tracks.models import Segmenter, View
from tracks.scenes import shots
from tracks.scenes.frames import SIDE, Frame, frames_of, look_the_same, moved, shown_by
from tracks.scenes.screens import view_of

WINDOW = 64  # The most samples that the model is given at once.
MARGIN = 3  # Samples on either side of a window, which give the boundary detector its context.
_FIRST_WINDOW = 16  # Small, so that the model has work while the rest is decoded.
_SCREEN_SECONDS = 10.0  # For which one frame stands for a screen of text that is being edited.
_MAX_SCREEN_CHANGE = 0.25  # Of the picture. Typing, scrolling, menus and a speaker change less.
_MAX_SLIDE_NEWS = 0.01  # Of the picture, away from the speaker. A new slide changes more.
_SPEAKER_SAMPLES = 8  # What has moved twice in so many is taken for a speaker,
_SPEAKER_REACH = 3  # with the pixels of a thumbnail that lie this near.
Sampled = dict[str, list[bytes]]
"""One time step: the JPEGs of each of the model's inputs."""


def _samplings(contract: Contract) -> dict[str, Sampling]:
    """Returns how to sample each of the model's inputs that is made of frames."""
    return {name: how for name, how in contract.samplers.items() if isinstance(how, Sampling)}


def steps_at(contract: Contract, video: Video, times: np.ndarray) -> Iterator[Sampled]:
    """Yields the model's inputs at each of the ascending `times`."""
    each = {name: how.steps_at(video, times) for name, how in _samplings(contract).items()}
    return (dict(zip(each, step, strict=True)) for step in zip(*each.values(), strict=True))


def joined(steps: Sequence[Sampled]) -> Frames:
    """Returns consecutive steps as one argument of `segment`."""
    inputs = {name: [frame for step in steps for frame in step[name]] for name in steps[0]}
    return inputs["frames"] if list(inputs) == ["frames"] else inputs


@dataclass(eq=False)
class Sample:
    """A frame that the model looks at. Times are in seconds from the video's first frame.

    Attributes:
        frame_times: When each frame since the previous sample appears, this one's included.
        changes: How far each of those frames differs from the one before it.
        shots: When the shots among those frames start. The last sample has any later ones too.
        scene_start: When the scene starts, if this is its first sample.
        view: What it shows. A slide counts as a picture while more than a speaker changes.
        probability: The boundary detector's, that a scene begins here.
        novelty: How far the seconds from here on differ from the seconds before.
    """

    time: float
    inputs: Sampled
    thumbnail: np.ndarray
    frame_times: np.ndarray
    changes: np.ndarray
    shots: list[float]
    scene_start: float | None
    view: View = "picture"
    activations: np.ndarray = field(init=False)
    probability: float = 0.0
    novelty: float = 0.0


def samples_of(
    contract: Contract, video: Video, times: np.ndarray, seeks: bool
) -> Generator[Sample, None, None]:
    """Yields a sample at each of `times`, and one more for any scene that falls between two.

    With `seeks`, the frames before the first of `times` are skipped.
    """
    spares = np.arange(0, video.duration, 0.9 * shots.SHORTEST_SCENE)
    wanted, spare = shown_by(video, times), shown_by(video, spares)
    first = wanted[0] if seeks else 0
    frames = shots.with_transitions(frames_of(video, first, wanted + spare))
    frames = shots.with_scene_starts(frames, video.duration)
    due = deque(zip(times.tolist(), wanted, strict=True))
    sampler = _Sampler(contract, video, times)
    for number, frame in enumerate(frames, first):
        if frame.begins_scene:
            yield from sampler.close_scene()
        sampler.add(frame)
        while due and due[0][1] == number:
            yield from sampler.take(due.popleft()[0], frame)
    yield from sampler.finish()


@dataclass(frozen=True)
class _Encoded:
    """A frame that the model is given."""

    frame: Frame
    view: View
    jpeg: bytes

    def stands_for(self, later: Frame, moves: Sequence[np.ndarray]) -> bool:
        """Whether the model would see the same in `later`, given which pixels moved of late.

        It cannot read a screen's small type, and a gesture beside a slide is no news.
        """
        if look_the_same(self.frame.thumbnail, later.thumbnail):
            return True
        if self.view == "picture" or later.time - self.frame.time >= _SCREEN_SECONDS:
            return False
        changed = moved(self.frame.thumbnail, later.thumbnail)
        if changed.mean() >= _MAX_SCREEN_CHANGE:
            return False
        if self.view == "text":
            return True
        speaker = _speaker(moves)
        is_same_slide = (changed & ~speaker).mean() < _MAX_SLIDE_NEWS
        return bool(is_same_slide and speaker.mean() < _MAX_SCREEN_CHANGE)


def _speaker(moves: Sequence[np.ndarray]) -> np.ndarray:
    """[side, side]: the pixels in and around whatever keeps moving."""
    restless = np.pad(sum(moves, np.zeros((SIDE, SIDE), int)) > 1, _SPEAKER_REACH)
    return np.asarray(sliding_window_view(restless, (2 * _SPEAKER_REACH + 1,) * 2).any((2, 3)))


class _Sampler:
    """Turns frames into samples. Each is held back until the next, so the last can be completed."""

    def __init__(self, contract: Contract, video: Video, times: np.ndarray) -> None:
        others = _samplings(contract)
        self._still = others.pop("frames", None)
        self._moving = {name: how.steps_at(video, times) for name, how in others.items()}
        self._steps = self._next_steps({})
        self._pending: Sample | None = None
        self._since: list[tuple[float, float]] = []  # Each frame's time and change.
        self._shots: list[float] = []
        self._scene_start: float | None = None
        self._spares: deque[Frame] = deque(maxlen=2)
        self._encoded: _Encoded | None = None
        self._moves: deque[np.ndarray] = deque(maxlen=_SPEAKER_SAMPLES)  # From sample to sample.

    def add(self, frame: Frame) -> None:
        self._since += [(frame.time, frame.change)] if frame.time > 0 else []
        self._shots += [frame.time] if frame.transition else []
        if frame.begins_scene:
            self._scene_start = frame.time
            self._spares.clear()
        if frame.picture:
            self._spares.append(frame)

    def take(self, time: float, frame: Frame) -> Iterator[Sample]:
        yield from self._sample(time, frame)
        self._steps = self._next_steps(self._steps)

    def close_scene(self) -> Iterator[Sample]:
        """Samples a scene that has had no sample. Of motion, it gets the next sample's inputs."""
        if (self._scene_start is not None or self._pending is None) and self._spares:
            yield from self._sample(self._spares[0].time, self._spares[0])

    def finish(self) -> Iterator[Sample]:
        yield from self.close_scene()
        if self._pending:
            self._pending.shots += self._shots
            yield self._pending

    def _sample(self, time: float, frame: Frame) -> Iterator[Sample]:
        yield from [self._pending] if self._pending else []
        inputs = {**self._steps, "frames": [self._jpeg(frame)]} if self._still else self._steps
        times, changes = np.reshape(self._since, (-1, 2)).T
        view = self._encoded.view if self._encoded else "picture"
        if view == "slide" and self._encoded and self._encoded.frame is frame:
            view = "picture"
        self._moves += [moved(self._pending.thumbnail, frame.thumbnail)] if self._pending else []
        self._pending = Sample(
            time, inputs, frame.thumbnail, times, changes, self._shots, self._scene_start, view
        )
        self._since, self._shots, self._scene_start = [], [], None

    def _next_steps(self, last: Sampled) -> Sampled:
        return {name: next(steps, last.get(name, [])) for name, steps in self._moving.items()}

    def _jpeg(self, frame: Frame) -> bytes:
        """A frame that looks like the last one encoded shares its JPEG, which is then seen once."""
        assert self._still and frame.picture
        if not self._encoded or not self._encoded.stands_for(frame, self._moves):
            picture = frame.picture()
            self._encoded = _Encoded(frame, view_of(picture), self._still.jpeg_of(picture))
        return self._encoded.jpeg


def segmented(
    model: Segmenter,
    samples: Generator[Sample, None, None],
    times: np.ndarray,
    on_progress: Callable[[int, int], object],
) -> Generator[Sample, None, None]:
    """Yields the samples with `activations` and `probability` set, while later ones are decoded.

    `on_progress` is told how many of `times` have been passed, and how many there are.
    """
    on_progress(0, len(times))
    window: list[Sample] = []
    wanted, settled, is_last = _FIRST_WINDOW, 0, False
    thread = ThreadPoolExecutor(1, "decode")
    ahead = prefetched(lambda _: next(samples, None), itertools.count(), thread, WINDOW)
    with closing(samples), thread, closing(ahead):
        coming = iter(ahead.__next__, None)
        while not is_last:
            window += itertools.islice(coming, wanted - len(window))
            activations, probabilities = _segment(model, window)
            is_last = len(window) < wanted
            complete = range(settled, len(window) - (0 if is_last else MARGIN))
            on_progress(int(times.searchsorted(window[complete[-1]].time, "right")), len(times))
            for n in complete:
                window[n].activations, window[n].probability = activations[n], probabilities[n]
                yield window[n]
            window, wanted, settled = window[-2 * MARGIN :], min(2 * wanted, WINDOW), MARGIN


def _segment(model: Segmenter, window: list[Sample]) -> tuple[np.ndarray, list[float]]:
    """Activations and probabilities. Of a still picture, only what the detector reads is sent."""
    steps = [sample.inputs for sample in window]
    sent = np.array(
        [n < MARGIN or steps[n - MARGIN : n] != [s] * MARGIN for n, s in enumerate(steps)]
    )
    activations, probabilities = model.segment(joined(list(itertools.compress(steps, sent))))
    source = np.cumsum(sent) - 1
    return activations[source], (probabilities[source] * sent).tolist()
