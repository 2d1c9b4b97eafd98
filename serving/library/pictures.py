"""Search by picture: SigLIP's vectors of frames and queries, and how well the two fit."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.backbones import BACKBONES
from preprocessing.backbones.picture_text import picture_text
from preprocessing.vectors import unit
from preprocessing.video import Video, open_video
from preprocessing.video.sampling import Sampling
from serving.library.negation import Reading

BACKBONE = "siglip2"
WIDTH = BACKBONES[BACKBONE].width
BANK = Path(__file__).with_name("query_bank.npy")
NONSENSE = Path(__file__).with_name("nonsense.npy")
CENTRE = Path(__file__).with_name("picture_centre.npy")
SPREAD = Path(__file__).with_name("picture_spread.npy")
_SAMPLING = Sampling(BACKBONES[BACKBONE].size, 8)
_ALIKE = 0.8  # The cosine from which two pictures are taken to show the same thing.
# The score from which a scene fits is a line in the logarithm of their number, within limits.
_FITTING_SLOPE, _FITTING_INTERCEPT = 0.0135, -0.045
_LOWEST_FITTING, _HIGHEST_FITTING = 0.025, 0.062
_NEAREST_NONSENSE = 4  # So many of those texts say how near a picture is to any nonsense.
_NONE_OF_IT = -0.05  # The score from which frames lack what a text only rules out.


def weights_identity() -> str:
    """Returns a name that is equal only where vectors can be compared."""
    weights, revision = picture_text(BACKBONE).identity(), BACKBONES[BACKBONE].revision
    return f"revision {revision} of {weights}" if revision else weights


def check_weights(stored_identity: str, file: Path) -> None:
    if stored_identity != (identity := weights_identity()):
        raise CutlineError(
            f"{file}: made with other weights ({stored_identity[:20]}, not {identity[:20]}), "
            "whose vectors cannot be compared; cutline index FOLDER --repair watches the videos "
            "again, and keeps what people typed"
        )


def fetch_for_searching() -> None:
    """Gets the tokenizer while indexing, so that the first search needs no network."""
    BACKBONES[BACKBONE].weights.fetch_companions()  # type: ignore[union-attr]


def text_vector(text: str) -> np.ndarray:
    vector: np.ndarray = picture_text(BACKBONE).sentences([text])[0]
    return vector


def frame_vectors(video: Video, times: Iterable[float]) -> np.ndarray:
    return unit(picture_text(BACKBONE).pictures(_SAMPLING.jpegs_at(video, times)))


def example_vector(path: Path) -> np.ndarray:
    """Returns one vector for a picture, or for a short video."""
    video = open_video(path)
    return unit(frame_vectors(video, _SAMPLING.times(video)).mean(0))


@dataclass(frozen=True)
class Weights:
    """benchmarks/retrieval_weights.py compares these on clips that no figure is reported on.

    Attributes:
        focus: How much more a frame counts in a scene's mean for fitting the text.
        hubness: How much is taken off for fitting texts of every kind.
        nearest: How many of the bank's vectors say that it does.
        exclusion: How much is taken off for fitting what the text rules out.
    """

    focus: float = 20.0
    hubness: float = 0.6
    nearest: int = 16
    exclusion: float = 1.0


class Query(Protocol):
    @property
    def vector(self) -> np.ndarray:
        """Its product with a frame's vector says how well that frame fits."""

    @property
    def rough_vector(self) -> np.ndarray:
        """Its product with a scene's mean vector stands in for `scores`."""

    @property
    def hubness(self) -> float:
        """How much of the scene's `excess_hubness` is to be taken off that product."""

    def scores(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Returns a score for each run of frames [frames, width]."""

    def distinctness(self, frames: np.ndarray) -> float:
        """Returns how much better these frames fit it than chance has pictures fit texts."""

    def least_fitting(self, scenes: int) -> float:
        """Returns the score from which one of so many scenes is taken to show what is asked for."""


@dataclass(frozen=True)
class TextQuery:
    """A text as vectors.

    Attributes:
        excluded: [things, width], what the text rules out.
    """

    vector: np.ndarray
    weights: Weights = Weights()
    excluded: np.ndarray = field(default_factory=lambda: np.zeros((0, WIDTH), np.float32))

    @classmethod
    def of(cls, reading: Reading) -> Self:
        if not reading.excluded:
            return cls(text_vector(reading.wanted))
        excluded = np.stack([text_vector(thing) for thing in reading.excluded])
        if reading.wanted:
            return cls(text_vector(reading.wanted), excluded=excluded)
        # Anything else will do, so a scene can only lose.
        nothing = np.zeros(WIDTH, np.float32)
        return cls(nothing, Weights(hubness=0), excluded)

    @property
    def rough_vector(self) -> np.ndarray:
        unwanted = (self.excluded - _typical_text()).sum(0) / max(len(self.excluded), 1)
        rough: np.ndarray = self.vector - self.weights.hubness * _typical_text()
        return rough - self.weights.exclusion / 2 * unwanted  # type: ignore[no-any-return]

    @property
    def hubness(self) -> float:
        return self.weights.hubness

    def scores(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        pooled = unit(np.stack([self._attention(frames) @ frames for frames in runs]))
        nearest = _hubness(pooled, self.weights.nearest)
        scores: np.ndarray = pooled @ self.vector - self.weights.hubness * nearest
        if len(self.excluded):
            shown = np.array([(frames @ self.excluded.T).max() for frames in runs])
            scores -= self.weights.exclusion * np.maximum(shown - self.weights.hubness * nearest, 0)
        return scores

    def distinctness(self, frames: np.ndarray) -> float:
        """Names and nonsense are near to the average picture, and all find the same ones."""
        if not self.vector.any():
            return math.inf
        pooled = unit(self._attention(frames) @ frames)
        by_chance = np.sort(_nonsense() @ pooled)[-_NEAREST_NONSENSE:].mean()
        return float((pooled - centre()) @ self.vector - by_chance / 2)

    def least_fitting(self, scenes: int) -> float:
        """The more scenes there are, the higher the best of them scores by chance.

        About 85% of absent things stay under the line. Above its cap lie too many right results.
        """
        if not self.vector.any():
            return _NONE_OF_IT
        line = _FITTING_SLOPE * math.log(scenes or 1) + _FITTING_INTERCEPT
        return min(max(line, _LOWEST_FITTING), _HIGHEST_FITTING)

    def _attention(self, frames: np.ndarray) -> np.ndarray:
        fits = frames @ self.vector
        attention: np.ndarray = np.exp(self.weights.focus * (fits - fits.max()))
        return attention


@dataclass(frozen=True)
class PictureQuery:
    vector: np.ndarray
    hubness: float = 0.0

    @property
    def rough_vector(self) -> np.ndarray:
        return self.vector

    def scores(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([(frames @ self.vector).max() for frames in runs])

    def distinctness(self, frames: np.ndarray) -> float:
        return math.inf

    def least_fitting(self, scenes: int) -> float:
        return _ALIKE


def excess_hubness(vectors: np.ndarray) -> np.ndarray:
    """Returns the part of each picture's hubness that no `rough_vector` can account for."""
    excess: np.ndarray = _hubness(vectors, Weights().nearest) - vectors @ _typical_text()
    return excess


def _hubness(vectors: np.ndarray, count: int) -> np.ndarray:
    """Some pictures lie near to every text, and would be found whatever was asked."""
    nearest: np.ndarray = np.partition(vectors @ _bank().T, -count)[:, -count:].mean(1)
    return nearest


@functools.cache
def _bank() -> np.ndarray:
    """[vectors, width]: what texts in general are like. benchmarks/query_bank.py makes it."""
    return unit(np.load(BANK).astype(np.float32))


@functools.cache
def _nonsense() -> np.ndarray:
    """[texts, width]: names and words that describe no picture, by benchmarks/query_bank.py."""
    return unit(np.load(NONSENSE).astype(np.float32))


@functools.cache
def _typical_text() -> np.ndarray:
    mean: np.ndarray = _bank().mean(0)
    return mean


@functools.cache
def centre() -> np.ndarray:
    """Returns the average picture's vector."""
    average: np.ndarray = np.load(CENTRE).astype(np.float32)
    return average


@functools.cache
def spread() -> np.ndarray:
    """Returns how far pictures lie from the centre in each dimension, and so what its bit is worth.

    The mean is 1. benchmarks/picture_spread.py measures it.
    """
    distances: np.ndarray = np.load(SPREAD).astype(np.float32)
    return distances
