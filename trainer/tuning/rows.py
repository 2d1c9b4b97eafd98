"""Spares the rows of a batch that count for nothing, or that repeat another.

Only on TensorFlow: JAX and LiteRT need shapes that do not depend on data, and compute every row.
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

_shapes_are_fixed = False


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
    places, tensors = _spared(wanted, tensors)
    return taken(function(*tensors), places)


def _spared(wanted: Any, tensors: Any) -> tuple[Any, Any]:
    """Where each row, or a stand-in for it, lies among the `wanted` of `tensors`; and those."""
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
