"""The one space in which an index holds its frames and meets its queries."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.backbones import BACKBONES
from preprocessing.backbones.picture_text import picture_text
from preprocessing.video import Video, open_video
from preprocessing.video.sampling import Sampling

BACKBONE = "siglip2"
WIDTH = BACKBONES[BACKBONE].width
_SAMPLING = Sampling(BACKBONES[BACKBONE].size, 8)


def identity() -> str:
    """Equal only where vectors can be compared: the same weights, run by the same code."""
    weights, revision = picture_text(BACKBONE).identity(), BACKBONES[BACKBONE].revision
    return f"revision {revision} of {weights}" if revision else weights


def expect(stored_identity: str, file: Path) -> None:
    if stored_identity != identity():
        raise CutlineError(
            f"{file}: made with other weights ({stored_identity[:20]}, not {identity()[:20]}), "
            "whose vectors cannot be compared; cutline index FOLDER --repair watches the videos "
            "again, and keeps what people typed"
        )


def of_text(text: str) -> np.ndarray:
    vector: np.ndarray = picture_text(BACKBONE).sentences([text])[0]
    return vector


def of_frames(video: Video, times: Iterable[float]) -> np.ndarray:
    return unit(picture_text(BACKBONE).pictures(_SAMPLING.jpegs_at(video, times)))


def of_example(path: Path) -> np.ndarray:
    """One vector for a picture, or for a short video."""
    video = open_video(path)
    return unit(of_frames(video, _SAMPLING.times(video)).mean(0))


def unit(vectors: np.ndarray) -> np.ndarray:
    scaled: np.ndarray = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return scaled


def fetch_for_searching() -> None:
    """Gets the tokenizer while indexing, so that the first search needs no network."""
    BACKBONES[BACKBONE].weights.fetch_companions()  # type: ignore[union-attr]
