"""Ways to spend less arithmetic on a CPU. None changes a result.

They skip padding and repeated rows, and lay out large products for the cache. They apply only on
TensorFlow, since JAX and LiteRT need shapes that do not depend on the data.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from trainer.layers.sequences import steps

_shapes_are_fixed = False
_CACHE_STRIDE = 1024  # Floats. Addresses this far apart share a set of the processor's cache.
_CACHE_LINE = 16  # Floats.
_FEW_ROWS = 16  # Up to this many, a product waits on memory and not on arithmetic.


def fix_shapes() -> None:
    """For the rest of this process, which is converting a model for LiteRT."""
    global _shapes_are_fixed
    _shapes_are_fixed = True


def shapes_may_vary() -> bool:
    return bool(keras.backend.backend() == "tensorflow") and not _shapes_are_fixed


def taken(tensors: Any, rows: Any) -> Any:
    return keras.tree.map_structure(lambda x: ops.take(x, rows, 0), tensors)


def only(wanted: Any, tensors: Any) -> Any:
    """The `wanted` [rows] of each of `tensors`, and the first row, so that none is empty."""
    if not shapes_may_vary():
        return tensors
    return taken(tensors, ops.cast(ops.nonzero(_with_first(wanted))[0], "int32"))


def on_wanted(wanted: Any, function: Callable[..., Any], *tensors: Any) -> Any:
    """`function(*tensors)`, right in the `wanted` rows (None for all). The rest copy those."""
    if wanted is None or not shapes_may_vary():
        return function(*tensors)
    places, tensors = compact_rows(wanted, tensors)
    return taken(function(*tensors), places)


def compact_rows(wanted: Any, tensors: Any) -> tuple[Any, Any]:
    """Returns each row's new place, and the `wanted` rows. A dropped row points to a kept one."""
    if wanted is None or not shapes_may_vary():
        return ops.arange(ops.shape(tensors[0])[0], dtype="int32"), tensors
    return ops.cumsum(ops.cast(_with_first(wanted), "int32")) - 1, only(wanted, tensors)


def on_distinct(keys: Any, function: Callable[[Any], Any], x: Any) -> Any:
    """`function(x)`, given that rows with equal `keys` [rows], if there are any, are equal."""
    if keys is None or not shapes_may_vary():
        return function(x)
    import tensorflow as tf

    distinct, places = tf.unique(keys)
    examples = tf.math.unsorted_segment_min(tf.range(tf.size(keys)), places, tf.size(distinct))
    return tf.gather(function(tf.gather(x, examples)), places)


def on_distinct_steps(keys: Any, function: Callable[[Any], Any], x: Any) -> Any:
    """The same for `x` [batch, time, width], with a key for each step."""
    if keys is None or not shapes_may_vary():
        return function(x)
    found = on_distinct(ops.reshape(keys, (-1,)), function, ops.reshape(x, (-1, 1, x.shape[-1])))
    return ops.reshape(found, (*ops.shape(x)[:2], found.shape[-1]))


def _with_first(wanted: Any) -> Any:
    """None may be wanted: a replica's share of a batch can be all padding."""
    return wanted | (ops.arange(ops.shape(wanted)[0]) == 0)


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
            x_rows, dy, places = only(
                _is_nonzero(upstream), (x, upstream, tf.range(tf.shape(x)[0]))
            )
            dx = ops.segment_sum(times_transposed(dy, matrix), places, tf.shape(x)[0])
            return dx, tf.matmul(x_rows, dy, transpose_a=True)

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


class Packing:
    """The `count` real steps of each sequence of `like` [batch, time, ...], as rows.

    Every first step comes first, then every second, and longer sequences lead. `same_prefix`
    [batch, time] names, for each step, a sequence that is the same up to there. The step then
    shares that one's row.

    Attributes:
        sequences: [rows], whose step each row is.
        rows: [batch, time], each step's row, or -1 at padding.

    >>> import numpy as np
    >>> x, count = np.array([[[1], [0]], [[2], [3]]]), np.array([1, 2], "int32")
    >>> np.ravel(Packing(x, count).pack(x)).tolist()
    [2, 1, 3]
    >>> np.asarray(Packing(x, count, same_prefix=np.array([[0, 0], [0, 1]], "int32")).rows).tolist()
    [[0, -1], [0, 1]]
    """

    def __init__(self, like: Any, count: Any, same_prefix: Any = None) -> None:
        (batch, time), step = ops.shape(like)[:2], steps(like)
        sequence = ops.arange(batch, dtype="int32")[:, None]
        same_prefix = sequence if same_prefix is None else same_prefix
        is_real, order = step < count[:, None], ops.top_k(count, batch)[1]
        has_row = ops.transpose(taken(is_real & (same_prefix == sequence), order))
        self._widths = ops.sum(ops.cast(has_row, "int32"), 1)[: ops.max(count)]
        self._places = (order * time + ops.transpose(step))[has_row]
        self.sequences = self._places // time

        numbers = ops.cumsum(ops.ones_like(self._places)) - 1
        at_place = ops.scatter(self._places[:, None], numbers, (batch * time,))
        self.rows = ops.where(is_real, taken(at_place, same_prefix * time + step), -1)
        # Each row's step before, among the first states followed by the rows.
        earlier = ops.concatenate([sequence, batch + self.rows[:, :-1]], 1)
        self._earlier = taken(ops.reshape(earlier, (-1,)), self._places)

    def pack(self, x: Any) -> Any:
        """[batch, time, width] to [rows, width]."""
        return taken(ops.reshape(x, (-1, x.shape[-1])), self._places)

    def unpack(self, rows: Any) -> Any:
        """The reverse, with zeros for padding."""
        return taken(ops.pad(rows, [[1, 0], [0, 0]]), self.rows + 1)

    def before(self, first: Any, after: Any) -> Any:
        """The state before each row, from the `first` [batch, width] and that `after` each."""
        return taken(ops.concatenate([first, after]), self._earlier)

    def scan(self, step: Callable[[Any, Any], Any], terms: Any, first: Any) -> tuple[Any, ...]:
        """As `tf.scan`, from packed `terms` and a `first` state to packed states, all tuples."""
        import tensorflow as tf

        def by_step(like: Any) -> Any:
            shape = [None, *like.shape[1:]]
            return tf.TensorArray(like.dtype, time, infer_shape=False, element_shape=shape)

        def advance(t: Any, passed: Any, state: Any, states: Any) -> tuple[Any, ...]:
            earlier, *step_terms = (array.read(t) for array in inputs)
            after = list(
                step(tuple(tf.gather(x, earlier - passed) for x in state), tuple(step_terms))
            )
            states = [array.write(t, x) for array, x in zip(states, after, strict=True)]
            return t + 1, passed + tf.shape(state[0])[0], after, states

        time, anything = tf.size(self._widths), tf.TensorShape(None)
        inputs = [by_step(x).split(x, self._widths) for x in (self._earlier, *terms)]
        start = (0, 0, list(first), [by_step(x) for x in first])
        shapes = [tf.TensorShape([None, x.shape[1]]) for x in first]
        kept = (tf.TensorShape(()), tf.TensorShape(()), shapes, [anything] * len(first))
        *_, states = tf.while_loop(lambda t, *_: t < time, advance, start, shape_invariants=kept)
        return tuple(array.concat() for array in states)
