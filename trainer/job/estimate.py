"""A rough running time, from the work to do and this processor's speed."""

import time

import numpy as np

from preprocessing.backbones import NETWORKS
from preprocessing.datasets import Dataset
from preprocessing.features.streams import OBJECT_FRAMES, networks
from trainer.config import Recipe
from trainer.models import MODELS

_GFLOP_PER_SENTENCE = 11
_TYPICAL_FRAMES = 300
_SECONDS_PER_STEP, _SECONDS_PER_CLIP, _SECONDS_TO_SCORE_AND_EXPORT = 0.03, 0.02, 60


def minutes(dataset: Dataset, other_clips: int, recipe: Recipe) -> float:
    """With nothing cached, no GPU and no early stop."""
    features, sizes, training = recipe.features, recipe.architecture, recipe.training
    frames = _TYPICAL_FRAMES / features.stride if features.stride else features.max_frames
    videos = sum(clip.video is not None for clip in dataset.clips)
    steps = {"object_frames": OBJECT_FRAMES, "motion_frames": _TYPICAL_FRAMES / 6}
    costs = (
        steps.get(i, frames) * NETWORKS[n].gflop_per_frame for i, n in networks(features).items()
    )
    gflop = videos * sum(costs)

    needs_video = not recipe.stand_ins and not features.ready_made
    clips = [clip for clip in dataset.split("train") if clip.video or not needs_video]
    captions = sum(len(clip.captions) for clip in clips)
    if options := recipe.stand_ins:
        embedded = sum(min(len(clip.captions), options.vectors[0]) for clip in clips)
        gflop += (embedded + other_clips * options.vectors[1]) * _GFLOP_PER_SENTENCE
        captions = len(clips) * options.per_epoch * training.captions_per_video
    elif recipe.mixture and (other_clips or len(clips) < 0.95 * len(dataset.split("train"))):
        every = dataset.split("train")
        gflop += 3 * (len(every) + other_clips) * _GFLOP_PER_SENTENCE
        mean = sum(len(clip.captions) for clip in every) / len(every)
        captions = int((len(every) + other_clips) * mean * recipe.mixture.epoch_share)
    captions *= training.epochs + 3 * training.self_critical_epochs
    per_word = 6 * sizes.layers * sizes.units**2 + 2000 * sizes.units
    per_video = frames * 16 * sizes.units**2 * (MODELS[sizes.model] in ("boundary", "baselines"))
    gflop += 6e-9 * captions * (16 * per_word + per_video / training.captions_per_video)

    overhead = captions / training.batch * _SECONDS_PER_STEP + videos * _SECONDS_PER_CLIP
    return (gflop / (0.6 * _gflops()) + overhead + _SECONDS_TO_SCORE_AND_EXPORT) / 60


def _gflops() -> float:
    square, fastest = np.ones((1000, 1000), np.float32), 1.0
    for _ in range(3):
        start = time.perf_counter()
        np.matmul(square, square)
        fastest = min(fastest, time.perf_counter() - start)
    return 2 / fastest
