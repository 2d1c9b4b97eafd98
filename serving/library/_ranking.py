"""Which scenes fit a query: their mean vectors make a shortlist, and then their frames decide."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from serving.library._means import Means
from serving.library._store import Store, StoredScene
from serving.library._vectors import unit
from serving.library._words import key_words

BANK = Path(__file__).with_name("query_bank.npy")
_SHORTLIST, _CONTEXT_SECONDS, _MOST_WORDS = 150, 10.0, 32


@dataclass(frozen=True)
class Weights:
    """benchmarks/retrieval_weights.py compares these on clips that no figure is reported on.

    Attributes:
        focus: How much more a frame counts in a scene's mean for fitting the text.
        hubness: How much is taken off for fitting texts of every kind.
        nearest: How many of the bank's vectors say that it does.
        caption: What a scene gains if the model's caption has all the words of the text.
        correction: The same for a caption that someone has corrected, and so vouches for.
    """

    focus: float = 20.0
    hubness: float = 0.6
    nearest: int = 16
    caption: float = 0.02
    correction: float = 0.15


class Query(Protocol):
    @property
    def context_seconds(self) -> float:
        """How near another scene must be to count towards a scene's fit."""

    @property
    def vector(self) -> np.ndarray: ...

    def roughly(self, means: Means) -> np.ndarray:
        """A score for every scene."""

    def by_words(self, store: Store, means: Means) -> np.ndarray:
        """What every scene gains by its caption."""

    def closely(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """A score for each run of frames."""


@dataclass(frozen=True)
class TextQuery:
    text: str
    vector: np.ndarray
    weights: Weights = Weights()
    context_seconds: float = _CONTEXT_SECONDS

    def roughly(self, means: Means) -> np.ndarray:
        return means.times(self.vector - self.weights.hubness * _bank().mean(0))

    def by_words(self, store: Store, means: Means) -> np.ndarray:
        """By the share of the text's words that a caption has, the rarer ones counting more."""
        held, total = np.zeros(len(means.scenes), np.float32), 1e-9
        for word in key_words(self.text)[:_MOST_WORDS]:
            scenes = store.saying(word)
            rarity = np.log1p(len(held) / (1 + len(scenes)))
            held += rarity * means.among(scenes)
            total += rarity
        is_corrected = means.among(store.corrected())
        worth = np.where(is_corrected, self.weights.correction, self.weights.caption)
        gains: np.ndarray = worth * held / total
        return gains

    def closely(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        pooled = unit(np.stack([self._attention(frames) @ frames for frames in runs]))
        # Some pictures lie near to every text, and would be found whatever was asked.
        nearest = np.sort(pooled @ _bank().T)[:, -self.weights.nearest :]
        scores: np.ndarray = pooled @ self.vector - self.weights.hubness * nearest.mean(1)
        return scores

    def _attention(self, frames: np.ndarray) -> np.ndarray:
        fits = frames @ self.vector
        attention: np.ndarray = np.exp(self.weights.focus * (fits - fits.max()))
        return attention


@dataclass(frozen=True)
class PictureQuery:
    vector: np.ndarray
    context_seconds: float = 0.0

    def roughly(self, means: Means) -> np.ndarray:
        return means.times(self.vector)

    def by_words(self, store: Store, means: Means) -> np.ndarray:
        return np.zeros(len(means.scenes))

    def closely(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([(frames @ self.vector).max() for frames in runs])


class Found(NamedTuple):
    score: float
    number: int
    scene: StoredScene
    time: float  # Of the frame that fits best.


def best(query: Query, store: Store, means: Means, top: int) -> list[Found]:
    """The `top` scenes, best first."""
    gains = query.by_words(store, means)
    rough = np.where(means.absent, -np.inf, query.roughly(means) + gains)
    count = min(max(_SHORTLIST, top), int(np.count_nonzero(~means.absent)))
    if not count:
        return []
    rows = np.argpartition(-rough, count - 1)[:count]
    numbers, scene = means.scenes[rows].tolist(), functools.cache(store.scene)
    scores = query.closely([scene(number).vectors for number in numbers]) + gains[rows]

    # A sentence often spans several shots. The best of neighbouring scenes is scored again with
    # all their frames, and it alone, so that the same evidence does not fill the list.
    together: dict[int, np.ndarray] = {}
    counted: set[int] = set()
    for n in np.argsort(-scores) if query.context_seconds else ():
        if numbers[n] not in counted:
            near = {numbers[n], *store.neighbours(numbers[n], query.context_seconds)} - counted
            together[n] = np.concatenate([scene(number).vectors for number in near])
            counted |= near
    if leaders := list(together):
        again = query.closely(list(together.values())) + gains[rows[leaders]]
        scores[leaders] = np.maximum(scores[leaders], again)

    found = []
    for n in np.lexsort((numbers, -scores))[:top]:
        own = scene(numbers[n])
        time = own.times[np.argmax(own.vectors @ query.vector)]
        found.append(Found(float(scores[n]), numbers[n], own, float(time)))
    return found


@functools.cache
def _bank() -> np.ndarray:
    """[vectors, width]: what texts in general are like. benchmarks/query_bank.py makes it."""
    return unit(np.load(BANK).astype(np.float32))
