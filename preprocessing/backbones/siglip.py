"""SigLIP base/16 (Zhai et al. 2023) and SigLIP 2: towers that put frames and text in one space."""

from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.backbones.frozen import Linear, Norm
from preprocessing.backbones.hub import HubModel, Tensors
from preprocessing.backbones.weights import SIGLIP, SIGLIP2
from preprocessing.runtime.lite import PRECISE

WIDTH, HEADS, DEPTH, PATCH, TEXT_POSITIONS = 768, 12, 12, 16, 64
_EPSILON = 1e-6


def _attend(query: Any, key: Any, value: Any, queries: int, keys: int) -> Any:
    """Multi-head attention. Tokens stay flat, [batch * tokens, width], for plain matmuls."""

    width, each = query.shape[-1], WIDTH // HEADS

    def heads(x: Any, tokens: int) -> Any:
        return ops.transpose(ops.reshape(x, (-1, tokens, width // each, each)), (0, 2, 1, 3))

    query = heads(query, queries) * each**-0.5
    weights = ops.softmax(ops.einsum("bhqd,bhkd->bhqk", query, heads(key, keys)))
    mixed = ops.matmul(weights, heads(value, keys))
    return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, width))


class FeedForward(keras.Layer):
    """x + MLP(norm(x))."""

    def __init__(self, tensors: Tensors, norm: str) -> None:
        super().__init__()
        self.norm = Norm(tensors, norm, _EPSILON)
        self.up, self.down = (Linear.of(tensors, f"mlp.fc{n}") for n in (1, 2))
        self.built = True

    def call(self, x: Any) -> Any:
        return x + self.down(ops.gelu(self.up(self.norm(x)), approximate=True))


class Block(keras.Layer):
    """One pre-norm transformer block over sequences of `tokens`."""

    def __init__(self, tensors: Tensors, tokens: int) -> None:
        super().__init__()
        self.tokens = tokens
        self.norm = Norm(tensors, "layer_norm1", _EPSILON)
        self.query, self.key, self.value, self.out = (
            Linear.of(tensors, f"self_attn.{name}_proj") for name in ("q", "k", "v", "out")
        )
        self.feed_forward = FeedForward(tensors, "layer_norm2")
        self.built = True

    def call(self, x: Any) -> Any:
        h = self.norm(x)
        mixed = _attend(self.query(h), self.key(h), self.value(h), self.tokens, self.tokens)
        return self.feed_forward(x + self.out(mixed))


class Transformer(keras.Layer):
    """Embedded tokens [batch, tokens, 768] to their encodings [batch * tokens, 768].

    Args:
        places: Which of the learned positions the tokens have, if not all.
    """

    def __init__(
        self, tensors: Tensors, final_norm: str, depth: int = DEPTH, places: Any = slice(None)
    ) -> None:
        super().__init__()
        positions = tensors["embeddings.position_embedding.weight"][places]
        self.positions = keras.Variable(positions, trainable=False)
        self.blocks = [
            Block(tensors.within(f"encoder.layers.{n}"), len(positions)) for n in range(depth)
        ]
        self.norm = Norm(tensors, final_norm, _EPSILON)
        self.built = True

    def call(self, x: Any) -> Any:
        x = ops.reshape(x + self.positions, (-1, x.shape[-1]))
        for block in self.blocks:
            x = block(x)
        return self.norm(x)


class SiglipImage(keras.Layer):
    """The image tower: RGB in 0..255, [frames, 224, 224, 3], to vectors [frames, 768]."""

    published = SIGLIP

    def __init__(self) -> None:
        super().__init__()
        tensors = self.published.tensors("vision_model")
        head = tensors.within("head")
        self.patches = Linear.of(tensors, "embeddings.patch_embedding")
        # Rounding errors here look like texture to the rest, and the product is a small one.
        setattr(self.patches.given["weight"], PRECISE, True)
        self.transformer = Transformer(tensors, "post_layernorm")
        weights = np.split(head["attention.in_proj_weight"], 3)
        biases = np.split(head["attention.in_proj_bias"], 3)
        self.probe = keras.Variable(head["probe"][0] @ weights[0].T + biases[0], trainable=False)
        self.key, self.value = Linear(weights[1], biases[1]), Linear(weights[2], biases[2])
        self.out = Linear.of(head, "attention.out_proj")
        self.feed_forward = FeedForward(head, "layernorm")
        self.built = True

    def call(self, frames: Any) -> Any:
        side = 224 // PATCH
        x = ops.reshape(frames / 127.5 - 1, (-1, side, PATCH, side, PATCH, 3))
        x = ops.reshape(ops.transpose(x, (0, 1, 3, 5, 2, 4)), (-1, 3 * PATCH**2))
        x = self.transformer(ops.reshape(self.patches(x), (-1, side**2, WIDTH)))
        probe = ops.tile(self.probe, (ops.shape(frames)[0], 1))
        return self.feed_forward(self.out(_attend(probe, self.key(x), self.value(x), 1, side**2)))


class Siglip2Image(SiglipImage):
    published = SIGLIP2


class SentenceEncoder(keras.Layer):
    """The text tower less its table of words: [sentences, 64, 768] to vectors [sentences, 768].

    The tower uses some padding positions as working memory, so all 64 must be computed.
    """

    def __init__(self, published: HubModel) -> None:
        super().__init__()
        tensors = published.tensors("text_model")
        self.transformer = Transformer(tensors, "final_layer_norm")
        self.head = Linear.of(tensors, "head")
        self.built = True

    def call(self, x: Any) -> Any:
        return self.head(ops.reshape(self.transformer(x), (-1, TEXT_POSITIONS, WIDTH))[:, -1])


class SiglipText(SentenceEncoder):
    """SigLIP's whole text tower: token ids [sentences, 64] to vectors [sentences, 768]."""

    def __init__(self) -> None:
        super().__init__(SIGLIP)
        words = SIGLIP.tensors("text_model")["embeddings.token_embedding.weight"]
        self.words = keras.Variable(words, trainable=False)

    def call(self, ids: Any) -> Any:
        return super().call(ops.take(self.words, ids, axis=0))
