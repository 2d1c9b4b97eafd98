"""Quicker products with a large matrix, and their gradients, on TensorFlow."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from trainer.tuning.rows import only

_CACHE_STRIDE, _CACHE_LINE = 1024, 16  # In 32-bit numbers.
_FEW_ROWS = 16


def tap(term: Any, matrix: Any, operands: list[Any], n: int, sparse: bool = False) -> Any:
    """`term`, unchanged, but passing `matrix` its gradient in one product over all steps.

    Left inside the loop, that gradient is a whole new matrix to write and add at each step, which
    takes longer than the step itself. `operands` is filled in once the loop has run. With `sparse`,
    the rows whose gradient is zero are left out of the product.
    """

    def tapped(term: Any, _: Any) -> tuple[Any, Any]:
        def gradient(upstream: Any) -> tuple[Any, Any]:
            x, dy = (ops.reshape(one, (-1, one.shape[-1])) for one in (operands[n], upstream))
            if sparse:
                x, dy = only(_is_nonzero(dy), (x, dy))
            return upstream, ops.einsum("ri,ro->io", x, dy)

        return term, gradient

    return ops.custom_gradient(tapped)(term, matrix)


def times_sparsely(x: Any, matrix: Any) -> Any:
    """x [rows, any] @ matrix, where rows that get no gradient cost nothing on the way back."""
    import tensorflow as tf

    def product(x: Any, matrix: Any) -> tuple[Any, Any]:
        def gradient(upstream: Any) -> tuple[Any, Any]:
            own, dy, places = only(_is_nonzero(upstream), (x, upstream, tf.range(tf.shape(x)[0])))
            dx = ops.segment_sum(times_transposed(dy, matrix), places, tf.shape(x)[0])
            return dx, tf.matmul(own, dy, transpose_a=True)

        return tf.matmul(x, matrix), gradient

    return ops.custom_gradient(product)(x, matrix)


def _is_nonzero(rows: Any) -> Any:
    return ops.any(rows != 0, -1)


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
    """Lays out afresh a matrix whose rows would all fall into the same few sets of the CPU's cache.

    For some tens of `rows` it is widened by a cache line. With fewer, a tall one waits on memory,
    so it is cut into strips one line wide, which are read in order. Each saves up to a quarter.
    """
    height, width = matrix.shape
    if width % _CACHE_STRIDE:
        return functools.partial(ops.matmul, x2=matrix)
    import tensorflow as tf

    is_few = tf.logical_and(rows <= _FEW_ROWS, height >= _CACHE_STRIDE)
    spare = tf.where(is_few | (rows <= 4), 0, _CACHE_LINE)
    strip = tf.where(is_few & (rows > 1), _CACHE_LINE, width + spare)
    wider = tf.pad(matrix, [[0, 0], [0, spare]])
    strips = tf.transpose(tf.reshape(wider, (height, -1, strip)), (1, 0, 2))

    def times(x: Any) -> Any:
        joined = tf.reshape(
            tf.transpose(tf.matmul(x[None], strips), (1, 0, 2)), (-1, width + spare)
        )
        return tf.ensure_shape(joined[:, :width], (x.shape[0], width))

    return times
