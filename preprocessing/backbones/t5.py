"""Flan-T5 large (Chung et al. 2022), as far as the first word of its answer."""

from typing import Any

import keras
from keras import ops

from preprocessing.backbones.frozen import Projection, RmsNorm, attend, in_heads
from preprocessing.backbones.hub import HubModel, Tensors

WIDTH, HEADS, DEPTH = 1024, 16, 24
_EPSILON = 1e-6


class FeedForward(keras.Layer):
    """x + GEGLU(norm(x))."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.norm = RmsNorm(tensors, "layer_norm", _EPSILON)
        self.gate, self.up, self.down = (
            Projection(tensors, f"DenseReluDense.{name}") for name in ("wi_0", "wi_1", "wo")
        )
        self.built = True

    def call(self, x: Any) -> Any:
        h = self.norm(x)
        return x + self.down(ops.gelu(self.gate(h), approximate=True) * self.up(h))


class Attention(keras.Layer):
    """x + attention(norm(x)), to `memory` or else to itself. T5 does not scale the logits."""

    def __init__(self, tensors: Tensors, kind: str) -> None:
        super().__init__()
        self.norm = RmsNorm(tensors, "layer_norm", _EPSILON)
        self.query, self.key, self.value, self.out = (
            Projection(tensors, f"{kind}.{name}") for name in "qkvo"
        )
        self.built = True

    def call(self, x: Any, memory: Any = None, bias: Any = None) -> Any:
        h = self.norm(x)
        memory = h if memory is None else memory
        parts = self.query(h), self.key(memory), self.value(memory)
        query, key, value = (in_heads(part, HEADS) for part in parts)
        return x + self.out(attend(query, key, value, bias))


class Encoder(keras.Layer):
    """Some `layers`, for [tokens, WIDTH] and their attention's bias [HEADS, tokens, tokens]."""

    def __init__(self, published: HubModel, layers: range) -> None:
        super().__init__()
        tensors = published.tensors("encoder")
        blocks = [tensors.within(f"block.{n}.layer") for n in layers]
        self.attentions = [Attention(block.within("0"), "SelfAttention") for block in blocks]
        self.feed_forwards = [FeedForward(block.within("1")) for block in blocks]
        self.last = _final_norm(tensors, layers)
        self.built = True

    def call(self, x: Any, bias: Any) -> Any:
        for attention, feed_forward in zip(self.attentions, self.feed_forwards, strict=True):
            x = feed_forward(attention(x, bias=bias))
        return self.last(x)


class Decoder(keras.Layer):
    """Some `layers`, for the answer's first token [1, WIDTH], which reads the encoder's states."""

    def __init__(self, published: HubModel, layers: range) -> None:
        super().__init__()
        tensors = published.tensors("decoder")
        blocks = [tensors.within(f"block.{n}.layer") for n in layers]
        self.to_itself = [Attention(block.within("0"), "SelfAttention") for block in blocks]
        self.to_the_text = [Attention(block.within("1"), "EncDecAttention") for block in blocks]
        self.feed_forwards = [FeedForward(block.within("2")) for block in blocks]
        self.last = _final_norm(tensors, layers)
        self.built = True

    def call(self, x: Any, states: Any) -> Any:
        for to_itself, to_the_text, feed_forward in zip(
            self.to_itself, self.to_the_text, self.feed_forwards, strict=True
        ):
            x += to_itself.out(to_itself.value(to_itself.norm(x)))  # It is the only token.
            x = feed_forward(to_the_text(x, states))
        return self.last(x)


def _final_norm(tensors: Tensors, layers: range) -> keras.Layer:
    is_last = layers.stop == DEPTH
    return RmsNorm(tensors, "final_layer_norm", _EPSILON) if is_last else keras.layers.Identity()
