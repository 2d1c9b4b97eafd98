"""ModernBERT (Warner et al. 2024), at the size of Granite Embedding Small R2."""

from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.backbones.frozen import Frozen, attend, in_heads
from preprocessing.backbones.hub import HubModel, Tensors

WIDTH, HEADS, DEPTH = 384, 12, 12
_HEAD_WIDTH = WIDTH // HEADS
_EPSILON = 1e-5
_GLOBAL_EVERY = 3  # Layers. In the others, a token sees only those within _LOCAL_REACH of it.
_LOCAL_REACH = 64
_GLOBAL_BASE, _LOCAL_BASE = 80_000, 10_000  # Of the rotary embedding's wavelengths.


def _normalised(x: Any) -> Any:
    x = x - ops.mean(x, -1, keepdims=True)
    return x * ops.rsqrt(ops.mean(x * x, -1, keepdims=True) + _EPSILON)


def _rotation(positions: Any, base: int) -> tuple[Any, Any]:
    """Returns cosines and sines, [tokens, 32]. The first half of the sines is negated."""
    frequencies = base ** -np.linspace(0, 1, _HEAD_WIDTH // 2, endpoint=False, dtype=np.float32)
    angles = positions * np.concatenate([-frequencies, frequencies])
    return ops.cos(angles), ops.sin(angles)


def _rotated(x: Any, cosines: Any, sines: Any) -> Any:
    return x * cosines + ops.concatenate(ops.split(x, 2, -1)[::-1], -1) * sines


class Block(Frozen):
    """Pre-norm attention and a gated feed-forward network. Nothing has a bias."""

    def __init__(self, tensors: Tensors, is_first: bool) -> None:
        names = ["attn.Wqkv", "attn.Wo", "mlp_norm", "mlp.Wi", "mlp.Wo"]
        names += [] if is_first else ["attn_norm"]  # The embeddings have just been normalised.
        super().__init__(**{name: tensors[f"{name}.weight"] for name in names})

    def call(self, x: Any, rotation: tuple[Any, Any], bias: Any) -> Any:
        h = _normalised(x) * self.given["attn_norm"] if "attn_norm" in self.given else x
        query, key, value = ops.split(in_heads(self._linear(h, "attn.Wqkv"), 3 * HEADS), 3)
        query, key = _rotated(query, *rotation) * _HEAD_WIDTH**-0.5, _rotated(key, *rotation)
        x = x + self._linear(attend(query, key, value, bias), "attn.Wo")
        h, gate = ops.split(self._linear(_normalised(x) * self.given["mlp_norm"], "mlp.Wi"), 2, -1)
        return x + self._linear(ops.gelu(h, approximate=False) * gate, "mlp.Wo")

    def _linear(self, x: Any, name: str) -> Any:
        return ops.matmul(x, ops.transpose(self.given[name]))


class TextEncoder(keras.Layer):
    """One text's embedded tokens [tokens, 384] and their positions [tokens, 1] to a vector."""

    def __init__(self, published: HubModel) -> None:
        super().__init__()
        self.first_gain = published.tensors("embeddings")["norm.weight"].astype(np.float32)
        layers = published.tensors("layers")
        self.blocks = [Block(layers.within(str(n)), is_first=n == 0) for n in range(DEPTH)]
        self.last_gain = published.tensors("final_norm")["weight"].astype(np.float32)
        self.built = True

    def call(self, x: Any, positions: Any) -> Any:
        distances = positions - ops.transpose(positions)
        is_far = ops.cast(distances * distances > _LOCAL_REACH**2, "float32")
        everywhere = _rotation(positions, _GLOBAL_BASE), None
        nearby = _rotation(positions, _LOCAL_BASE), -1e4 * is_far
        x = _normalised(x) * self.first_gain
        for n, block in enumerate(self.blocks):
            x = block(x, *(nearby if n % _GLOBAL_EVERY else everywhere))
        return _normalised(x[0]) * self.last_gain
