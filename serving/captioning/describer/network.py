"""The describer's layers as three functions: frames to tokens, the transformer, and the head."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.parallel import usable_cores
from preprocessing.runtime import lite
from preprocessing.runtime.gpu import Runtime
from preprocessing.video.sampling import pixels
from serving.captioning.describer.checkpoint import Checkpoint

_LAYERS_IN_A_PART = 8  # Converting takes several times a part's size in memory.
_REVISION = 3  # Raise it when the network's code changes, so that it is converted again.
_MOST_THREADS = 8
KVCache = list[Any]
"""The keys and values of the tokens so far: [tokens, width] for each part, on the device."""
Built = tuple[Any, list[lite.Input]]


class Network:
    """A describer's network, ready to call. In 8 bits it is converted, and otherwise on Keras.

    Args:
        pixels: The side of the frames that it is given, if less than the checkpoint's.
    """

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime, pixels: int | None = None) -> None:
        checkpoint.check_memory(runtime.in_8_bits)
        self.checkpoint, self.pixels = checkpoint, pixels or checkpoint.sizes.pixels
        checkpoint.tensors("lm_head")  # Downloads and checks the file before any conversion.
        depth = checkpoint.sizes.depth
        starts = range(0, depth, _LAYERS_IN_A_PART)
        self._spans = [range(n, min(n + _LAYERS_IN_A_PART, depth)) for n in starts]
        builders = [
            functools.partial(_vision_encoder, checkpoint, self.pixels),
            *(functools.partial(_layers, checkpoint, span) for span in self._spans),
            functools.partial(_head, checkpoint),
        ]
        load = _converted if runtime.in_8_bits else _on_keras
        parts, self._concatenate = load(self, builders)
        self._vision_encoder, *self._layers, self._head = parts

    def embed_frames(self, jpegs: Sequence[bytes]) -> list[np.ndarray]:
        """Returns each frame's image tokens, [64, width]."""
        return [np.asarray(self._vision_encoder(pixels([jpeg]))) for jpeg in jpegs]

    def empty_cache(self) -> KVCache:
        """It has one row, which every mask hides: a reshape cannot size an empty array."""
        width = self.checkpoint.sizes.kv_width
        return [np.zeros((1, len(span) * width), np.float32) for span in self._spans]

    def forward(
        self, x: Any, positions: np.ndarray, attention_mask: np.ndarray, kv_cache: KVCache
    ) -> tuple[Any, KVCache]:
        """As `LlamaLayers`, through all. Returns (hidden states, the cache with `x` in it)."""
        positions, attention_mask = positions.astype(np.int32), attention_mask.astype(np.int32)
        longer = []
        for layers, earlier in zip(self._layers, kv_cache, strict=True):
            x, added = layers(x, positions, attention_mask, earlier)
            longer.append(self._concatenate([earlier, added]))
        return x, longer

    def logits(self, states: Any) -> np.ndarray:
        return np.asarray(self._head(states))


def _converted(network: Network, builders: Sequence[lite.Make]) -> tuple[list[Any], Any]:
    """Returns (each part as a function, the function that concatenates their arrays)."""
    checkpoint = network.checkpoint
    key = [checkpoint.digest(), repr(checkpoint.sizes), _REVISION]
    names = [f"part {n + 1} of {len(builders)} of the describer" for n in range(len(builders))]
    names[0] += f", for {network.pixels} pixels"
    if not all(lite.is_converted(name, key) for name in names):
        checkpoint.check_memory(in_8_bits=True, to_convert=True)
    threads = min(usable_cores(), _MOST_THREADS)
    convert = functools.partial(lite.converted, is_transformer=True, threads=threads)
    parts = [convert(name, key, make) for name, make in zip(names, builders, strict=True)]
    return parts, np.concatenate


def _on_keras(_: Network, builders: Sequence[lite.Make]) -> tuple[list[Any], Any]:
    from keras import ops

    from preprocessing.runtime.graphs import on_device

    layers = [make()[0] for make in builders]
    return [on_device(layer, layer) for layer in layers], ops.concatenate


def _vision_encoder(checkpoint: Checkpoint, size: int) -> Built:
    from serving.captioning.describer.layers import VisionEncoder

    return VisionEncoder(checkpoint, size), [((1, size, size, 3), "float32")]


def _layers(checkpoint: Checkpoint, span: range) -> Built:
    from serving.captioning.describer.layers import LlamaLayers

    sizes = checkpoint.sizes
    return LlamaLayers(checkpoint, span), [
        ((None, sizes.width), "float32"),
        ((None,), "int32"),
        ((None, None), "int32"),
        ((None, len(span) * sizes.kv_width), "float32"),
    ]


def _head(checkpoint: Checkpoint) -> Built:
    from serving.captioning.describer.layers import LanguageModelHead

    return LanguageModelHead(checkpoint), [((None, checkpoint.sizes.width), "float32")]
