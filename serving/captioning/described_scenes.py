"""Timelines for a describer, here or on a server. The packaged model finds the cuts."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.progress import progress, track
from preprocessing.video import Video, open_video
from preprocessing.video.sampling import Sampling
from serving.captioning.engine import Engine
from serving.captioning.local import LocalModel
from serving.captioning.results import Segment, Timeline
from serving.captioning.timeline import OnProgress, scenes

Span = tuple[float, float]
"""A start and an end, in a player's seconds."""
_STEPS, _STEPS_OF_WATCHING = 1000, 300  # How `on_progress` is told of the two kinds of work.


def described_timeline(
    describer: Engine, path: Path | Video, longest: float | None, on_progress: OnProgress | None
) -> Timeline:
    """As `timeline.timeline`."""
    video = open_video(Path(path)) if isinstance(path, str | Path) else path

    def reporter(first: int, last: int) -> OnProgress | None:
        if on_progress is None:
            return None
        return lambda done, total: on_progress(first + (last - first) * done // total, _STEPS)

    spans = scene_spans(video, longest, reporter(0, _STEPS_OF_WATCHING))
    whole = [(spans[0][0], spans[-1][1])] if len(spans) > 1 else []
    parts = described_parts(describer, video, spans + whole, reporter(_STEPS_OF_WATCHING, _STEPS))
    return Timeline(parts[-1].caption, tuple(parts[: len(spans)]))


def scene_spans(
    video: Video, longest: float | None = None, on_progress: OnProgress | None = None
) -> list[Span]:
    """Without `on_progress`, progress is shown on stderr."""
    with progress("Finding the cuts", round(video.duration), "seconds") as advance:
        spans = []
        for scene in scenes(_cut_finder(), video, longest=longest, on_progress=on_progress):
            spans.append((scene.start, scene.end))
            if on_progress is None:
                advance(round(scene.end) - round(scene.start))
    return spans


def described_parts(
    describer: Engine, video: Video, spans: Sequence[Span], on_progress: OnProgress | None = None
) -> list[Segment]:
    parts: list[Segment] = []
    sampling = describer.contract.sampling
    for span in spans if on_progress else track(spans, "Describing", "parts"):
        parts.append(Segment(*span, describer.from_frames([frames_in(video, span, sampling)])[0]))
        if on_progress:
            on_progress(len(parts), len(spans))
    return parts


def frames_in(video: Video, span: Span, sampling: Sampling) -> list[bytes]:
    """The frames that `sampling` would take, were that part a video of its own."""
    start, end = (time - video.start for time in span)
    # A span's ends are rounded up to a millisecond.
    every = video.timestamps[(video.timestamps > start - 1e-3) & (video.timestamps <= end - 1e-3)]
    count = min(max(len(every), 1), sampling.max_frames)
    spread = start + (np.arange(count) + 0.5) * (end - start) / count
    return list(sampling.jpegs_at(video, every if len(every) == count else spread))


@functools.cache
def _cut_finder() -> Engine:
    return LocalModel()
