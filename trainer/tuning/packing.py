"""Leaves the padding out of a batch, so that no product is spent on it."""

from collections.abc import Callable
from typing import Any

from keras import ops

from trainer.layers.sequences import steps
from trainer.tuning.rows import taken


class Packing:
    """The `count` real steps of each sequence of `like` [batch, time, ...], as rows.

    Every first step comes first, then every second. Longer sequences lead, so those that reach a
    step are the first of those that reached the one before.

    >>> import numpy as np
    >>> x = np.array([[[1], [0]], [[2], [3]]])
    >>> np.ravel(Packing(x, np.array([1, 2], "int32")).pack(x)).tolist()
    [2, 1, 3]
    """

    def __init__(self, like: Any, count: Any) -> None:
        time = ops.transpose(steps(like))
        longest, self._order = ops.top_k(count, ops.shape(count)[0])
        self._reaching = ops.sum(ops.cast(time < longest, "int32"), 1)
        self._starts = ops.cumsum(self._reaching) - self._reaching
        self._places = (self._order * ops.shape(like)[1] + time)[time < longest]
        self._shape = ops.shape(like)[:2]

    def pack(self, x: Any) -> Any:
        """[batch, time, width] to [rows, width]."""
        return ops.take(ops.reshape(x, (-1, x.shape[-1])), self._places, axis=0)

    def unpack(self, rows: Any) -> Any:
        """The reverse, with zeros for padding."""
        (batch, time), width = self._shape, rows.shape[-1]
        flat = ops.scatter(self._places[:, None], rows, (batch * time, width))
        return ops.reshape(flat, (batch, time, width))

    def scan(self, step: Callable[[Any, Any], Any], terms: Any, first: Any) -> tuple[Any, ...]:
        """As `tf.scan`, from packed `terms` and a `first` state to packed states, all tuples."""
        import tensorflow as tf

        time = ops.shape(self._starts)[0]
        shapes = [tf.TensorShape([None, x.shape[1]]) for x in first]

        def advance(t: Any, state: Any, states: Any) -> tuple[Any, ...]:
            start, rows = self._starts[t], self._reaching[t]
            own = tuple(x[start : start + rows] for x in terms)
            state = list(step(tuple(x[:rows] for x in state), own))
            return t + 1, state, [a.write(t, x) for a, x in zip(states, state, strict=True)]

        states = [
            tf.TensorArray(x.dtype, time, infer_shape=False, element_shape=shape)
            for x, shape in zip(first, shapes, strict=True)
        ]
        start = (0, taken(list(first), self._order), states)
        kept = (tf.TensorShape(()), shapes, [tf.TensorShape(None)] * len(first))
        *_, states = tf.while_loop(lambda t, *_: t < time, advance, start, shape_invariants=kept)
        return tuple(array.concat() for array in states)
