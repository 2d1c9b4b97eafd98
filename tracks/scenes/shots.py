"""Shot boundary detection: hard cuts and fades. It needs no model, so all callers agree.

At a hard cut, one frame differs from the last in a way that neither motion nor light explains.
In the middle of a fade, the picture is the mean of those on either side. Changes and brightnesses
are of 255, and residuals are those of `frames.residual`. Windows are in seconds rather than
frames, since a video may repeat or omit frames.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from preprocessing.video import open_video
from tracks.cues import Cue, Track
from tracks.scenes.frames import (
    Frame,
    change,
    correlation,
    frames_of,
    is_pan,
    moved,
    on_player,
    residual,
    shown_at,
    shown_by,
    windows,
    without_bars,
)

ALGORITHM = 5  # Raise it when the same video gives other shots.
SHORTEST_SCENE = 0.499  # Seconds: half of one, however its ends are rounded.
_RESUME_SECONDS = 6.0  # Earlier frames than this cannot bear on whether a shot begins.

CUT_WEIGHTS = (8.67, -6.29, 0.67, -4.61)
"""A logistic regression on `cut_features`. `python -m benchmarks.cuts FOLDER --fit` prints it."""
CUT_WINDOW_SECONDS = 0.55  # On either side of a frame: enough to see a flash end.
_USUAL_CHANGE_SECONDS = 0.26  # On either side: short enough to lie within a quick shot.
_LONGEST_FRAME_SECONDS = 1.1  # A picture that is held longer is a still, not slow video.
_STILL_SECONDS = 0.19  # A picture that is held this long is not a frame of ordinary video.
_FLASH_SECONDS = 0.4  # The longest that a flash lasts.
_REPEAT_CHANGE = 0.5  # Compression changes a repeated frame by less.
_MIN_CUT_CHANGE = 2.0  # Even a cut between dark pictures changes more.
_MIN_CUT_RATIO = 1.25  # How many times more than its neighbours a cut changes, at least.
_MIN_CUT_AREA = 0.1  # Of the picture. A caption or a logo that appears changes less.
_MIN_CUT_RESIDUAL = 0.08  # Less is left between two frames of one view.
_UNRELATED_CHANGE = 20.0  # Pictures of different things differ by more.
_UNRELATED_RESIDUAL = 0.4  # They leave more than this, and a step of jerky video does not.
_UNRELATED_CORRELATION = 0.3  # They correlate less.
_WASHED_OUT_BRIGHTNESS = 200  # A flash this bright has no detail to compare.

_FADE_WINDOW_SECONDS = 1.0  # On either side of a fade's middle.
_FADE_HALF_LENGTHS = (0.25, 0.5, _FADE_WINDOW_SECONDS)  # Seconds, for fades of three speeds.
_FADE_STEP_SECONDS = 0.083  # Between the frames that are tried as a middle, to save time.
_MIN_FADE_CHANGE = 8.0  # Between its ends. Exposure drifts by less.
_MIN_FADE_RESIDUAL = 0.25  # Between its ends. A change of light leaves less.
_MAX_FADE_ERROR = 0.36  # Of the ends' distance: how far the middle may be from their mean.
_MAX_FADE_EDGES = 0.85  # Mixing two pictures leaves 0.71 of their edges' strength, and motion all.
_MAX_EDGE_ERROR = 0.55  # A mixture of still pictures has 0, and a third picture 0.87.
_AS_SOFT = 0.9  # A middle with this share of the softer end's edges may be just that end.
_SAME_LAYOUT = 0.6  # Ends that correlate more may be one fixed view.


class ShotMaker:
    """Makes a cue from each cut or fade to the next.

    The cues have no text. `details["ends_with"]` is "cut" or "fade", but for the last one.
    """

    name = "shots"
    needs: tuple[str, ...] = ()

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": ALGORITHM}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        opened = open_video(video)
        start = done[-1].end if done else on_player(opened, 0)
        first = shown_by(opened, [start - opened.start - _RESUME_SECONDS])[0]
        for frame in with_transitions(frames_of(opened, first)):
            if frame.transition and (end := on_player(opened, frame.time)) > start:
                yield Cue(start, end, details={"ends_with": frame.transition})
                start = end
        if (end := on_player(opened, opened.duration)) > start:
            yield Cue(start, end)


def with_transitions(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yields the same frames, with `transition` set on the first of each new shot."""
    for window, n in windows(_with_fade_strengths(_with_hard_cuts(frames)), _FADE_WINDOW_SECONDS):
        frame = window[n]
        if frame.fade_strength and frame is max(window, key=lambda other: other.fade_strength):
            is_inside = (
                window[0].time + _FADE_WINDOW_SECONDS
                <= frame.time
                <= window[-1].time - _FADE_WINDOW_SECONDS
            )
            frame.transition = (
                "fade" if is_inside else None
            )  # Not the video's frame fade in or out.
        yield frame


