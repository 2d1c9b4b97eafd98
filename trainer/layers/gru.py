"""The GRU of both papers, which applies the reset gate before the recurrent product."""

from typing import Any

import keras
from keras import ops

from trainer.layers.configured import Configured
from trainer.layers.loop import Loop, Products, Tensors
from trainer.layers.tuning import Packing, on_distinct_steps, taken


class GruCell(Configured):
    """Terms: the input terms of z and r, and of the candidate. State: h, and r * h(t-1).

    Equation numbers are the boundary paper's; GRU-EVE's section 3.2 has the same ones.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.gates = self.add_weight((units, 2 * units), "orthogonal", name="gates")
        self.candidate = self.add_weight((units, units), "orthogonal", name="candidate")
        self.built = True

    def matrices(self) -> Tensors:
        return self.gates, self.candidate

    def step(self, terms: Tensors, state: Tensors, times: Products, training: bool) -> Tensors:
        h = state[0]
        z, r = ops.split(ops.sigmoid(terms[0] + times[0](h)), 2, -1)  # Eqs. 15-16
        remembered = r * h
        candidate = ops.tanh(terms[1] + times[1](remembered))  # Eq. 17
        return h + z * (candidate - h), remembered  # Eq. 18

    def operands(self, before: Tensors, after: Tensors) -> Tensors:
        return before[0], after[1]


class Gru(Configured):
    """One GRU layer, run over a sentence.

    Args:
        units: The size of the state.

    Call arguments:
        x: [batch, time, width].
        state: The first state, [batch, units].
        constant: [batch, 3 * units], added to the input terms of each step.
        words: [batch, time]. Steps with equal `words` have one `x`, which is multiplied once.
        parents: [batch], in decoding. Rows with equal `parents` have one state, likewise.
        packing: The only steps to run. The states at its padding are zeros.

    Returns:
        The state after each step, [batch, time, units].

    >>> import numpy as np
    >>> tuple(Gru(8)(np.ones((2, 5, 3)), np.zeros((2, 8))).shape)
    (2, 5, 8)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.units = units
        self.inputs = keras.layers.Dense(3 * units, kernel_initializer="glorot_normal")
        self.loop = Loop(GruCell(units))

    def call(
        self,
        x: Any,
        state: Any,
        constant: Any = None,
        training: bool = False,
        words: Any = None,
        parents: Any = None,
        packing: Packing | None = None,
    ) -> Any:
        if packing is None:
            terms = self._terms(x, words, constant)
            return self.loop(terms, (state, state), training=training, parents=parents)[0]
        words = None if words is None else packing.pack(words[..., None])
        constant = None if constant is None else taken(constant, packing.sequences)
        terms = self._terms(packing.pack(x)[:, None], words, constant)
        terms = tuple(ops.squeeze(term, 1) for term in terms)
        return packing.unpack(self.loop.packed(packing, terms, (state, state), training)[0])

    def _terms(self, x: Any, words: Any, constant: Any) -> Tensors:
        terms = on_distinct_steps(words, self.inputs, x)
        terms = terms if constant is None else terms + constant[:, None]
        return tuple(ops.split(terms, [2 * self.units], -1))
