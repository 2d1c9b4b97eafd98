"""A video as a row of frames, with its boundaries and captions or the detector's curve below."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cutline.pictures.plot_files import check_plot, save_plot
from preprocessing.video import open_video
from preprocessing.video.sampling import midpoints
from tracks.cues import Cue

ACCENT = "#d9480f"
_FRAMES = 12
_INCHES = 12  # The strip's width.


def film_strip(video: Path, segments: Sequence[Cue]) -> Figure:
    """Frames, cut where the segments meet, each segment's caption under it."""
    figure, strip, below = _frames(video, 0.9)
    duration = strip.get_xlim()[1]
    start = open_video(video).start  # Cues count a player's seconds, which sound may begin.
    strip.images[0].set_extent((start, start + duration, 0, 1))
    strip.set_xlim(start, start + duration)
    for n, part in enumerate(segments):
        for axes in (strip, below) if n else ():
            axes.axvline(part.start, color=ACCENT, linewidth=3)
        room = int(11 * _INCHES * (part.end - part.start) / duration)
        if room >= 6:  # A narrower part keeps its boundary and goes without words.
            text = textwrap.fill(part.caption, room, max_lines=4, placeholder="...")
            middle = (part.start + part.end) / 2
            below.text(middle, 0.5, text, ha="center", va="center", parse_math=False)
    below.set_yticks([])
    return figure


def boundary_strip(
    video: Path, times: np.ndarray, probabilities: np.ndarray, cuts: Iterable[float] = ()
) -> Figure:
    """Frames above the boundary probability at `times`, as `Engine.boundaries` gives them.

    Each of the shot `cuts`, in seconds, is a dashed line across the curve.
    """
    figure, strip, below = _frames(video, 0.7)
    for time in cuts:
        below.axvline(time, color="black", linestyle="--")
    below.plot(times, probabilities, "o-", color=ACCENT, clip_on=False)
    below.axhline(0.5, color="grey", linestyle=":")
    below.set(ylim=(0, 1), ylabel="boundary")
    for time in times[probabilities > 0.5]:
        strip.axvline(time, color=ACCENT, linewidth=3)
    return figure


def save_film_strip(
    video: Path, segments: Sequence[Cue], target: Path, overwrite: bool = False
) -> None:
    check_plot(target, overwrite, [video])
    save_plot(film_strip(video, segments), target, overwrite, dpi=110)


def _frames(path: Path, inches_below: float) -> tuple[Figure, Axes, Axes]:
    video = open_video(path)
    first = next(video.pictures([0]))
    aspect = min(2, max(0.4, first.height / first.width))
    times = midpoints(_FRAMES, video.duration)
    pictures = [np.asarray(p.resize((128, round(128 * aspect)))) for p in video.pictures(times)]
    pictures = [np.pad(p, [[0, 0], [1, 1], [0, 0]], constant_values=255) for p in pictures]
    height = _INCHES / _FRAMES * aspect
    figure = Figure((_INCHES, height + inches_below + 0.6), layout="constrained")
    strip, below = figure.subplots(2, sharex=True, height_ratios=[height, inches_below])
    strip.imshow(np.concatenate(pictures, 1), extent=(0, video.duration, 0, 1), aspect="auto")
    strip.set_axis_off()
    below.set_xlabel("seconds")
    below.spines[["top", "right"]].set_visible(False)
    return figure, strip, below
