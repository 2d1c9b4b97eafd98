"""Features that were extracted elsewhere, in the forms in which the field shares them."""

from pathlib import Path
from typing import Protocol

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.features.ready_made.arrays import ArrayStore
from preprocessing.features.ready_made.yolo import YoloStore

__all__ = ["STREAMS", "Store", "open_store"]
STREAMS = ("appearance", "motion", "audio", "objects")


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


def open_store(path: Path, stream: str) -> Store:
    """YOLO's label files for the stream "objects"; NumPy or HDF5 arrays for the others."""
    if stream not in STREAMS:
        raise CutlineError(f"no stream named {stream!r}; choose from {', '.join(STREAMS)}")
    if not path.exists():
        raise CutlineError(f"{path}: no such file or folder")
    path = path.absolute()  # A worker may have another working directory.
    return YoloStore(path) if stream == "objects" else ArrayStore(path, stream)