def with_scene_starts(frames: Iterable[Frame], end: float) -> Iterator[Frame]:
    """Sets `begins_scene` on each shot of `SHORTEST_SCENE` or more, and each run of shorter ones.

    A run that is itself too short joins the scene before it. `end` is the video's duration.
    """
    previous = 0.0
    for window, n in windows(frames, 2 * SHORTEST_SCENE):
        frame = window[n]
        if frame.transition:
            starts = [*(later.time for later in window[n:] if later.transition), end]
            long = (a for a, b in itertools.pairwise(starts) if b - a >= SHORTEST_SCENE)
            until_long = next(long, end) - frame.time
            begins_run = min(frame.time - previous, until_long) >= SHORTEST_SCENE
            frame.begins_scene = begins_run or (until_long == 0 and frame.time >= SHORTEST_SCENE)
            previous = frame.time
        yield frame


def _with_hard_cuts(frames: Iterable[Frame]) -> Iterator[Frame]:
    for window, n in windows(frames, CUT_WINDOW_SECONDS):
        if _is_hard_cut(window, n):
            window[n].transition = "cut"
        yield window[n]


def _with_fade_strengths(frames: Iterable[Frame]) -> Iterator[Frame]:
    for window, n in windows(frames, _FADE_WINDOW_SECONDS):
        window[n].fade_strength = _fade_strength(window, n)
        yield window[n]


def _is_hard_cut(window: list[Frame], n: int) -> bool:
    """Whether a new shot begins at `window[n]`. The cheap tests come first."""
    if n == 0 or window[n].change < _MIN_CUT_CHANGE:
        return False
    return (_has_cut_residual(window, n) or _replaces_a_still(window, n)) and not (
        is_pan_flash_or_blur(window, n)
    )


def is_cut_candidate(window: list[Frame], n: int) -> bool:
    """Whether `window[n]` changes enough, and more than its neighbours, to be worth scoring."""
    if n == 0 or window[n].change < _MIN_CUT_CHANGE:
        return False
    calmest = min((window[k].change for k in _neighbours(window, n)), default=0.0)
    if window[n].change < _MIN_CUT_RATIO * max(calmest, _usual_change(window, n)):
        return False
    if moved(*without_bars(window[n - 1].thumbnail, window[n].thumbnail)).mean() < _MIN_CUT_AREA:
        return False
    least = _UNRELATED_RESIDUAL if _moves_in_steps(window, n) else _MIN_CUT_RESIDUAL
    return _residual_at(window, n) >= least


def cut_features(window: list[Frame], n: int, neighbours: bool = True) -> list[float]:
    """Returns the logs of a frame's residual, its neighbours' and the usual change, and then 1.

    Without `neighbours` their residual counts as 0, which gives the most that the frame can score.
    """
    # One that lies past repeated frames may be the next cut, and counts for half.
    others = _neighbours(window, n) if neighbours else []
    nearby = sum(_residual_at(window, k) / min(2, abs(k - n)) for k in others) / max(1, len(others))
    # Each is raised by about its noise, so that a still picture does not give minus infinity.
    raised = _residual_at(window, n) + 0.02, nearby + 0.01, _usual_change(window, n) + 0.5
    return [*map(math.log, raised), 1.0]


