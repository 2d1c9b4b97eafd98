"""The boundary paper's other LSTMs: the one over segments, and its baselines'."""

from typing import Any

import keras
from keras import ops

from trainer.layers.boundary_cell import lstm_update
from trainer.layers.configured import Configured
from trainer.layers.loop import Loop, Products, Tensors
from trainer.layers.sequences import blank
from trainer.layers.tuning import shapes_may_vary, times_sparsely


class SegmentCell(Configured):
    """An LSTM step that takes effect only where a segment ends.

    Terms: the gates' input terms, and 1 if a segment ends here. State: h and c.
    """

    often_rests = True

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.recurrent = self.add_weight((units, 4 * units), "orthogonal", name="recurrent")
        self.built = True

    def matrices(self) -> Tensors:
        return (self.recurrent,)

    def step(self, terms: Tensors, state: Tensors, times: Products, training: bool) -> Tensors:
        (gates, s), (h, c) = terms, state
        new_h, new_c = lstm_update(gates + times[0](h), c)
        # A blend, not a gather, so that the gradient reaches the boundary detector.
        return s * new_h + (1 - s) * h, s * new_c + (1 - s) * c

    def operands(self, before: Tensors, after: Tensors) -> Tensors:
        return before[:1]


class SegmentLstm(Configured):
    """Reads the summary of each segment in turn, and gives one vector for the video.

    Args:
        units: The size of the state.

    Call arguments:
        summaries: [batch, time, width].
        ends: [batch, time], 1 at the steps to read.

    Returns:
        The last state, [batch, units].

    >>> import numpy as np
    >>> tuple(SegmentLstm(8)(np.ones((2, 5, 3)), np.ones((2, 5))).shape)
    (2, 8)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.units = units
        self.gates = keras.layers.Dense(4 * units, kernel_initializer="glorot_normal")
        self.loop = Loop(SegmentCell(units))

    def call(self, summaries: Any, ends: Any, training: bool = False) -> Any:
        if not training and shapes_may_vary():
            summaries, ends = _gathered(summaries, ends)
        first = (blank(summaries, self.units),) * 2
        terms = (self._input_terms(summaries, training), ends[..., None])
        return self.loop(terms, first, training=training)[0][:, -1]

    def _input_terms(self, x: Any, training: bool) -> Any:
        """The detector learns from every step's, but only a segment's end gets a gradient."""
        if not (training and shapes_may_vary() and self.gates.built):
            return self.gates(x)
        kernel, bias = (ops.cast(w, x.dtype) for w in (self.gates.kernel, self.gates.bias))
        terms = times_sparsely(ops.reshape(x, (-1, x.shape[-1])), kernel) + bias
        return ops.reshape(terms, (*ops.shape(x)[:2], 4 * self.units))


def _gathered(summaries: Any, ends: Any) -> tuple[Any, Any]:
    """The steps at which a segment ends, moved to the front; the rest need not be run."""
    number = ops.cumsum(ops.cast(ends > 0.5, "int32"), 1)[:, None]
    segment = 1 + ops.arange(ops.max(number), dtype="int32")[:, None]
    chosen = ops.cast((number == segment) & (ends[:, None] > 0.5), ends.dtype)
    return ops.matmul(chosen, summaries), ops.sum(chosen, -1)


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
