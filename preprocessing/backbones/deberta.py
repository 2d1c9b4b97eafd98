"""DeBERTa V3 (He et al. 2023), at its smallest size, with a head that scores a pair of texts."""

from typing import Any

import keras
from keras import ops

from preprocessing.backbones.frozen import Linear, Norm
from preprocessing.backbones.hub import HubModel, Tensors

WIDTH, HEADS, DEPTH = 384, 6, 12
_HEAD_WIDTH = WIDTH // HEADS
_EPSILON = 1e-7


def _heads(x: Any) -> Any:
    return ops.transpose(ops.reshape(x, (-1, HEADS, _HEAD_WIDTH)), (1, 0, 2))


def _products(a: Any, b: Any) -> Any:
    return ops.matmul(a, ops.transpose(b, (0, 2, 1)))


def _by_distance(products: Any, cells: Any) -> Any:
    """Takes [heads, tokens, tokens] out of [heads, tokens, distances]."""
    by_cell = ops.transpose(ops.reshape(products, (HEADS, -1)))
    return ops.transpose(ops.take(by_cell, cells, axis=0), (2, 0, 1))


class Block(keras.Layer):
    """Disentangled attention: content to content, content to distance, and distance to content."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.query, self.key, self.value = (
            Linear.of(tensors, f"attention.self.{name}_proj") for name in ("query", "key", "value")
        )
        self.out, self.up, self.down = (
            Linear.of(tensors, f"{name}.dense")
            for name in ("attention.output", "intermediate", "output")
        )
        self.attention_norm = Norm(tensors, "attention.output.LayerNorm", _EPSILON)
        self.norm = Norm(tensors, "output.LayerNorm", _EPSILON)
        self.built = True

    def call(self, x: Any, distances: Any, cells: Any) -> Any:
        query, key = _heads(self.query(x)), _heads(self.key(x))
        to_distance = _products(query, _heads(self.key(distances)))
        from_distance = _products(key, _heads(self.query(distances)))
        logits = _products(query, key)
        logits += _by_distance(to_distance, cells[0]) + _by_distance(from_distance, cells[1])
        mixed = ops.matmul(ops.softmax(logits * (3 * _HEAD_WIDTH) ** -0.5), _heads(self.value(x)))
        mixed = ops.reshape(ops.transpose(mixed, (1, 0, 2)), (-1, WIDTH))
        x = self.attention_norm(x + self.out(mixed))
        return self.norm(x + self.down(ops.gelu(self.up(x), approximate=False)))


class PairScorer(keras.Layer):
    """Returns the logit of one pair of texts.

    Call args:
        x: [tokens, 384], their embedded tokens.
        distances: [distances, 384], the embeddings of the distances that occur between them.
        cells: Twice [tokens, tokens]. For each query and key, the place of their distance in a
            flat [tokens, distances]: in the query's row, and then in the key's.
    """

    def __init__(self, published: HubModel) -> None:
        super().__init__()
        tensors = published.tensors("deberta")
        self.word_norm = Norm(tensors, "embeddings.LayerNorm", _EPSILON)
        self.distance_norm = Norm(tensors, "encoder.LayerNorm", _EPSILON)
        self.blocks = [Block(tensors.within(f"encoder.layer.{n}")) for n in range(DEPTH)]
        self.pool = Linear.of(published.tensors("pooler"), "dense")
        head = published.tensors("classifier")
        self.head = Linear(head["weight"], head["bias"])
        self.built = True

    def call(self, x: Any, distances: Any, *cells: Any) -> Any:
        x, distances = self.word_norm(x), self.distance_norm(distances)
        for block in self.blocks:
            x = block(x, distances, cells)
        return self.head(ops.gelu(self.pool(x[:1]), approximate=False))