def is_pan_flash_or_blur(window: list[Frame], n: int) -> bool:
    """Whether something other than a cut explains the change at `window[n]`."""
    before, after = window[n - 1].thumbnail, window[n].thumbnail
    return is_pan(before, after) or _is_flash(window, n) or _is_half_of_a_cut(window, n)


def _has_cut_residual(window: list[Frame], n: int) -> bool:
    """Whether the regression says cut. Its bound is tried first, to save the neighbours' cost."""
    return is_cut_candidate(window, n) and all(
        np.dot(CUT_WEIGHTS, cut_features(window, n, neighbours)) >= 0
        for neighbours in (False, True)
    )


def _replaces_a_still(window: list[Frame], n: int) -> bool:
    """Whether the pictures on either side are unrelated, and one of them is held still.

    The regression misses these in a quick slide show, where a cut's neighbours are cuts too.
    """
    frame = window[n]
    if frame.change < _UNRELATED_CHANGE:
        return False
    sides = (
        [other.change for other in side if abs(other.time - frame.time) < _STILL_SECONDS]
        for side in _sides(window, n)
    )
    if not any(changes and max(changes) < frame.change / 20 for changes in sides):
        return False
    is_unrelated = correlation(window[n - 1].tiny, frame.tiny) < _UNRELATED_CORRELATION
    return is_unrelated and _residual_at(window, n) > _UNRELATED_RESIDUAL


def _moves_in_steps(window: list[Frame], n: int) -> bool:
    """Whether the video shows a few pictures a second here, so that every step leaves a residual.

    Compression makes a repeated frame differ a little, so a step is told by its size.
    """
    step = window[n]
    for side in _sides(window, n):
        between = 0.0
        for frame in side:
            if frame.change > max(_MIN_CUT_CHANGE, step.change / 6):
                is_held = _STILL_SECONDS < abs(frame.time - step.time) < _LONGEST_FRAME_SECONDS
                if is_held and frame.change > 3 * between:
                    return True
                break
            between = max(between, frame.change)
    return False


def _sides(window: list[Frame], n: int) -> tuple[list[Frame], list[Frame]]:
    """The frames before and after `window[n]`, nearest first, less the window's first."""
    return window[n - 1 : 0 : -1], window[n + 1 :]


def _residual_at(window: list[Frame], n: int) -> float:
    if (known := window[n].residual) is None:
        known = window[n].residual = residual(window[n - 1].thumbnail, window[n].thumbnail)
    return known


def _neighbours(window: list[Frame], n: int) -> list[int]:
    """The nearest frame on each side that does not repeat its predecessor."""
    found = []
    for side in range(n - 1, 0, -1), range(n + 1, len(window)):
        near = [k for k in side if abs(window[k].time - window[n].time) < _LONGEST_FRAME_SECONDS]
        least = max([_REPEAT_CHANGE, *(window[k].change / 4 for k in near[:3])])
        found += [k for k in near if window[k].change > least][:1]
    return found


def _usual_change(window: list[Frame], n: int) -> float:
    """The mean change of the frames around `window[n]`."""
    changes = []
    for k, frame in enumerate(window):
        reach = _LONGEST_FRAME_SECONDS if abs(k - n) == 1 else _USUAL_CHANGE_SECONDS
        if k != n and abs(frame.time - window[n].time) < reach:
            changes.append(frame.change)
    return sum(changes) / max(1, len(changes))


