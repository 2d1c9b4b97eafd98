"""Runs a function of Keras layers as one graph, on whichever backend Keras has."""

import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from preprocessing.runtime.shared_arrays import for_dlpack

_WORTH_SHARING = 1 << 20  # Bytes.


def compiled(
    function: Callable[..., Any], layer: Any = None, eager_first: bool = False
) -> Callable[..., Any]:
    """`function`, from NumPy arrays to NumPy arrays. It sees its layers' current weights.

    Args:
        layer: What holds them all. JAX compiles nothing without it.
        eager_first: Make no graph until a second call shows that it will pay. The first result may
            then differ in its last bits, so this is not for anything that is stored.
    """
    run = on_device(function, layer, eager_first)
    return lambda *arrays: keras.tree.map_structure(np.asarray, run(*arrays))


def on_device(
    function: Callable[..., Any], layer: Any = None, eager_first: bool = False
) -> Callable[..., Any]:
    """As `graphs.compiled`, but it takes tensors too, and its results stay on the device."""
    graph = function
    if keras.backend.backend() == "tensorflow":
        graph = _graph_for_any_length(function)
    elif layer is not None and keras.backend.backend() == "jax":
        graph = _jitted(function, layer)
    turns = itertools.chain([function] * eager_first, itertools.repeat(graph))
    return lambda *arrays: next(turns)(*keras.tree.map_structure(_tensor, arrays))


def _tensor(array: Any) -> Any:
    """TensorFlow copies an array twice, the second time slowly. It can share an aligned one."""
    is_large = isinstance(array, np.ndarray) and array.nbytes >= _WORTH_SHARING
    if keras.backend.backend() != "tensorflow" or not is_large:
        return keras.ops.convert_to_tensor(array)
    import tensorflow as tf

    return tf.experimental.dlpack.from_dlpack(for_dlpack(array).__dlpack__())


def _jitted(function: Callable[..., Any], layer: Any) -> Callable[..., Any]:
    import jax

    @jax.jit
    def stateless(values: list[Any], *tensors: Any) -> Any:
        with keras.StatelessScope(list(zip(layer.variables, values, strict=True))):
            return function(*tensors)

    return lambda *tensors: stateless([variable.value for variable in layer.variables], *tensors)


def _graph_for_any_length(function: Callable[..., Any]) -> Callable[..., Any]:
    """Tracing takes seconds, so the first trace already leaves batch and time open."""
    import tensorflow as tf

    graphs: dict[str, Any] = {}

    def opened(x: Any) -> Any:
        rank = len(x.shape)
        free = rank if x.dtype.is_integer else min(rank, 2 if rank == 3 else 1)
        return tf.TensorSpec([None] * free + list(x.shape[free:]), x.dtype)

    def call(*tensors: Any) -> Any:
        specs = tf.nest.map_structure(opened, tensors)
        if (key := repr(specs)) not in graphs:
            graphs[key] = tf.function(lambda *x: function(*x), specs, autograph=False)
        return graphs[key](*tensors)

    return call
