"""An LSTM that is told where its segments begin: the boundary paper's baselines."""

from typing import Any

import keras

from trainer.layers.boundary_cell import lstm_update
from trainer.layers.configured import Configured
from trainer.layers.loop import Loop, Products, Tensors
from trainer.layers.segment_lstm import SegmentCell
from trainer.layers.sequences import blank


class ResetCell(SegmentCell):
    """Terms: the gates' input terms, and 1 to forget. State: h, c and that flag."""

    def step(self, terms: Tensors, state: Tensors, times: Products, training: bool) -> Tensors:
        (gates, s), (h, c, _) = terms, state
        return *lstm_update(gates + times[0](h * (1 - s)), c * (1 - s)), s

    def operands(self, before: Tensors, after: Tensors) -> Tensors:
        return (before[0] * (1 - after[2]),)


class Lstm(Configured):
    """An LSTM that starts afresh wherever it is told to.

    Args:
        units: The size of the state.

    Call arguments:
        x: [batch, time, width].
        boundaries: [batch, time], 1 where the state is cleared before the step is read.

    Returns:
        The state after each step, [batch, time, units].

    >>> import numpy as np
    >>> tuple(Lstm(8)(np.ones((2, 5, 3)), np.zeros((2, 5))).shape)
    (2, 5, 8)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.units = units
        self.gates = keras.layers.Dense(4 * units, kernel_initializer="glorot_normal")
        self.loop = Loop(ResetCell(units))

    def call(self, x: Any, boundaries: Any, training: bool = False) -> Any:
        first = (blank(x, self.units), blank(x, self.units), blank(x, 1))
        return self.loop((self.gates(x), boundaries[..., None]), first, training=training)[0]
