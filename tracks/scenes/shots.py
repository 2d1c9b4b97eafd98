"""Hard cuts: one frame differs from the last in a way that neither motion nor light explains."""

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

_CUT_REACH = 0.55  # Seconds. In time, not frames, since a video may repeat or omit frames.
_NEAR, _SLOWEST = 0.26, 1.1  # Seconds: the span of the usual change; the longest frame of a film.
_HELD = 0.19  # Seconds after which an unchanged picture is a still.
_REPEATED, _FAINTEST, _LARGE_CHANGE = 0.5, 2.0, 20.0  # Changes, of 255.
_LEAST_AREA, _LEAST_RESIDUAL, _LARGE_RESIDUAL = 0.1, 0.08, 0.4
_WASHED_OUT = 200  # A mean brightness, of 255.
_FLASH = 0.4  # Seconds that one may last.


def is_hard_cut(window: list[Frame], n: int) -> bool:
    """Whether a new shot begins at `window[n]`, given `_CUT_REACH` seconds on either side of it."""
    if n == 0 or window[n].change < _FAINTEST:
        return False
    if not (_stands_out(window, n) or _replaces_a_still(window, n)):
        return False
    before, after = window[n - 1].thumbnail, window[n].thumbnail
    return not (is_pan(before, after) or _is_flash(window, n) or _is_lesser_half(window, n))


def _stands_out(window: list[Frame], n: int) -> bool:
    """Whether the residual is far above those around it. The cheap tests come first."""
    own, neighbours, usual = window[n], _neighbours(window, n), _usual_change(window, n)
    if neighbours and own.change < 1.25 * min(window[k].change for k in neighbours):
        return False
    before, after = window[n - 1].thumbnail, own.thumbnail
    if own.change < 1.25 * usual or moved(*without_bars(before, after)).mean() < _LEAST_AREA:
        return False
    error = _residual_at(window, n)
    least = _LARGE_RESIDUAL if _moves_in_steps(window, n) else _LEAST_RESIDUAL
    if error < least or log_odds(error, 0.0, usual) < 0:
        return False
    # One that lies past repeated frames may be the next cut, and counts for half.
    nearby = [_residual_at(window, k) / min(2, abs(k - n)) for k in neighbours]
    return log_odds(error, sum(nearby) / max(1, len(nearby)), usual) >= 0


def _replaces_a_still(window: list[Frame], n: int) -> bool:
    """Unrelated pictures, one of them held. Among stills, a cut has only cuts to stand out from."""
    own = window[n]
    if own.change < _LARGE_CHANGE:
        return False
    sides = (
        [f.change for f in side if abs(f.time - own.time) < _HELD] for side in _sides(window, n)
    )
    if not any(changes and max(changes) < own.change / 20 for changes in sides):
        return False
    is_unrelated = correlation(window[n - 1].tiny, own.tiny) < 0.3
    return is_unrelated and _residual_at(window, n) > _LARGE_RESIDUAL


def _moves_in_steps(window: list[Frame], n: int) -> bool:
    """As at a few pictures a second, where every step leaves a residual.

    Compression makes a repeated frame differ a little, so a step is told by its size.
    """
    own = window[n]
    for side in _sides(window, n):
        between = 0.0
        for frame in side:
            if frame.change > max(_FAINTEST, own.change / 6):
                if _HELD < abs(frame.time - own.time) < _SLOWEST and frame.change > 3 * between:
                    return True
                break
            between = max(between, frame.change)
    return False


def _sides(window: list[Frame], n: int) -> tuple[list[Frame], list[Frame]]:
    """The frames before and after `window[n]`, nearest first, less the window's first."""
    return window[n - 1 : 0 : -1], window[n + 1 :]


def log_odds(error: float, nearby: float, usual: float) -> float:
    """A logistic regression, fitted on the cuts of edited videos.

    Args:
        error: The motion-compensated residual from the previous frame.
        nearby: Its mean over the steps just before and after.
        usual: The mean change of the frames around.
    """
    logs = math.log(error + 0.02), math.log(nearby + 0.01), math.log(usual + 0.5)
    return 10.1 * logs[0] - 4.3 * logs[1] - 1.25 * logs[2] + 3.0


