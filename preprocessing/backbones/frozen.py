"""Layers whose weights are given, so that none is drawn at random only to be replaced."""

from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.backbones.hub import Tensors


class Frozen(keras.Layer):
    def __init__(self, **arrays: np.ndarray) -> None:
        super().__init__(trainable=False)
        self.given = {
            name: keras.Variable(np.ascontiguousarray(array, "float32"), trainable=False, name=name)
            for name, array in arrays.items()
        }
        self.built = True


class Linear(Frozen):
    """`weight` is [outputs, inputs...], as PyTorch stores it."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        super().__init__(weight=weight.reshape(len(weight), -1), bias=bias)

    @classmethod
    def of(cls, tensors: Tensors, name: str) -> "Linear":
        return cls(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def call(self, x: Any) -> Any:
        return ops.matmul(x, ops.transpose(self.given["weight"])) + self.given["bias"]


class Norm(Frozen):
    def __init__(self, tensors: Tensors, name: str, epsilon: float) -> None:
        super().__init__(weight=tensors[f"{name}.weight"], bias=tensors[f"{name}.bias"])
        self.epsilon = epsilon

    def call(self, x: Any) -> Any:
        x = x - ops.mean(x, -1, keepdims=True)
        scale = ops.rsqrt(ops.mean(x * x, -1, keepdims=True) + self.epsilon)
        # Were the gain last, conversion would fold it into the next weights and spoil 8 bits.
        return x * self.given["weight"] * scale + self.given["bias"]
