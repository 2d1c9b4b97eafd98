"""Each scene's mean vector in memory, where one product compares a query with all of them."""

import numpy as np

from serving.library._store import Store


class Means:
    """Follows an index as it grows, and loads no scene twice.

    Attributes:
        scenes: The number of each row's scene, ascending.
        absent: Whether no file holds that scene any more.
    """

    def __init__(self) -> None:
        self.scenes, self.absent = np.zeros(0, np.int64), np.zeros(0, bool)
        self._blocks: list[np.ndarray] = []
        self._revision: int | None = None

    def follow(self, store: Store) -> None:
        if (revision := store.revision()) == self._revision:
            return
        for scenes, vectors in store.means_after(int(self.scenes.max(initial=0))):
            self.scenes = np.concatenate([self.scenes, scenes])
            self._blocks.append(vectors)
        self.absent, self._revision = ~self.among(store.present()), revision

    def among(self, scenes: np.ndarray) -> np.ndarray:
        """For each row, whether its scene is one of these."""
        return np.isin(self.scenes, scenes, kind="table")

    def times(self, vector: np.ndarray) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.float32), *(b @ vector for b in self._blocks)])
