"""Standardisation with the training split's statistics."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from trainer.layers.configured import Configured


class Standardise(Configured):
    """Gives each value of the last axis zero mean and about unit variance, once it is adapted.

    Args:
        width: The size of that axis. Inputs and outputs are both [..., width].
        parts: The widths of runs of values that are on scales of their own.

    >>> layer = Standardise(1)
    >>> layer.adapt([np.array([[4.0], [6.0]])])
    >>> np.asarray(layer(np.array([[5.0]]))).tolist()
    [[0.0]]
    """

    def __init__(self, width: int, parts: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__({"width": width, "parts": tuple(parts)}, **kwargs)
        self.parts = tuple(parts) or (width,)
        self.mean = self.add_weight((width,), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((width,), "ones", trainable=False, name="scale")
        self.built = True

    def adapt(self, batches: Iterable[np.ndarray]) -> None:
        """Measures the statistics of `batches`, each [rows, width]."""
        rows, sums = 0, np.zeros((2, *self.mean.shape))
        for batch in batches:
            rows += len(batch)
            sums += [batch.sum(0, np.float64), np.square(batch, dtype=np.float64).sum(0)]
        mean, variance = sums[0] / rows, np.maximum(sums[1] / rows - (sums[0] / rows) ** 2, 0)
        self.mean.assign(mean)
        # The floor keeps a value that training barely saw vary from swamping the rest later.
        parts = np.split(variance, np.cumsum(self.parts)[:-1])
        floored = np.concatenate([part + (0.1 * part.mean() or 1) for part in parts])
        self.scale.assign(1 / np.sqrt(floored))

    def call(self, x: Any) -> Any:
        return (x - self.mean) * self.scale
