"""Where a shot is divided into scenes: at a new view, slide or activity, or when it is too long.

Each rule is a stage that marks a stream of samples while it holds a few seconds of them.
"""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from preprocessing.vectors import unit
from tracks.models import View
from tracks.scenes.frames import change, is_pan, moved, residual
from tracks.scenes.samples import Sample

_MIN_SCENE_SAMPLES = 3  # At a fade the detector fires on two or three in a row, which is one cut.
_JUMP_RATIO = 2.0  # How many times more than those around it a frame changes at a jump.
_MIN_JUMP = 0.5  # Of 255. Compression changes a repeated frame by less.
_JUMP_WINDOW_SECONDS = 0.55  # In time, not frames, since a video may repeat or omit frames.
_SAME_VIEW_RESIDUAL = 0.08  # Less is left between two pictures of one view.
_ACTIVITY_SECONDS = 3.0  # Compared on either side of a moment. A gesture is over sooner.
_NEW_ACTIVITY_DISTANCE = 0.08  # A cosine distance. Someone who enters or leaves gives more.
# Shares of the picture.
_STILL_AT_A_SWITCH = 0.85  # Stands still around a change of slide. A speaker may move in the rest.
_STILL_AT_A_DISSOLVE = 0.998  # Likewise for a slow change, which a movement could be taken for.
_MIN_SLIDE_CHANGE = 0.01  # A pointer that moves changes less.
_MIN_SLIDE_INK = 0.005  # A picture with less on its ground is blank.
_MAX_BULLET_AREA = 0.1  # More than this that appears at once is a new slide.
T = TypeVar("T")
Rule = Callable[[list[Sample], int], None]


