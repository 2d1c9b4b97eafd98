"""Shot boundary detection. It needs no model, so every caller gets the same shots."""

import itertools
from collections.abc import Iterable, Iterator

from serving._scenes import fades, hard_cuts
from serving._scenes.frames import Frame, windows

ALGORITHM = 3  # Raised when the same video gives other shots.
CONTEXT = 6.0  # Seconds of earlier frames that can bear on whether a shot begins.
SHORTEST_SCENE = 0.499  # Seconds: half of one, however its ends are rounded.


def with_transitions(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yields the same frames, with `transition` set on the first of each new shot."""
    for window, n in windows(_with_blends(_with_hard_cuts(frames)), fades.REACH):
        own = window[n]
        if own.blend and own is max(window, key=lambda frame: frame.blend):
            is_inside = window[0].time + fades.REACH <= own.time <= window[-1].time - fades.REACH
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
    for window, n in windows(frames, hard_cuts.REACH):
        if hard_cuts.is_hard_cut(window, n):
            window[n].transition = "cut"
        yield window[n]


def _with_blends(frames: Iterable[Frame]) -> Iterator[Frame]:
    for window, n in windows(frames, fades.REACH):
        window[n].blend = fades.blend(window, n)
        yield window[n]
