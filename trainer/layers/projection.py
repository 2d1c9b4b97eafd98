"""GRU-EVE's fixed projection (Aafaq et al. 2019, end of section 3.1)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from trainer.layers.configured import Configured

_COPIES = 8


class FixedProjection(Configured):
    """Multiplies by a random matrix that is never trained, then takes tanh.

    A dense matrix would hold 323 million weights at the paper's sizes. In this one each input
    reaches eight outputs with random signs, which keeps distances as well. It is stored with the
    other weights, since one seed gives different numbers on different backends.

    Args:
        units: The size of the output: [batch, width] becomes [batch, units].

    >>> tuple(FixedProjection(8)(np.ones((2, 100))).shape)
    (2, 8)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.units = units

    def build(self, shape: tuple[int, int]) -> None:
        width = shape[-1]
        fan_in = -(-_COPIES * width // self.units)
        rng = np.random.default_rng(np.random.randint(2**31))
        copies = [rng.permutation(width) for _ in range(-(-self.units * fan_in // width))]
        sources = np.concatenate(copies)[: self.units * fan_in].reshape(self.units, fan_in)
        # Standardised inputs come out with a deviation of a half, where tanh is nearly straight.
        signs = rng.choice([-0.5, 0.5], sources.shape) / np.sqrt(fan_in)
        self.sources = self._fixed("sources", sources.astype(np.int32))
        self.signs = self._fixed("signs", signs.astype(np.float32))

    def call(self, x: Any) -> Any:
        return ops.tanh(ops.sum(ops.take(x, self.sources, axis=1) * self.signs, -1))

    def _fixed(self, name: str, value: np.ndarray) -> Any:
        start = keras.initializers.Constant(value)
        return self.add_weight(value.shape, start, value.dtype.name, trainable=False, name=name)
