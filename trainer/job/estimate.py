"""A rough running time, from the work to do and this processor's speed."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pipeline.errors import VideoError
from preprocessing.backbones import NETWORKS
from preprocessing.datasets import Clip, Dataset
from preprocessing.features.extraction import is_cached
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import networks, precision, samplers, streams
from preprocessing.video.sampling import Sampling
from trainer.config import Recipe
from trainer.models import MODELS, is_grounded

# What each kind of work reaches, as a multiple of the speed of one large float32 product.
_IN_8_BITS = 2.6
_IN_FLOAT32 = 0.7
_IN_TRAINING = 0.6
_IN_BFLOAT16 = 1.0

_GFLOP_PER_SENTENCE = 11  # Through SigLIP's text tower.
_TYPICAL_FRAMES = 300  # In a clip.
_CLIPS_LOOKED_UP = 20  # In the feature cache, to stand for all.
_SECONDS_PER_STEP = 0.02  # Overheads, besides the arithmetic.
_SECONDS_PER_CLIP = 0.02
_SECONDS_TO_SCORE_AND_EXPORT = 45
_SECONDS_TO_DECODE_A_MEGABYTE = 0.3


def minutes(dataset: Dataset, other_clips: int, recipe: Recipe) -> tuple[float, float]:
    """Returns the minutes for features, scoring and export, and the minutes for one epoch."""
    gflops, training = _gflops(), recipe.training
    every = dataset.split("train")
    clips = [clip for clip in every if clip.video or recipe.features.ready_made]
    captions, sentences = float(sum(len(clip.captions) for clip in clips)), 0.0
    grounded = is_grounded(recipe.architecture)
    if options := recipe.stand_ins:
        clips = [*every]
        sentences = sum(min(len(clip.captions), options.vectors[0]) for clip in clips)
        sentences += other_clips * options.vectors[1]
        captions = len(clips) * options.per_epoch * training.captions_per_video
    elif recipe.mixture and (grounded or other_clips or len(clips) < 0.95 * len(every)):
        from trainer.mixture.examples import vectors_for  # It imports TensorFlow.

        mean = sum(len(clip.captions) for clip in every) / max(1, len(every))
        embedded = len(every) + other_clips - (0 if grounded else len(clips))
        embedded = 0 if recipe.mixture.from_words else embedded
        clips, sentences = [*every], embedded * vectors_for(round(mean))
        captions = (len(every) + other_clips) * mean * recipe.mixture.epoch_share

    once = _SECONDS_TO_SCORE_AND_EXPORT + _extraction_seconds(dataset, recipe.features, gflops)
    once += sentences * _GFLOP_PER_SENTENCE / (gflops * _speed(recipe.features.backbone))
    speed = gflops * (_IN_BFLOAT16 if training.precision == "mixed_bfloat16" else _IN_TRAINING)
    each = _gflop_per_caption(recipe, clips) / speed + _SECONDS_PER_STEP / training.batch
    return once / 60, captions * each / 60


def _extraction_seconds(dataset: Dataset, spec: FeatureSpec, gflops: float) -> float:
    """A few clips stand for all, in their size and in whether their features are cached."""
    videos = [clip.video for clip in dataset.clips if clip.video]
    sampled, named = samplers(streams(spec)), networks(spec)
    some, seconds = videos[:: len(videos) // _CLIPS_LOOKED_UP or 1], 0.0
    for video in some:
        for name, network in named.items():
            with suppress(VideoError):  # Extraction meets the same error, and lists it.
                if is_cached(network, sampler := sampled[name], video):
                    continue
                steps = _steps(sampler) if isinstance(sampler, Sampling) else 0
                seconds += steps * NETWORKS[network].gflop_per_frame / (gflops * _speed(network))
                megabytes = video.stat().st_size / 1e6 if video.is_file() else 0
                seconds += megabytes * _SECONDS_TO_DECODE_A_MEGABYTE
    return len(videos) * (_SECONDS_PER_CLIP + seconds / max(1, len(some)))


def _gflop_per_caption(recipe: Recipe, clips: Sequence[Clip]) -> float:
    """Forward and back, each weight costs six operations for each word or frame that it meets."""
    sizes, training = recipe.architecture, recipe.training
    texts = [caption.split() for clip in clips for caption in clip.captions]
    counts = Counter(word for text in texts for word in text)
    vocabulary = sum(count >= training.min_count for count in counts.values())
    vocabulary = min(vocabulary, training.commonest or vocabulary)
    length = 1 + counts.total() / max(1, len(texts))
    per_word = 3 * sizes.embedding + (6 * sizes.layers - 3) * sizes.units + vocabulary
    per_frame = 16 * sizes.units * (MODELS[sizes.model] in ("boundary", "baselines"))
    frames = _steps(recipe.features.sampling) / training.captions_per_video
    return 6e-9 * sizes.units * (length * per_word + frames * per_frame)


def _steps(sampling: Sampling) -> float:
    return min(sampling.max_frames, _TYPICAL_FRAMES / (sampling.stride or 1))


def _speed(network: str) -> float:
    return _IN_8_BITS if precision(network) == "int8" else _IN_FLOAT32


def _gflops() -> float:
    square, fastest = np.ones((1000, 1000), np.float32), 1.0
    for _ in range(3):
        start = time.perf_counter()
        np.matmul(square, square)
        fastest = min(fastest, time.perf_counter() - start)
    return 2 / fastest
