"""Clips as the mixture sees them: captions, with pictures, meanings or both."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from preprocessing.datasets import Dataset
from preprocessing.records.shards import Records, parse
from preprocessing.text.sentences import embed_sentences, representative
from preprocessing.text.vocabulary import normalise

# The text tower is slow, so a clip gets one sentence vector for so many captions, up to a limit.
_CAPTIONS_FOR_A_VECTOR = 7
_MOST_VECTORS = 5


@dataclass(frozen=True)
class Example:
    """One clip.

    Attributes:
        frames: The backbone's activations [frames, width], if it has pictures.
        sentences: The text tower's vectors [sentences, width] for a few of its captions.
        embedded: Those captions.
        meaning: What a clip is known by that has neither: a model's memory of it.
        memory: Its place among the model's memories, or -1.
        weight: How many captions it counts as, when clips are drawn.
        foreign: It is not of the main dataset, whose clips are recalled a little more readily.
    """

    captions: Sequence[str]
    frames: np.ndarray | None = None
    sentences: np.ndarray | None = None
    embedded: Sequence[str] = ()
    meaning: np.ndarray | None = None
    memory: int = -1
    weight: float = 1.0
    foreign: bool = False


def examples_of(dataset: Dataset, split: str, records: Records | None) -> list[Example]:
    """Every clip of the split, with its frames if `records` has them."""
    frames = {}
    if records and records.clips[split]:
        parsed = records.serialized(split).batch(64).map(lambda b: parse(b, records.spec, False))
        rows = (
            steps[:count].copy()
            for batch in parsed.as_numpy_iterator()
            for steps, count in zip(batch["appearance"], batch["appearance_count"], strict=True)
        )
        frames = dict(zip(records.clips[split], rows, strict=True))
    return [
        Example(clip.captions, frames.get(clip.id), weight=len(clip.captions))
        for clip in dataset.split(split)
    ]


def vectors_for(captions: int) -> int:
    """How many of a clip's captions are worth the text tower's time."""
    return min(_MOST_VECTORS, -(-captions // _CAPTIONS_FOR_A_VECTOR))


def with_sentences(examples: Sequence[Example], backbone: str, every: bool) -> list[Example]:
    """Embeds the most telling captions of the clips that have no picture, or of `every` clip."""
    ranked = representative([[*map(normalise, e.captions)] for e in examples], _MOST_VECTORS)
    chosen = [
        captions[: vectors_for(len(example.captions))] if every or example.frames is None else []
        for example, captions in zip(examples, ranked, strict=True)
    ]
    if not any(chosen):
        return list(examples)
    vectors = embed_sentences([sentence for captions in chosen for sentence in captions], backbone)
    parts = np.split(vectors, list(itertools.accumulate(map(len, chosen)))[:-1])
    return [
        replace(example, sentences=part, embedded=captions) if captions else example
        for example, captions, part in zip(examples, chosen, parts, strict=True)
    ]
