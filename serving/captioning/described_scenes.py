"""Timelines for a describer, here or on a server. The packaged model finds the cuts."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from pipeline.progress import track
from preprocessing.video import Video
from preprocessing.video.excerpts import Span
from serving.captioning._captioners import FromFrames, frames_in
from serving.captioning._timeline import SceneCaptioner, progress_bar
from serving.captioning._timeline import packaged_model as _cut_finder
from serving.captioning.engine import Engine
from serving.captioning.results import Segment, Timeline
from tracks.scenes.finder import OnProgress, scenes

__all__ = ["Span", "described_parts", "described_timeline", "frames_in", "scene_spans"]


def described_timeline(
    describer: Engine, path: Path | Video, longest: float | None, on_progress: OnProgress | None
) -> Timeline:
    """As `timeline.timeline`."""
    return SceneCaptioner(_cut_finder(), FromFrames(describer)).timeline(path, longest, on_progress)


def scene_spans(
    video: Video, longest: float | None = None, on_progress: OnProgress | None = None
) -> list[Span]:
    """Without `on_progress`, progress is shown on stderr."""
    with nullcontext(on_progress) if on_progress else progress_bar("") as report:
        found = scenes(_cut_finder(), video, longest=longest, on_progress=report)
        return [(scene.start, scene.end) for scene in found]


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
