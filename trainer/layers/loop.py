"""Runs a recurrent cell over time."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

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

    def call(self, terms: Tensors, state: Tensors, training: bool = False) -> Tensors:
        matrices = tuple(ops.cast(matrix, self.compute_dtype) for matrix in self.cell.matrices())
        times: Products = tuple(functools.partial(ops.matmul, x2=matrix) for matrix in matrices)
        if terms[0].shape[1] == 1:  # Decoding: a loop would cost more than its step.
            after = self.cell.step(tuple(x[:, 0] for x in terms), state, times, training)
            return tuple(x[:, None] for x in after)

        terms = tuple(ops.swapaxes(x, 0, 1) for x in terms)
        operands: list[Any] = []
        if deferred := training and keras.backend.backend() == "tensorflow":
            taps = (_tap(terms[n], matrix, operands, n) for n, matrix in enumerate(matrices))
            terms = (*taps, *terms[len(matrices) :])
            times = tuple(map(_times_constant, matrices))
        after = _scan(lambda old, x: self.cell.step(x, old, times, training), terms, state)
        if deferred:
            pairs = zip(state, after, strict=True)
            before = tuple(ops.concatenate([first[None], rest[:-1]]) for first, rest in pairs)
            operands.extend(self.cell.operands(before, after))
        return tuple(ops.swapaxes(x, 0, 1) for x in after)


def _tap(term: Any, matrix: Any, operands: list[Any], n: int) -> Any:
    """`term`, unchanged, but passing `matrix` its gradient in one product over all steps.

    Left inside the loop, that gradient is a whole new matrix to write and add at each step, which
    takes longer than the step itself. `operands` is filled in once the loop has run.
    """

    def tapped(term: Any, _: Any) -> tuple[Any, Any]:
        def gradient(upstream: Any) -> tuple[Any, Any]:
            x, dy = (ops.reshape(one, (-1, one.shape[-1])) for one in (operands[n], upstream))
            return upstream, ops.einsum("ri,ro->io", x, dy)

        return term, gradient

    return ops.custom_gradient(tapped)(term, matrix)


def _times_constant(matrix: Any) -> Callable[[Any], Any]:
    """Transposes once for all steps: with few rows, a transposed operand takes twice as long."""
    matrix = ops.stop_gradient(matrix)
    back = ops.transpose(matrix)

    def times(x: Any) -> tuple[Any, Any]:
        return ops.matmul(x, matrix), lambda upstream: ops.matmul(upstream, back)

    return ops.custom_gradient(times)  # type: ignore[no-any-return]


def _scan(step: Callable[[Tensors, Tensors], Tensors], terms: Tensors, state: Tensors) -> Any:
    if keras.backend.backend() == "tensorflow":  # Keras's scan needs the length in advance there.
        import tensorflow as tf

        return tf.scan(step, terms, state)
    return ops.scan(lambda old, x: (step(old, x),) * 2, state, terms)[1]