def _residual_at(window: list[Frame], n: int) -> float:
    if (known := window[n].residual) is None:
        known = window[n].residual = residual(window[n - 1].thumbnail, window[n].thumbnail)
    return known


def _neighbours(window: list[Frame], n: int) -> list[int]:
    """The nearest frame on each side that does not repeat its predecessor."""
    found = []
    for side in range(n - 1, 0, -1), range(n + 1, len(window)):
        near = [k for k in side if abs(window[k].time - window[n].time) < _SLOWEST]
        least = max([_REPEATED, *(window[k].change / 4 for k in near[:3])])
        found += [k for k in near if window[k].change > least][:1]
    return found


def _usual_change(window: list[Frame], n: int) -> float:
    changes = [
        frame.change
        for k, frame in enumerate(window)
        if k != n and abs(frame.time - window[n].time) < (_SLOWEST if abs(k - n) == 1 else _NEAR)
    ]
    return sum(changes) / max(1, len(changes))


def _is_flash(window: list[Frame], n: int) -> bool:
    """The picture brightens and comes back, and `window[n]` is a step on the way up or down.

    What is bright must be the same view or have lost its detail. Otherwise it is a short shot.
    """
    before, own = window[n - 1], window[n]
    if abs(own.brightness - before.brightness) < 0.8 * own.change:
        return False
    dark, bright = sorted([before, own], key=lambda frame: frame.brightness)
    if bright.brightness < _WASHED_OUT and correlation(dark.tiny, bright.tiny) < 0.5:
        return False
    earlier = window[shown_at(window, own.time - _FLASH) : n]
    later = window[n : shown_at(window, before.time + _FLASH) + 1] or [own]
    first, last = (
        min(side, key=lambda frame: frame.brightness) for side in (earlier or [before], later)
    )
    is_back = max(first.brightness, last.brightness) < bright.brightness - own.change / 2
    return is_back and residual(first.thumbnail, last.thumbnail) < 0.3


def _is_lesser_half(window: list[Frame], n: int) -> bool:
    """A change of frame rate can blend a cut over two steps. The larger one is the cut."""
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


# JOINED Gradual transitions. In the middle of one, the picture is the mean of those on either side.
_FADE_REACH = 1.0  # Seconds.
_STEP = 0.083  # Seconds between the frames that are tried.
_HALF_LENGTHS = (0.25, 0.5, _FADE_REACH)
_FAINTEST_FADE = 8.0  # Of 255.
_UNBLENDED = 0.36  # How far the middle may be from that mean, as a share of the ends' distance.
_DIP = 0.85  # Mixing two pictures leaves 0.71 of their edges' strength; motion leaves all of it.
_UNRELATED = 0.25  # The ends' motion-compensated residual.
_AS_SOFT, _SAME_LAYOUT = 0.9, 0.6  # A ratio of edges' strengths, and a correlation.
_EDGES_MOVED = 0.55  # A mixture of still pictures has an edge error of 0, and a third picture 0.87.


def blend(window: list[Frame], n: int) -> float:
    """Returns how strongly `window[n]` is the middle of a fade or dissolve, or 0."""
    middle, best = window[n], 0.0
    if n == 0 or middle.time // _STEP == window[n - 1].time // _STEP:
        return best
    for half in _HALF_LENGTHS:
        first, last = shown_at(window, middle.time - half), shown_at(window, middle.time + half)
        if not first < n < last or any(f.transition == "cut" for f in window[first + 1 : last + 1]):
            break
        before, after = window[first], window[last]
        distance = float(np.abs(before.tiny - after.tiny).mean())
        if distance < _FAINTEST_FADE:
            continue
        error = float(np.abs(middle.tiny - (before.tiny + after.tiny) / 2).mean()) / distance
        strength = distance * (0.55 - error)
        if error < _UNBLENDED and strength > best and _is_mixture(before, middle, after):
            best = strength
    return best


