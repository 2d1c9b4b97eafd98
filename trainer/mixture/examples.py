"""Clips as the mixture sees them: captions, with pictures, meanings or both."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from preprocessing.datasets import Dataset
from preprocessing.records.shards import Records, parse
from preprocessing.text.sentences import embed_sentences, representative
from preprocessing.text.vocabulary import END, UNKNOWN, Vocabulary, normalise
from preprocessing.vectors import unit

# The text tower is slow, so a clip gets one sentence vector for so many captions, up to a limit.
_CAPTIONS_FOR_A_VECTOR = 7
_MOST_VECTORS = 5
_LEAST_KNOWN = 0.8  # The share of a clip's words that must have vectors, to stand for its captions.
_LONGEST_CAPTION = 30  # Words.


@dataclass(frozen=True)
class Example:
    """One clip.

    Attributes:
        frames: The backbone's activations [frames, width], if it has pictures.
        sentences: The text tower's vectors [sentences, width] for a few of its captions.
        embedded: Those captions.
        meaning: What a clip is known by that has neither: a model's memory of it, or its words.
        rehearsed: Its captions are a model's own samples, and not what people wrote.
        memory: Its place among the model's memories, or -1.
        weight: How many captions it counts as, when clips are drawn.
        foreign: It is not of the main dataset, whose clips are recalled a little more readily.
    """

    captions: Sequence[str]
    frames: np.ndarray | None = None
    sentences: np.ndarray | None = None
    embedded: Sequence[str] = ()
    meaning: np.ndarray | None = None
    rehearsed: bool = False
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


def with_word_meanings(
    examples: Sequence[Example], vocabulary: Vocabulary, word_meanings: np.ndarray
) -> list[Example]:
    """Gives each clip that has no picture the summed meaning of its captions' words.

    `word_meanings` is a grounded model's, [words, width]. A clip with too many words outside
    `vocabulary` is returned as it is, for `with_sentences`.
    """

    def with_meaning(example: Example) -> Example:
        ids = vocabulary.encode(example.captions, _LONGEST_CAPTION)
        lengths, is_known = (ids > END).sum(1, keepdims=True), ids > UNKNOWN
        if is_known.sum() <= _LEAST_KNOWN * lengths.sum():
            return example
        shares = is_known / np.sqrt(
            np.maximum(lengths, 1), dtype=np.float32
        )  # As they were fitted.
        return replace(example, meaning=unit(shares[is_known] @ word_meanings[ids[is_known]]))

    return [with_meaning(example) if example.frames is None else example for example in examples]


def with_sentences(examples: Sequence[Example], backbone: str, every: bool) -> list[Example]:
    """Embeds the most telling captions of the clips with no picture or meaning, or of `every`."""
    wanted = [every or (e.frames is None and e.meaning is None) for e in examples]
    if not any(wanted):
        return list(examples)
    ranked = representative([[*map(normalise, e.captions)] for e in examples], _MOST_VECTORS)
    chosen = [
        captions[: vectors_for(len(example.captions))] if is_wanted else []
        for example, captions, is_wanted in zip(examples, ranked, wanted, strict=True)
    ]
    vectors = embed_sentences([sentence for captions in chosen for sentence in captions], backbone)
    parts = np.split(vectors, list(itertools.accumulate(map(len, chosen)))[:-1])
    return [
        replace(example, sentences=part, embedded=captions) if captions else example
        for example, captions, part in zip(examples, chosen, parts, strict=True)
    ]
