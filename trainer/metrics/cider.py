"""CIDEr-D against fixed references: for reports, for each epoch's validation and as a reward.

It gives pycocoevalcap's numbers, a sentence at a time; a test holds it to them.
"""

import array
import functools
import math
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

Sentence = Sequence[Hashable]
Gram = tuple[Hashable, ...]


class Cider:
    """`references` has the tokenised captions of every clip, and gives the frequencies."""

    def __init__(self, references: Sequence[Sequence[Sentence]]) -> None:
        self._references = references
        counts = _document_frequencies(references)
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


def _document_frequencies(clips: Sequence[Sequence[Sentence]]) -> Counter[Gram]:
    """Counts the clips of each n-gram that is in two or more. CIDEr weighs the rest as unseen.

    The rest are most, so a first pass tells them by their hashes, and they are never held together.
    """

    def grams(clip: Sequence[Sentence]) -> set[Gram]:
        return {gram for sentence in clip for gram in _grams(sentence)}

    hashes = array.array("q", (hash(gram) for clip in clips for gram in grams(clip)))
    ordered = np.sort(hashes)
    repeated = set(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]).tolist())
    return Counter(gram for clip in clips for gram in grams(clip) if hash(gram) in repeated)
