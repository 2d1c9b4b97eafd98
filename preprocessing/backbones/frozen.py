"""The parts of pretrained transformers.

Their weights are given, so that none is drawn at random only to be replaced.
"""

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


class Projection(Frozen):
    """A linear layer without a bias. Several `names` share one product, side by side."""

    def __init__(self, tensors: Tensors, *names: str) -> None:
        parts = [tensors.within(name) for name in names] or [tensors]
        super().__init__(weight=np.concatenate([part["weight"] for part in parts]))

    def call(self, x: Any) -> Any:
        return ops.einsum("ni,oi->no", x, self.given["weight"])


class RmsNorm(Frozen):
    def __init__(self, tensors: Tensors, name: str, epsilon: float, **more: np.ndarray) -> None:
        super().__init__(weight=tensors[f"{name}.weight"], **more)
        self.epsilon = epsilon

    def call(self, x: Any) -> Any:
        scale = ops.rsqrt(ops.mean(x * x, -1, keepdims=True) + self.epsilon)
        # Were the gain last, conversion would fold it into the next weights and spoil 8 bits.
        return x * self.given["weight"] * scale


class Norm(RmsNorm):
    """Layer normalisation."""

    def __init__(self, tensors: Tensors, name: str, epsilon: float) -> None:
        super().__init__(tensors, name, epsilon, bias=tensors[f"{name}.bias"])

    def call(self, x: Any) -> Any:
        return super().call(x - ops.mean(x, -1, keepdims=True)) + self.given["bias"]


def in_heads(x: Any, heads: int) -> Any:
    """[tokens, width] to [heads, tokens, width / heads]."""
    return ops.transpose(ops.reshape(x, (-1, heads, x.shape[-1] // heads)), (1, 0, 2))


def attend(query: Any, key: Any, value: Any, bias: Any = None) -> Any:
    """Attention within one text, from arrays `in_heads` to [queries, width]. Nothing is scaled."""
    logits = ops.matmul(query, ops.transpose(key, (0, 2, 1)))
    mixed = ops.matmul(ops.softmax(logits if bias is None else logits + bias), value)
    return ops.reshape(ops.transpose(mixed, (1, 0, 2)), (-1, value.shape[0] * value.shape[2]))
