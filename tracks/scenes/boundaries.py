"""Whether one slide has given way to another, from the thumbnails on either side."""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tracks.scenes.frames import change, is_pan, moved, residual
from tracks.scenes.samples import Sample

_STEADY, _MOTIONLESS, _NEW_SLIDE = 0.85, 0.998, 0.01  # Shares of the picture.
_LEAST_INK, _MOST_ADDED = 0.005, 0.1  # Likewise.


def is_switched(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    """For a change within one frame, which counts even if a speaker moves in a corner."""
    return _is_new(before, after, _STEADY)


def is_dissolved(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    """A slower change could be someone who moves and stops, so nothing else may stir or drift."""
    drift = max(change(*pair) for side in (before, after) for pair in itertools.pairwise(side))
    return change(before[-1], after[0]) > 4 * drift and _is_new(before, after, _MOTIONLESS)


def is_build(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a little was added on the plain ground of a slide, as when a bullet appears."""
    is_ink = moved(before, np.median(before, (0, 1)).astype(np.uint8))
    is_new = moved(before, after)
    if not (_LEAST_INK < is_ink.mean() < 0.5 and 0 < is_new.mean() < _MOST_ADDED):
        return False
    return bool(is_ink[is_new].mean() < 0.1)


def _is_new(before: list[np.ndarray], after: list[np.ndarray], steadiness: float) -> bool:
    """The more of the picture moves anyway, the more of the rest must be new."""
    pairs = (*itertools.pairwise(before), *itertools.pairwise(after))
    moving = np.any([moved(*pair) for pair in pairs], 0)
    new = moved(before[-1], after[0]) & ~moving
    if 1 - moving.mean() <= steadiness or new.mean() <= _NEW_SLIDE + moving.mean() / 4:
        return False
    return not (is_build(before[-1], after[0]) or is_pan(before[-1], after[0]))


# JOINED Where a shot is divided: at a fade, a new slide, a change of activity, or when it is too lo
# JOINED
# JOINED Each rule is a stage that marks a stream of samples while it holds a few seconds of them.
SHORTEST_PART = 3  # Frames. A fade fires on two or three running, and is one cut.
_HARD_CUT = 2.0  # How many times more a frame changes than those around it.
_FAINTEST_CUT = 0.5  # Of 255.
_AROUND_A_CUT = 0.55  # Seconds. In time, not frames, since a video may repeat or omit frames.
_SAME_VIEW = 0.08  # A motion-compensated residual.
_ACTIVITY_SECONDS, _NEW_ACTIVITY = 3.0, 0.08  # The second is a cosine distance.
T = TypeVar("T")
Rule = Callable[[list[Sample], int], None]


@dataclass
class Marked:
    """What is kept of a sample once the rules have read its pictures."""

    time: float
    activations: np.ndarray
    begins: float | None
    shots: list[float]


def with_boundaries(samples: Iterable[Sample], step: float) -> Iterator[Marked]:
    """Sets `begins` on the first sample of each scene but the first. `step` is their spacing."""
    span = _activity_span(step)
    samples = _applied(_place_cut, 2, _detected(samples))
    samples = _applied(_find_slide, 4, samples)
    samples = _applied(functools.partial(_measure_novelty, span), span, samples)
    samples = _applied(_find_activity, span, samples)
    return (Marked(s.time, s.activations, s.begins, s.shots) for s in samples)


def context(step: float) -> int:
    """Returns how many earlier samples can bear on whether a scene begins at one."""
    return 2 * _activity_span(step) + 2 * SHORTEST_PART


def no_longer_than(
    longest: float, samples: Iterable[Marked], start: float, end: float
) -> Iterator[Marked]:
    """Splits longer scenes. The last two pieces share what is left, so that neither is a scrap."""
    held: list[Marked] = []

    def split(at: float) -> list[Marked]:
        nonlocal held, start
        first = min(bisect.bisect_left(held, at, 1, key=lambda s: s.time), len(held) - 1)
        before, held = held[:first], held[first:]
        held[0].begins = start = at
        return before

    def pieces_until(time: float, is_end: bool) -> Iterator[Marked]:
        while time - start > 2 * longest:
            yield from split(start + longest)
        if is_end:
            yield from split((start + time) / 2) if time - start > longest + 1e-6 else ()
            yield from held

    for sample in samples:
        if sample.begins is None:
            yield from pieces_until(sample.time, is_end=False)
        else:
            yield from pieces_until(sample.begins, is_end=True)
            held, start = [], sample.begins
        held.append(sample)
    yield from pieces_until(end, is_end=True)


def cuts(steps: Iterable[tuple[T, float]]) -> Iterator[tuple[T, bool]]:
    """Marks the frames whose probability is over a half and the highest near them."""
    reach = SHORTEST_PART - 1
    ahead: list[tuple[T, float]] = []
    since_cut = 1  # The first part may be one frame shorter: there is no fade to merge.
    for step in itertools.chain(steps, [None] * reach):
        if step is not None:
            ahead.append(step)
        if ahead and (step is None or len(ahead) > reach):
            frame, probability = ahead.pop(0)
            is_peak = bool(ahead) and all(probability >= later for _, later in ahead)
            is_cut = probability > 0.5 and is_peak and since_cut >= SHORTEST_PART
            since_cut = 1 if is_cut else since_cut + 1
            yield frame, is_cut


def _activity_span(step: float) -> int:
    return max(SHORTEST_PART, round(_ACTIVITY_SECONDS / step))


def _applied(rule: Rule, reach: int, samples: Iterable[Sample]) -> Iterator[Sample]:
    """Calls `rule(near, n)` for each sample `near[n]`, with up to `reach` others on either side."""
    near: list[Sample] = []
    n = 0
    for sample in itertools.chain(samples, [None]):
        near += [sample] if sample else []
        while n < len(near) - (reach if sample else 0):
            rule(near, n)
            if n == reach:
                yield near.pop(0)
            else:
                n += 1
    yield from near


def _detected(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Leaves a probability only at the cuts."""
    for sample, is_cut in cuts((sample, sample.probability) for sample in samples):
        sample.probability *= is_cut
        yield sample


def _place_cut(near: list[Sample], n: int) -> None:
    """Heeds the model's boundary detector where no shot starts and the view really changes.

    It can be a sample early or late. A fade has no sharp frame, and stays put.
    """
    if not near[n].probability or any(sample.shots for sample in near):
        return
    jumps = {k: _sharpest(near, k) for k in range(n - 1, n + 2)}
    best = max(jumps, key=lambda k: (jumps[k][0] if k == n else jumps[k][0] / 2, k == n))
    before, after = (near[k].thumbnail for k in (max(0, best - 2), min(best + 1, len(near) - 1)))
    if best and residual(before, after) > _SAME_VIEW and not is_build(before, after):
        near[best].begins = jumps[best][1]


def _sharpest(near: list[Sample], n: int) -> tuple[float, float]:
    """The size and time of a hard cut since the previous sample; else 0, and the time halfway."""
    own = near[n]
    if not own.changes.size:
        return 0.0, own.time
    times = np.concatenate([sample.frame_times for sample in near])
    changes = np.concatenate([sample.changes for sample in near])
    apart = np.abs(own.frame_times[:, None] - times)
    around = np.pad(changes * ((apart > 0) & (apart < _AROUND_A_CUT)), [(0, 0), (1, 0)])
    usual = np.sort(around)[:, -2]  # The second largest: one may be another cut.
    jumps = (own.changes - usual) * (own.changes > _HARD_CUT * usual + _FAINTEST_CUT)
    frame = np.argmax(jumps) if jumps.any() else len(jumps) // 2
    return float(jumps[frame]), float(own.frame_times[frame])


def _find_slide(near: list[Sample], n: int) -> None:
    """The picture stands still, changes, and stands still again."""
    if n < 2 or n + 2 > len(near) or any(s.begins is not None for s in near[n - 2 : n + 3]):
        return
    size, time = _sharpest(near, n)
    pictures = [sample.thumbnail for sample in near]
    if size:
        is_new = is_switched(pictures[max(0, n - 3) : n], pictures[n : n + 3])
    else:
        before, after = pictures[max(0, n - 4) : n - 1], pictures[n + 1 : n + 4]
        is_new = len(before) == len(after) == 3 and is_dissolved(before, after)
        is_new = is_new and not _sharpest(near, n + 1)[0]  # That one has the exact frame.
    if is_new:
        near[n].begins = time


def _measure_novelty(span: int, near: list[Sample], n: int) -> None:
    """The cosine distance between the mean frames of the spans on either side, in one scene."""
    if len(near) - n < span or n < span:
        return
    if any(sample.begins is not None for sample in near[1 : 2 * span]):
        return
    frames = _unit(np.stack([sample.activations for sample in near[: 2 * span]]))
    before, after = _unit(frames.reshape(2, span, -1).mean(1))
    near[n].novelty = float(np.square(before - after).sum()) / 2


def _find_activity(near: list[Sample], n: int) -> None:
    own = near[n]
    if own.novelty > _NEW_ACTIVITY and own is max(near, key=lambda sample: sample.novelty):
        own.begins = own.begins if _only_builds(near, n) else _sharpest(near, n)[1]


def _only_builds(near: list[Sample], n: int) -> bool:
    """Whether the same slide is on show around `near[n]`, with something added."""
    return is_build(near[max(0, n - 2)].thumbnail, near[min(n + 1, len(near) - 1)].thumbnail)


def _unit(vectors: np.ndarray) -> np.ndarray:
    scaled: np.ndarray = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
    return scaled
