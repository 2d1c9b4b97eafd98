"""Measures how a backbone's pictures and sentences relate, and imagines pictures for sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from preprocessing.vectors import unit
from trainer.mixture.examples import Example

_WHITENING = 0.2  # A meaning's axes are divided by their variance to this power.
_RIDGE = 1.0  # In mean variances of the input.
# The rest is the backbone's own alignment, which holds better for unfamiliar footage.
_LEARNED_SHARE = 0.6
_UNREST = 0.35  # How far imagined frames differ, as a share of how far pictures of one meaning do.


@dataclass(frozen=True)
class Maps:
    """The weights of a Bridge layer, under the same names.

    Attributes:
        to_picture: From a meaning to the typical picture of it.
        scatter: From standard normal numbers to how real pictures differ from the typical one.
    """

    picture_centre: np.ndarray
    from_picture: np.ndarray
    sentence_centre: np.ndarray
    from_sentence: np.ndarray
    to_picture: np.ndarray
    scatter: np.ndarray
    picture_length: np.ndarray

    @classmethod
    def measured(cls, examples: Sequence[Example], units: int) -> Self:
        """From examples that all have sentences, and of which some have frames."""
        sentences = np.stack([e.sentences.mean(0) for e in examples if e.sentences is not None])
        seen = [e.frames for e in examples if e.frames is not None]
        pictures = np.stack([unit(frames).mean(0) for frames in seen])
        sentence_centre, picture_centre = sentences.mean(0), pictures.mean(0)
        variances, axes = _principal(sentences - sentence_centre, units)
        from_sentence = axes * variances**-_WHITENING

        has_frames = [e.frames is not None for e in examples]
        meanings = unit((sentences[has_frames] - sentence_centre) @ from_sentence)
        pictures -= picture_centre
        # The backbone already puts the two in one space, so each map only corrects that.
        both = _ridge(unit(pictures), meanings, from_sentence), from_sentence
        learned, plain = (one / np.linalg.norm(unit(pictures) @ one, axis=1).mean() for one in both)
        from_picture = _LEARNED_SHARE * learned + (1 - _LEARNED_SHARE) * plain
        to_picture = _ridge(meanings, pictures, np.linalg.pinv(from_sentence))
        variances, axes = _principal(pictures - meanings @ to_picture, units)
        length = np.mean([np.linalg.norm(frames[0]) for frames in seen], keepdims=True)
        found = (picture_centre, from_picture, sentence_centre, from_sentence, to_picture)
        return cls(*(x.astype(np.float32) for x in (*found, (axes * variances**0.5).T, length)))

    @classmethod
    def stored(cls, weights: dict[str, np.ndarray]) -> Self:
        """From a grounded model's weights."""
        return cls(*(weights[f"encoder.bridge.{f.name}"].astype(np.float32) for f in fields(cls)))

    def assign_to(self, bridge: Any) -> None:
        for name, value in vars(self).items():
            getattr(bridge, name).assign(value)

    def of_sentences(self, vectors: np.ndarray) -> np.ndarray:
        """The one meaning of several sentences [sentences, width]."""
        return unit((vectors.mean(0) - self.sentence_centre) @ self.from_sentence)

    def of_frames(self, frames: np.ndarray) -> np.ndarray:
        return unit((unit(frames).mean(0) - self.picture_centre) @ self.from_picture)

    def residuals(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """[*shape, width]: draws of how a picture differs from what its captions say."""
        draws = rng.standard_normal((np.prod(shape), len(self.scatter)), np.float32)
        return np.reshape(draws @ self.scatter, (*shape, -1))

    def imagined(
        self, rng: np.random.Generator, meanings: np.ndarray, frames: int, scatter: float = 1.0
    ) -> np.ndarray:
        """Activations [clips, frames, width] that videos of `meanings` might give.

        With `scatter` under 1, they stray less from the typical picture than real ones do.
        """
        typical = self.picture_centre + meanings @ self.to_picture
        looks = typical + scatter * self.residuals(rng, len(meanings))
        moving = looks[:, None] + _UNREST * self.residuals(rng, len(meanings), frames)
        imagined: np.ndarray = unit(moving) * self.picture_length
        return imagined


def _principal(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest variances of centred `rows`, and their axes as columns."""
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
    return np.maximum(variances, 1e-3 * variances[0] + 1e-12), axes


def _ridge(x: np.ndarray, y: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The least-squares map from `x` to `y`, drawn towards the best multiple of `prior`."""
    guess = x @ prior
    scale, products = np.sum(guess * y) / np.sum(guess * guess), x.T @ x
    products += _RIDGE * np.trace(products) / len(products) * np.eye(len(products))
    fitted: np.ndarray = scale * prior + np.linalg.solve(products, x.T @ (y - scale * guess))
    return fitted
