"""The GRU of both papers, which applies the reset gate before the recurrent product."""

from typing import Any

import keras
from keras import ops

from trainer.layers.configured import Configured


class GruCell(Configured):
    """One step, from the input terms of z, r and the candidate: [batch, 3 * units].

    Equation numbers are the boundary paper's; GRU-EVE's section 3.2 has the same ones.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.state_size = self.output_size = units
        self.gates = self.add_weight((units, 2 * units), "orthogonal", name="gates")
        self.candidate = self.add_weight((units, units), "orthogonal", name="candidate")
        self.built = True

    def call(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        (h,) = states
        for_gates, for_candidate = ops.split(inputs, [2 * self.state_size], -1)
        z, r = ops.split(ops.sigmoid(for_gates + ops.matmul(h, self.gates)), 2, -1)  # Eqs. 15-16
        candidate = ops.tanh(for_candidate + ops.matmul(r * h, self.candidate))  # Eq. 17
        h = h + z * (candidate - h)  # Eq. 18
        return h, [h]


class Gru(Configured):
    """`x` [batch, time, width] and a state [batch, units] to every state [batch, time, units].

    `constant` [batch, 3 * units] is added to the input terms of each step.

    >>> import numpy as np
    >>> Gru(8)(np.ones((2, 5, 3)), np.zeros((2, 8))).shape == (2, 5, 8)
    True
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.inputs = keras.layers.Dense(3 * units, kernel_initializer="glorot_normal")
        self.loop = keras.layers.RNN(GruCell(units), return_sequences=True)

    def call(self, x: Any, state: Any, constant: Any = None) -> Any:
        terms = self.inputs(x) if constant is None else self.inputs(x) + constant[:, None]
        if x.shape[1] == 1 and self.loop.built:  # Decoding: a loop would cost more than its step.
            return self.loop.cell(terms[:, 0], [state])[0][:, None]
        return self.loop(terms, initial_state=[state])
