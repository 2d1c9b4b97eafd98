"""Runs a function of Keras layers as one graph, on whichever backend Keras has."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, from NumPy arrays to NumPy arrays. It sees its layers' current weights."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        function = tf.function(function, reduce_retracing=True, autograph=False)

    def call(*arrays: Any) -> Any:
        tensors = keras.tree.map_structure(keras.ops.convert_to_tensor, arrays)
        return keras.tree.map_structure(np.asarray, function(*tensors))

    return call
