"""Runs a recurrent cell over time."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from trainer.layers.tuning import (
    Packing,
    on_distinct,
    shapes_may_vary,
    tap,
    times_constant,
    times_spaced,
)

Tensors = tuple[Any, ...]
Products = tuple[Callable[[Any], Any], ...]


class Loop(keras.Layer):
    """Input terms, each [batch, time, any], and a first state to the state after every step.

    A cell has three methods:

    - `matrices()`: its recurrent weights. The product with the n-th is added to the n-th term.
    - `step(terms, state, times, training)`: the next state, a tuple of [batch, any]. The n-th of
      `times` multiplies by the n-th matrix.
    - `operands(before, after)`: what each matrix was multiplied by, given the states of all steps.

    If many of its steps have no effect, and so no gradient, it may also set `often_rests`.
    """

    def __init__(self, cell: Any) -> None:
        super().__init__()
        self.cell = cell
        self.built = True

    def call(
        self, terms: Tensors, state: Tensors, training: bool = False, parents: Any = None
    ) -> Tensors:
        """In decoding, rows with equal `parents` [batch] have one state, and one first product."""
        if terms[0].shape[1] == 1:  # Decoding: a loop would cost more than its step.
            first, *others = self._plain_products()
            times = (functools.partial(on_distinct, parents, first), *others)
            after = self.cell.step(tuple(x[:, 0] for x in terms), state, times, training)
            return tuple(x[:, None] for x in after)

        terms = tuple(ops.swapaxes(x, 0, 1) for x in terms)
        if training and keras.backend.backend() == "tensorflow":
            after = self._deferring(_scan, _before, terms, state)
        else:
            times = self._plain_products()
            after = _scan(lambda old, x: self.cell.step(x, old, times, training), terms, state)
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
        if count is None or not shapes_may_vary():
            states: Tensors = self((project(inputs[0]), *inputs[1:]), state, training=training)
            return states
        packing = Packing(inputs[0], count)
        x, *others = map(packing.pack, inputs)
        states = self.packed(packing, (project(x), *others), state, training)
        return tuple(map(packing.unpack, states))

    def packed(
        self, packing: Packing, terms: Tensors, state: Tensors, training: bool = False
    ) -> Tensors:
        """From packed terms to packed states. TensorFlow only."""
        if training:
            return self._deferring(packing.scan, packing.before, terms, state)
        times = tuple(times_spaced(matrix, ops.shape(state[0])[0]) for matrix in self._matrices())
        return packing.scan(lambda old, x: self.cell.step(x, old, times, False), terms, state)

    def _deferring(
        self,
        scan: Callable[..., Tensors],
        before: Callable[..., Any],
        terms: Tensors,
        state: Tensors,
    ) -> Tensors:
        """Trains on TensorFlow, where the matrices get their gradients after the loop."""
        matrices = self._matrices()
        operands: list[Any] = []
        sparse = getattr(self.cell, "often_rests", False)
        taps = (tap(terms[n], matrix, operands, n, sparse) for n, matrix in enumerate(matrices))
        terms = (*taps, *terms[len(matrices) :])
        times = tuple(times_constant(matrix, ops.shape(state[0])[0]) for matrix in matrices)
        after = scan(lambda old, x: self.cell.step(x, old, times, True), terms, state)
        operands.extend(self.cell.operands(tuple(map(before, state, after)), after))
        return after

    def _plain_products(self) -> Products:
        return tuple(functools.partial(ops.matmul, x2=matrix) for matrix in self._matrices())

    def _matrices(self) -> Tensors:
        return tuple(ops.cast(matrix, self.compute_dtype) for matrix in self.cell.matrices())


def _before(first: Any, after: Any) -> Any:
    return ops.concatenate([first[None], after[:-1]])


def _scan(step: Callable[[Tensors, Tensors], Tensors], terms: Tensors, state: Tensors) -> Any:
    if keras.backend.backend() == "tensorflow":  # Keras's scan needs the length in advance there.
        import tensorflow as tf

        return tf.scan(step, terms, state)
    return ops.scan(lambda old, x: (step(old, x),) * 2, state, terms)[1]
