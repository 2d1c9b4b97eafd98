"""What every store of features offers."""

from typing import Protocol

import numpy as np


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
