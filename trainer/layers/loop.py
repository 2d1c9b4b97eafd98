"""Runs a recurrent cell over time."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from trainer.tuning.packing import Packing
from trainer.tuning.products import tap, times_constant, times_spaced
from trainer.tuning.rows import on_distinct, shapes_may_vary

Tensors = tuple[Any, ...]
Products = tuple[Callable[[Any], Any], ...]


class Loop(keras.Layer):
    """Input terms, each [batch, time, any], and a first state to the state after every step.

    A cell has three methods:

    - `matrices()`: its recurrent weights. The product with the n-th is added to the n-th term.
    - `step(terms, state, times, training)`: the next state, a tuple of [batch, any]. The n-th of
      `times` multiplies by the n-th matrix.
    - `operands(before, after)`: what each matrix was multiplied by, given the states of all steps.
    """

    def __init__(self, cell: Any) -> None:
        super().__init__()
        self.cell = cell
        self.built = True

    def call(
        self, terms: Tensors, state: Tensors, training: bool = False, parents: Any = None
    ) -> Tensors:
        """In decoding, rows with equal `parents` [batch] have one state, and one first product."""
        matrices = self._matrices()
        times: Products = tuple(functools.partial(ops.matmul, x2=matrix) for matrix in matrices)
        if terms[0].shape[1] == 1:  # Decoding: a loop would cost more than its step.
            times = (functools.partial(on_distinct, parents, times[0]), *times[1:])
            after = self.cell.step(tuple(x[:, 0] for x in terms), state, times, training)
            return tuple(x[:, None] for x in after)

        terms = tuple(ops.swapaxes(x, 0, 1) for x in terms)
        operands: list[Any] = []
        if deferred := training and keras.backend.backend() == "tensorflow":
            taps = (tap(terms[n], matrix, operands, n) for n, matrix in enumerate(matrices))
            terms = (*taps, *terms[len(matrices) :])
            times = tuple(times_constant(matrix, ops.shape(state[0])[0]) for matrix in matrices)
        after = _scan(lambda old, x: self.cell.step(x, old, times, training), terms, state)
        if deferred:
            pairs = zip(state, after, strict=True)
            before = tuple(ops.concatenate([first[None], rest[:-1]]) for first, rest in pairs)
            operands.extend(self.cell.operands(before, after))
        return tuple(ops.swapaxes(x, 0, 1) for x in after)

    def over(
        self,
        project: Callable[[Any], Any],
        inputs: Tensors,
        state: Tensors,
        training: bool,
        count: Any = None,
    ) -> Tensors:
        """Runs on `inputs`, whose first becomes a term through `project`.

        Given each sequence's `count`, it may skip the padding, whose states then mean nothing.
        """
        if count is None or training or not shapes_may_vary():
            states: Tensors = self((project(inputs[0]), *inputs[1:]), state, training=training)
            return states
        packing = Packing(inputs[0], count)
        x, *others = map(packing.pack, inputs)
        return tuple(map(packing.unpack, self.packed(packing, (project(x), *others), state)))

    def packed(self, packing: Packing, terms: Tensors, state: Tensors) -> Tensors:
        """From packed terms to packed states, outside training. TensorFlow only."""
        times = tuple(times_spaced(matrix, ops.shape(state[0])[0]) for matrix in self._matrices())
        return packing.scan(lambda old, x: self.cell.step(x, old, times, False), terms, state)

    def _matrices(self) -> Tensors:
        return tuple(ops.cast(matrix, self.compute_dtype) for matrix in self.cell.matrices())


def _scan(step: Callable[[Tensors, Tensors], Tensors], terms: Tensors, state: Tensors) -> Any:
    if keras.backend.backend() == "tensorflow":  # Keras's scan needs the length in advance there.
        import tensorflow as tf

        return tf.scan(step, terms, state)
    return ops.scan(lambda old, x: (step(old, x),) * 2, state, terms)[1]
