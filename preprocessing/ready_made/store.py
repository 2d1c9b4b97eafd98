"""What every store of features offers, and what they share."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from preprocessing.filenames import clip_id


class Store(Protocol):
    """One stream's features by clip. A pickle holds no index: each process builds its own, once."""

    width: int
    labels: tuple[str, ...]

    def __contains__(self, clip_id: str) -> bool:
        """Whether `read` has an answer, which it may have for a clip that `ids` lacks."""

    def ids(self) -> list[str]:
        """The clips that the files name, sorted."""

    def read(self, clip_id: str, frames: int | None = None) -> np.ndarray:
        """Float32 [steps, width], or a VideoError. `frames` is how many the clip's video has."""

    def digest(self, clip_id: str) -> str:
        """Changes when the clip's content does. A damaged clip has one too: `read` reports it."""


def as_id(name: str) -> str:
    """The id that a dataset gives to the video of this name."""
    return unicodedata.normalize("NFC", clip_id(name))


def walk(folder: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Each folder with its folders and files, less the hidden ones that archives bring along."""
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX")))
        yield Path(parent), children, sorted(name for name in names if not name.startswith("."))
