"""Cuts a long video into scenes and captions each."""

from pathlib import Path

import numpy as np

from preprocessing.video import Video
from serving.captioning._captioners import by_stream
from serving.captioning.engine import Engine
from serving.captioning.results import Timeline
from tracks.scenes.boundaries import SHORTEST_PART, cuts
from tracks.scenes.finder import LEAST_LONGEST, OnProgress, Scene, scenes
from tracks.scenes.finder import Subsample as Digest
from tracks.scenes.samples import MARGIN, WINDOW, Sampled, joined, steps_at

__all__ = [
    "LEAST_LONGEST",
    "MARGIN",
    "SHORTEST_PART",
    "WINDOW",
    "Digest",
    "OnProgress",
    "Sampled",
    "Scene",
    "Step",
    "by_stream",
    "cuts",
    "joined",
    "scenes",
    "steps_at",
    "timeline",
]
Step = tuple[np.ndarray, float]  # A frame's activations, and its boundary probability.


def timeline(
    engine: Engine,
    path: Path | Video,
    *,
    longest: float | None = None,
    on_progress: OnProgress | None = None,
) -> Timeline:
    """A caption for each of the `scenes`, and one for the whole video.

    The arguments are those of `scenes`. Without `on_progress`, progress is shown on stderr.
    """
    return engine._scene_captioner().timeline(path, longest, on_progress)