def _is_mixture(before: Frame, middle: Frame, after: Frame) -> bool:
    """Slow motion and a change of light pass the test of the mean too, but not these."""
    if middle.edges > _DIP * math.sqrt((before.edges**2 + after.edges**2) / 2):
        return False
    if _may_be_motion(before, middle, after) and _edge_error(before, middle, after) > _EDGES_MOVED:
        return False
    return residual(before.thumbnail, after.thumbnail) > _UNRELATED


def _may_be_motion(before: Frame, middle: Frame, after: Frame) -> bool:
    """Edges also weaken when something soft fills the view, or a figure moves in a fixed one."""
    softer, sharper = sorted([before.edges, after.edges])
    if middle.edges > _AS_SOFT * softer and sharper < 2 * softer:
        return True
    return correlation(before.thumbnail, after.thumbnail) > _SAME_LAYOUT


def _edge_error(before: Frame, middle: Frame, after: Frame) -> float:
    """How far the middle's gradient is from the ends' mean, as a share of their distance."""
    greys = np.stack([frame.thumbnail for frame in (before, middle, after)]).sum(-1, np.float32)
    first, mixed, last = np.hstack([np.diff(greys, axis=axis).reshape(3, -1) for axis in (1, 2)])
    return float(np.linalg.norm(mixed - (first + last) / 2) / (np.linalg.norm(last - first) + 1e-6))


# JOINED Shot boundary detection. It needs no model, so every caller gets the same shots.
ALGORITHM = 3  # Raised when the same video gives other shots.
CONTEXT = 6.0  # Seconds of earlier frames that can bear on whether a shot begins.
SHORTEST_SCENE = 0.499  # Seconds: half of one, however its ends are rounded.


def with_transitions(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yields the same frames, with `transition` set on the first of each new shot."""
    for window, n in windows(_with_blends(_with_hard_cuts(frames)), _FADE_REACH):
        own = window[n]
        if own.blend and own is max(window, key=lambda frame: frame.blend):
            is_inside = window[0].time + _FADE_REACH <= own.time <= window[-1].time - _FADE_REACH
            own.transition = "fade" if is_inside else None  # Not the video's own fade in or out.
        yield own


def with_scene_starts(frames: Iterable[Frame], end: float) -> Iterator[Frame]:
    """Sets `begins_scene` on each shot of `SHORTEST_SCENE` or more, and each run of shorter ones.

    A run that is itself too short joins the scene before it. `end` is the video's duration.
    """
    previous = 0.0
    for window, n in windows(frames, 2 * SHORTEST_SCENE):
        own = window[n]
        if own.transition:
            starts = [*(frame.time for frame in window[n:] if frame.transition), end]
            long = (a for a, b in itertools.pairwise(starts) if b - a >= SHORTEST_SCENE)
            until_long = next(long, end) - own.time
            begins_run = min(own.time - previous, until_long) >= SHORTEST_SCENE
            own.begins_scene = begins_run or (until_long == 0 and own.time >= SHORTEST_SCENE)
            previous = own.time
        yield own


def _with_hard_cuts(frames: Iterable[Frame]) -> Iterator[Frame]:
    for window, n in windows(frames, _CUT_REACH):
        if is_hard_cut(window, n):
            window[n].transition = "cut"
        yield window[n]


def _with_blends(frames: Iterable[Frame]) -> Iterator[Frame]:
    for window, n in windows(frames, _FADE_REACH):
        window[n].blend = blend(window, n)
        yield window[n]


# JOINED The `shots` track: a cue from each cut or fade to the next.
class ShotMaker:
    """Its cues have no text. `details["ends_with"]` is "cut" or "fade", but for the last one."""

    name = "shots"
    needs: tuple[str, ...] = ()

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": ALGORITHM}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        opened = open_video(video)
        start = done[-1].end if done else on_player(opened, 0)
        first = shown_by(opened, [start - opened.start - CONTEXT])[0]
        for frame in with_transitions(frames_of(opened, first)):
            if frame.transition and (end := on_player(opened, frame.time)) > start:
                yield Cue(start, end, details={"ends_with": frame.transition})
                start = end
        if (end := on_player(opened, opened.duration)) > start:
            yield Cue(start, end)
