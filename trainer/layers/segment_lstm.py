"""The boundary paper's second LSTM, which reads one summary for each segment."""

from typing import Any

import keras
from keras import ops

from trainer.layers.boundary_cell import lstm_update
from trainer.layers.configured import Configured


class SegmentCell(Configured):
    """An LSTM step that takes effect only where a segment ends.

    Input: [batch, 4 * units + 1]: the gates' input terms, and 1 if a segment ends here.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.state_size, self.output_size = [units, units], units
        self.recurrent = self.add_weight((units, 4 * units), "orthogonal", name="recurrent")
        self.built = True

    def call(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        h, c = states
        gates, s = inputs[:, :-1], inputs[:, -1:]
        new_h, new_c = lstm_update(gates + ops.matmul(h, self.recurrent), c)
        # A blend, not a gather, so that the gradient reaches the boundary detector.
        h, c = s * new_h + (1 - s) * h, s * new_c + (1 - s) * c
        return h, [h, c]


class SegmentLstm(Configured):
    """Summaries [batch, time, width] and `ends` [batch, time] to the video vector [batch, units].

    >>> import numpy as np
    >>> SegmentLstm(8)(np.ones((2, 5, 3)), np.ones((2, 5))).shape == (2, 8)
    True
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.gates = keras.layers.Dense(4 * units, kernel_initializer="glorot_normal")
        self.loop = keras.layers.RNN(SegmentCell(units))

    def call(self, summaries: Any, ends: Any) -> Any:
        return self.loop(ops.concatenate([self.gates(summaries), ends[..., None]], -1))
