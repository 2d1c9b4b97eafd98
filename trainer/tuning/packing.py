"""Leaves padding, and steps that repeat others, out of a batch, so that they cost nothing."""

from collections.abc import Callable
from typing import Any

from keras import ops

from trainer.layers.sequences import steps
from trainer.tuning.rows import taken


class Packing:
    """The `count` real steps of each sequence of `like` [batch, time, ...], as rows.

    Every first step comes first, then every second, and longer sequences lead. `twins`
    [batch, time] names, for each step, a sequence that is the same up to there. The step then
    shares that one's row.

    Attributes:
        sequences: [rows], whose step each row is.
        rows: [batch, time], each step's row, or -1 at padding.

    >>> import numpy as np
    >>> x, count = np.array([[[1], [0]], [[2], [3]]]), np.array([1, 2], "int32")
    >>> np.ravel(Packing(x, count).pack(x)).tolist()
    [2, 1, 3]
    >>> np.asarray(Packing(x, count, twins=np.array([[0, 0], [0, 1]], "int32")).rows).tolist()
    [[0, -1], [0, 1]]
    """

    def __init__(self, like: Any, count: Any, twins: Any = None) -> None:
        (batch, time), step = ops.shape(like)[:2], steps(like)
        own = ops.arange(batch, dtype="int32")[:, None]
        twins = own if twins is None else twins
        is_real, order = step < count[:, None], ops.top_k(count, batch)[1]
        has_row = ops.transpose(taken(is_real & (twins == own), order))
        self._widths = ops.sum(ops.cast(has_row, "int32"), 1)[: ops.max(count)]
        self._places = (order * time + ops.transpose(step))[has_row]
        self.sequences = self._places // time

        numbers = ops.cumsum(ops.ones_like(self._places)) - 1
        at_place = ops.scatter(self._places[:, None], numbers, (batch * time,))
        self.rows = ops.where(is_real, taken(at_place, twins * time + step), -1)
        # Each row's step before, among the first states followed by the rows.
        earlier = ops.concatenate([own, batch + self.rows[:, :-1]], 1)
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
            earlier, *own = (array.read(t) for array in inputs)
            after = list(step(tuple(tf.gather(x, earlier - passed) for x in state), tuple(own)))
            states = [array.write(t, x) for array, x in zip(states, after, strict=True)]
            return t + 1, passed + tf.shape(state[0])[0], after, states

        time, anything = tf.size(self._widths), tf.TensorShape(None)
        inputs = [by_step(x).split(x, self._widths) for x in (self._earlier, *terms)]
        start = (0, 0, list(first), [by_step(x) for x in first])
        shapes = [tf.TensorShape([None, x.shape[1]]) for x in first]
        kept = (tf.TensorShape(()), tf.TensorShape(()), shapes, [anything] * len(first))
        *_, states = tf.while_loop(lambda t, *_: t < time, advance, start, shape_invariants=kept)
        return tuple(array.concat() for array in states)