def _is_switched(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    """Whether a slide was replaced within one frame. A speaker may move in a corner."""
    return _is_new_slide(before, after, _STILL_AT_A_SWITCH)


def _is_dissolved(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    """Whether a slide was replaced slowly. Nothing else may move, or it could be a person."""
    drift = max(change(*pair) for side in (before, after) for pair in itertools.pairwise(side))
    return change(before[-1], after[0]) > 4 * drift and _is_new_slide(
        before, after, _STILL_AT_A_DISSOLVE
    )


def _is_build(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a little was added on the plain ground of a slide, as when a bullet appears."""
    is_ink = moved(before, np.median(before, (0, 1)).astype(np.uint8))
    is_new = moved(before, after)
    if not (_MIN_SLIDE_INK < is_ink.mean() < 0.5 and 0 < is_new.mean() < _MAX_BULLET_AREA):
        return False
    return bool(is_ink[is_new].mean() < 0.1)


def _is_new_slide(before: list[np.ndarray], after: list[np.ndarray], steadiness: float) -> bool:
    """Whether what stands still has changed. The more that moves anyway, the more must be new."""
    pairs = (*itertools.pairwise(before), *itertools.pairwise(after))
    moving = np.any([moved(*pair) for pair in pairs], 0)
    new = moved(before[-1], after[0]) & ~moving
    if 1 - moving.mean() <= steadiness or new.mean() <= _MIN_SLIDE_CHANGE + moving.mean() / 4:
        return False
    return not (_is_build(before[-1], after[0]) or is_pan(before[-1], after[0]))


@dataclass
class Marked:
    """What is kept of a sample once the rules have read its pictures."""

    time: float
    activations: np.ndarray
    scene_start: float | None
    shots: list[float]
    view: View


def with_boundaries(samples: Iterable[Sample], step: float) -> Iterator[Marked]:
    """Sets `scene_start` where each scene but the first begins. `step` is the samples' spacing."""
    span = _activity_span(step)
    samples = _applied(_place_cut, 2, _with_peaks_only(samples))
    samples = _applied(_find_slide, 4, samples)
    samples = _applied(functools.partial(_measure_novelty, span), span, samples)
    samples = _applied(_find_activity, span, samples)
    return (Marked(s.time, s.activations, s.scene_start, s.shots, s.view) for s in samples)


def context(step: float) -> int:
    """Returns how many earlier samples can bear on whether a scene begins at one."""
    return 2 * _activity_span(step) + 2 * _MIN_SCENE_SAMPLES


def no_longer_than(
    longest: float, samples: Iterable[Marked], start: float, end: float
) -> Iterator[Marked]:
    """Splits longer scenes. The last two pieces share what is left, so that neither is a scrap."""
    held: list[Marked] = []

    def split(at: float) -> list[Marked]:
        nonlocal held, start
        first = min(bisect.bisect_left(held, at, 1, key=lambda s: s.time), len(held) - 1)
        before, held = held[:first], held[first:]
        held[0].scene_start = start = at
        return before

    def pieces_until(time: float, is_end: bool) -> Iterator[Marked]:
        while time - start > 2 * longest:
            yield from split(start + longest)
        if is_end:
            yield from split((start + time) / 2) if time - start > longest + 1e-6 else ()
            yield from held

    for sample in samples:
        if sample.scene_start is None:
            yield from pieces_until(sample.time, is_end=False)
        else:
            yield from pieces_until(sample.scene_start, is_end=True)
            held, start = [], sample.scene_start
        held.append(sample)
    yield from pieces_until(end, is_end=True)


def cuts(steps: Iterable[tuple[T, float]]) -> Iterator[tuple[T, bool]]:
    """Marks the frames whose probability is over a half and the highest near them."""
    reach = _MIN_SCENE_SAMPLES - 1
    ahead: list[tuple[T, float]] = []
    since_cut = 1  # The first scene may be one frame shorter: there is no fade to merge.
    for step in itertools.chain(steps, [None] * reach):
        if step is not None:
            ahead.append(step)
        if ahead and (step is None or len(ahead) > reach):
            frame, probability = ahead.pop(0)
            is_peak = bool(ahead) and all(probability >= later for _, later in ahead)
            is_cut = probability > 0.5 and is_peak and since_cut >= _MIN_SCENE_SAMPLES
            since_cut = 1 if is_cut else since_cut + 1
            yield frame, is_cut


def _activity_span(step: float) -> int:
    return max(_MIN_SCENE_SAMPLES, round(_ACTIVITY_SECONDS / step))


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


def _with_peaks_only(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Leaves a probability only at the cuts."""
    for sample, is_cut in cuts((sample, sample.probability) for sample in samples):
        sample.probability *= is_cut
        yield sample


def _place_cut(near: list[Sample], n: int) -> None:
    """Starts a scene at the boundary detector's peak, if no shot starts and the view changes.

    The peak can be a sample early or late. A fade has no sharp frame, and stays put.
    """
    if not near[n].probability or any(sample.shots for sample in near):
        return
    jumps = {k: _largest_jump(near, k) for k in range(n - 1, n + 2)}
    best = max(jumps, key=lambda k: (jumps[k][0] if k == n else jumps[k][0] / 2, k == n))
    before, after = (near[k].thumbnail for k in (max(0, best - 2), min(best + 1, len(near) - 1)))
    if best and residual(before, after) > _SAME_VIEW_RESIDUAL and not _is_build(before, after):
        near[best].scene_start = jumps[best][1]


def _largest_jump(near: list[Sample], n: int) -> tuple[float, float]:
    """The size and time of a hard cut since the previous sample; else 0, and the time halfway."""
    middle = near[n]
    if not middle.changes.size:
        return 0.0, middle.time
    times = np.concatenate([sample.frame_times for sample in near])
    changes = np.concatenate([sample.changes for sample in near])
    apart = np.abs(middle.frame_times[:, None] - times)
    around = np.pad(changes * ((apart > 0) & (apart < _JUMP_WINDOW_SECONDS)), [(0, 0), (1, 0)])
    usual = np.sort(around)[:, -2]  # The second largest: one may be another cut.
    jumps = (middle.changes - usual) * (middle.changes > _JUMP_RATIO * usual + _MIN_JUMP)
    frame = np.argmax(jumps) if jumps.any() else len(jumps) // 2
    return float(jumps[frame]), float(middle.frame_times[frame])


def _find_slide(near: list[Sample], n: int) -> None:
    """Starts a scene where the picture stands still, changes, and stands still again."""
    if n < 2 or n + 2 > len(near) or any(s.scene_start is not None for s in near[n - 2 : n + 3]):
        return
    size, time = _largest_jump(near, n)
    pictures = [sample.thumbnail for sample in near]
    if size:
        is_new = _is_switched(pictures[max(0, n - 3) : n], pictures[n : n + 3])
    else:
        before, after = pictures[max(0, n - 4) : n - 1], pictures[n + 1 : n + 4]
        is_new = len(before) == len(after) == 3 and _is_dissolved(before, after)
        is_new = is_new and not _largest_jump(near, n + 1)[0]  # That one has the exact frame.
    if is_new:
        near[n].scene_start = time


def _measure_novelty(span: int, near: list[Sample], n: int) -> None:
    """The cosine distance between the mean frames of the spans on either side, in one scene."""
    if len(near) - n < span or n < span:
        return
    if any(sample.scene_start is not None for sample in near[1 : 2 * span]):
        return
    frames = unit(np.stack([sample.activations for sample in near[: 2 * span]]))
    before, after = unit(frames.reshape(2, span, -1).mean(1))
    near[n].novelty = float(np.square(before - after).sum()) / 2


def _find_activity(near: list[Sample], n: int) -> None:
    """Starts a scene where the novelty peaks, unless a slide only gained a bullet."""
    middle = near[n]
    if middle.novelty <= _NEW_ACTIVITY_DISTANCE:
        return
    # Of samples that are equally novel, the one at which the picture changes most is the peak.
    peak = max(near, key=lambda sample: (sample.novelty, sample.changes.max(initial=0)))
    if middle is peak and not _only_builds(near, n):
        middle.scene_start = _largest_jump(near, n)[1]


def _only_builds(near: list[Sample], n: int) -> bool:
    """Whether the same slide is on show around `near[n]`, with something added."""
    return _is_build(near[max(0, n - 2)].thumbnail, near[min(n + 1, len(near) - 1)].thumbnail)
