"""Quicker products with a large matrix, and their gradients, on TensorFlow."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

_CACHE_STRIDE, _CACHE_LINE = 1024, 16  # In 32-bit numbers.


def tap(term: Any, matrix: Any, operands: list[Any], n: int) -> Any:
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


def times_constant(matrix: Any, rows: Any) -> Callable[[Any], Any]:
    """Transposes once for all steps: with few rows, a transposed operand takes twice as long."""
    matrix = ops.stop_gradient(matrix)
    forth, back = (times_spaced(one, rows) for one in (matrix, ops.transpose(matrix)))
    return ops.custom_gradient(lambda x: (forth(x), back))  # type: ignore[no-any-return]


def times_transposed(x: Any, matrix: Any) -> Any:
    """x @ matrix.T on any backend. By Keras's way, TensorFlow would transpose the gradient too."""
    if keras.backend.backend() != "tensorflow":
        return ops.einsum("ru,wu->rw", x, matrix)
    import tensorflow as tf

    return tf.matmul(x, matrix, transpose_b=True)


def times_spaced(matrix: Any, rows: Any) -> Callable[[Any], Any]:
    """Widens a matrix whose rows would all fall into the same few sets of the CPU's cache.

    Products with some tens of `rows` run a quarter faster, and with very few no faster.
    """
    if (width := matrix.shape[1]) % _CACHE_STRIDE:
        return functools.partial(ops.matmul, x2=matrix)
    import tensorflow as tf

    wider = tf.pad(matrix, [[0, 0], [0, tf.where(rows > 4, _CACHE_LINE, 0)]])
    return lambda x: tf.ensure_shape(tf.matmul(x, wider)[:, :width], (x.shape[0], width))
