"""The boundary paper's section 5.2: how many boundaries fire, where, and how near to cuts."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.progress import track
from preprocessing.datasets import Dataset
from preprocessing.features.extraction import extract_streams
from preprocessing.video import open_video
from preprocessing.video.sampling import detect_cuts, first_after
from trainer.metrics.bootstrap import interval

log = logging.getLogger("cutline")
NEAR = 15  # Frames.


class Strip(NamedTuple):
    """What a film strip of a clip shows. `times` and `cuts` are in seconds."""

    video: Path
    times: np.ndarray
    probabilities: np.ndarray
    cuts: np.ndarray


@dataclass(frozen=True)
class Watched:
    """One clip. Each array has a value for every sampled frame but the first, which cannot fire."""

    fired: np.ndarray
    place: np.ndarray  # From 0 to 1.
    on_a_cut: np.ndarray
    near_a_cut: np.ndarray
    strip: Strip | None = None


def watch(model: Any, dataset: Dataset, split: str) -> list[Watched]:
    """What `model`, from `cutline.load`, finds. Cuts are the dataset's, or else PySceneDetect's."""
    if model.contract.timeline_rate is None:
        raise CutlineError(
            f"this {model.contract.model} model has no boundaries to draw from video"
        )
    known, watched = any(clip.cuts for clip in dataset.clips), []
    for clip in track([c for c in dataset.split(split) if c.video], "Finding boundaries", "clips"):
        assert clip.video is not None
        try:
            video, seen = open_video(clip.video), extract_streams(model.model.features, clip.video)
            cuts = np.array(clip.cuts) if known else detect_cuts(video)
        except VideoError as error:
            log.warning("warning: left out %s", one_line(error))
            continue
        times = model.contract.sampling.times(video)
        frames, cut_frames = (np.searchsorted(video.timestamps, t + 1e-6) for t in (times, cuts))
        near = (np.abs(frames[:, None] - cut_frames) < NEAR).any(1)
        strip = Strip(clip.video, times, model.boundary_probability(seen), cuts)
        fired, on = strip.probabilities > 0.5, first_after(cuts, times) > 0
        watched.append(Watched(fired[1:], times[1:] / video.duration, on[1:], near[1:], strip))
    if not watched:
        raise CutlineError(f"{dataset.name}: no {split} clip has a video")
    return watched


def summary(clips: Sequence[Watched]) -> str:
    """Chance is what as many boundaries would get, placed at random in the same videos."""
    counts = Counter(int(clip.fired.sum()) for clip in clips)
    total = sum(n * videos for n, videos in counts.items())
    places = np.concatenate([clip.place[clip.fired] for clip in clips])
    lines = [
        f"{total} boundaries in {len(clips)} videos, on "
        f"{total / max(1, sum(len(clip.fired) for clip in clips)):.0%} of the frames seen",
        "videos by their boundaries: " + ", ".join(f"{n}: {counts[n]}" for n in sorted(counts)),
        "boundaries by fifth of the video: "
        + " ".join(map(str, np.histogram(places, 5, (0, 1))[0])),
    ]
    if cutting := [clip for clip in clips if clip.fired.any()]:
        for name, marks in (
            ("on a cut", [clip.on_a_cut for clip in cutting]),
            (f"within {NEAR} frames of a cut", [clip.near_a_cut for clip in cutting]),
        ):
            pairs = list(zip(cutting, marks, strict=True))
            hits = np.array([mark[clip.fired].sum() for clip, mark in pairs])
            chance = np.array([mark.mean() * clip.fired.sum() for clip, mark in pairs])
            beyond = interval(100 * (hits - chance) * len(pairs) / total)
            lines.append(
                f"{name}: {hits.sum() / total:.1%}; by chance {chance.sum() / total:.1%}; "
                f"difference {beyond}"
            )
    if cuts := sum(int(clip.on_a_cut.sum()) for clip in clips):
        found = sum(int((clip.on_a_cut & clip.fired).sum()) for clip in clips)
        lines.append(f"cuts with a boundary on them: {found} of {cuts}")
    return "\n".join(lines)