def _is_flash(window: list[Frame], n: int) -> bool:
    """Whether `window[n]` is a step on the way up or down of a picture that brightens briefly.

    What is bright must be the same view or have lost its detail. Otherwise it is a short shot.
    """
    before, frame = window[n - 1], window[n]
    if abs(frame.brightness - before.brightness) < 0.8 * frame.change:
        return False
    dark, bright = sorted([before, frame], key=lambda one: one.brightness)
    if bright.brightness < _WASHED_OUT_BRIGHTNESS and correlation(dark.tiny, bright.tiny) < 0.5:
        return False
    earlier = window[shown_at(window, frame.time - _FLASH_SECONDS) : n]
    later = window[n : shown_at(window, before.time + _FLASH_SECONDS) + 1] or [frame]
    first, last = (
        min(side, key=lambda one: one.brightness) for side in (earlier or [before], later)
    )
    is_back = max(first.brightness, last.brightness) < bright.brightness - frame.change / 2
    return is_back and residual(first.thumbnail, last.thumbnail) < 0.3


def _is_half_of_a_cut(window: list[Frame], n: int) -> bool:
    """Whether this is the smaller step of a cut that a change of frame rate blended over two."""
    for other in n - 1, n + 1:
        middle = min(other, n)
        if (
            middle > 0
            and other < len(window)
            and (window[other].change, other) > (window[n].change, n)
        ):
            first, mixed, last = window[middle - 1 : middle + 2]
            if mixed.change + last.change < 1.2 * change(first.thumbnail, last.thumbnail):
                return True
    return False


def _fade_strength(window: list[Frame], n: int) -> float:
    """Returns how strongly `window[n]` is the middle of a fade or dissolve, or 0."""
    middle, best = window[n], 0.0
    if n == 0 or middle.time // _FADE_STEP_SECONDS == window[n - 1].time // _FADE_STEP_SECONDS:
        return best
    for half in _FADE_HALF_LENGTHS:
        first, last = shown_at(window, middle.time - half), shown_at(window, middle.time + half)
        if not first < n < last or any(f.transition == "cut" for f in window[first + 1 : last + 1]):
            break
        before, after = window[first], window[last]
        distance = float(np.abs(before.tiny - after.tiny).mean())
        if distance < _MIN_FADE_CHANGE:
            continue
        error = float(np.abs(middle.tiny - (before.tiny + after.tiny) / 2).mean()) / distance
        strength = distance * (0.55 - error)
        if error < _MAX_FADE_ERROR and strength > best and _is_mixture(before, middle, after):
            best = strength
    return best


def _is_mixture(before: Frame, middle: Frame, after: Frame) -> bool:
    """Whether the middle mixes two views. Slow motion and changing light also give the mean."""
    if middle.edges > _MAX_FADE_EDGES * math.sqrt((before.edges**2 + after.edges**2) / 2):
        return False
    if (
        _may_be_motion(before, middle, after)
        and _edge_error(before, middle, after) > _MAX_EDGE_ERROR
    ):
        return False
    return residual(before.thumbnail, after.thumbnail) > _MIN_FADE_RESIDUAL


def _may_be_motion(before: Frame, middle: Frame, after: Frame) -> bool:
    """Whether edges may have weakened as something soft came in, or a figure moved."""
    softer, sharper = sorted([before.edges, after.edges])
    if middle.edges > _AS_SOFT * softer and sharper < 2 * softer:
        return True
    return correlation(before.thumbnail, after.thumbnail) > _SAME_LAYOUT


def _edge_error(before: Frame, middle: Frame, after: Frame) -> float:
    """How far the middle's gradient is from the ends' mean, as a share of their distance."""
    greys = np.stack([frame.thumbnail for frame in (before, middle, after)]).sum(-1, np.float32)
    first, mixed, last = np.hstack([np.diff(greys, axis=axis).reshape(3, -1) for axis in (1, 2)])
    return float(np.linalg.norm(mixed - (first + last) / 2) / (np.linalg.norm(last - first) + 1e-6))
