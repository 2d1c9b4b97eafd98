"""CIDEr-D against fixed references: for reports, for each epoch's validation and as a reward.

It gives pycocoevalcap's numbers, a sentence at a time; a test holds it to them.
"""

import array
import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

Sentence = Sequence[Hashable]
Gram = tuple[Hashable, ...]


class Cider:
    """`references` has the tokenised captions of every clip, and gives the frequencies."""

    def __init__(self, references: Sequence[Sequence[Sentence]]) -> None:
        self._references = references
        counts = shared_grams(references, lambda clip: (g for s in clip for g in _grams(s)))
        self._unseen = math.log(len(references))
        self._idf = {gram: self._unseen - math.log(n) for gram, n in counts.items()}
        self._index = functools.lru_cache(128)(self._build_index)

    def score(self, clip: int, sentence: Sentence) -> float:
        """On the papers' scale, where a good caption scores about 100."""
        index, lengths = self._index(clip)
        totals = [0.0] * len(lengths)
        for gram, (weight, norm) in self._vector(sentence).items():
            for reference, theirs, unit in index.get(gram, ()):
                totals[reference] += min(weight, theirs) * unit / norm
        return 250 * float(np.mean(totals * np.exp(-((lengths - len(sentence)) ** 2) / 72)))

    def _vector(self, sentence: Sentence) -> dict[Gram, tuple[float, float]]:
        """Each n-gram's weight, and the norm of all the weights of its length."""
        counts = Counter(_grams(sentence))
        weights = {gram: n * self._idf.get(gram, self._unseen) for gram, n in counts.items()}
        squares = [0.0] * 5
        for gram, weight in weights.items():
            squares[len(gram)] += weight * weight
        return {g: (weight, math.sqrt(squares[len(g)]) or 1) for g, weight in weights.items()}

    def _build_index(
        self, clip: int
    ) -> tuple[dict[Gram, list[tuple[int, float, float]]], np.ndarray]:
        index: dict[Gram, list[tuple[int, float, float]]] = {}
        for number, reference in enumerate(self._references[clip]):
            for gram, (weight, norm) in self._vector(reference).items():
                index.setdefault(gram, []).append((number, weight, weight / norm))
        return index, np.array([len(reference) for reference in self._references[clip]])


def _grams(sentence: Sentence) -> list[Gram]:
    words = tuple(sentence)
    return [words[i : i + n] for n in range(1, 5) for i in range(len(words) - n + 1)]


# JOINED In how many clips each n-gram occurs, for CIDEr.
Clip = TypeVar("Clip")
AnyGram = TypeVar("AnyGram", bound=Hashable)


def shared_grams(
    clips: Collection[Clip], grams: Callable[[Clip], Iterable[AnyGram]]
) -> Counter[AnyGram]:
    """The counts of those in two clips or more. CIDEr weighs the rest as it does unseen ones.

    The rest are most, so a first pass tells them by their hashes, and they are never held together.
    """
    hashes = array.array("q", (hash(gram) for clip in clips for gram in set(grams(clip))))
    ordered = np.sort(hashes)
    repeated = set(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]).tolist())
    return Counter(gram for clip in clips for gram in set(grams(clip)) if hash(gram) in repeated)
