"""The network as functions of NumPy arrays: on LiteRT on a CPU, and otherwise on Keras."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from preprocessing.runtime import lite
from preprocessing.video.sampling import pixels
from trainer.models.describer.checkpoint import Checkpoint

_LAYERS_IN_A_PART = 8  # Converting takes several times a part's size in memory.
_REVISION = 1  # Raise it when the network's code changes, so that it is converted again.
_MOST_THREADS = 8
Memory = list[np.ndarray]
"""The keys and values of the tokens read so far: [tokens, width] for each part of the Llama."""
Built = tuple[Any, list[lite.Input]]


class Parts:
    """A describer's network, ready to call.

    Args:
        in_8_bits: Run on LiteRT with 8-bit products, in place of float32 on Keras's backend.
    """

    def __init__(self, checkpoint: Checkpoint, in_8_bits: bool) -> None:
        self.checkpoint, self._in_8_bits = checkpoint, in_8_bits
        checkpoint.check_memory(in_8_bits)
        checkpoint.tensors("lm_head")  # Downloads and checks the file before any conversion.
        depth = checkpoint.sizes.depth
        starts = range(0, depth, _LAYERS_IN_A_PART)
        self._spans = [range(n, min(n + _LAYERS_IN_A_PART, depth)) for n in starts]
        self._frame_encoder = self._runner(1, _frame_encoder)
        self._layers = [self._runner(n, _layers, span) for n, span in enumerate(self._spans, 2)]
        self._next_token = self._runner(len(self._spans) + 2, _next_token)

    def see(self, jpegs: Sequence[bytes]) -> list[np.ndarray]:
        """For each frame, [64, width]."""
        return [self._frame_encoder(pixels([jpeg])) for jpeg in jpegs]

    def empty_memory(self) -> Memory:
        """It has one row, which no token may see: LiteRT takes no empty array."""
        width = self.checkpoint.sizes.memory_width
        return [np.zeros((1, len(span) * width), np.float32) for span in self._spans]

    def read(
        self, x: np.ndarray, positions: np.ndarray, visible: np.ndarray, memory: Memory
    ) -> tuple[np.ndarray, Memory]:
        """As `network.LlamaLayers`, through all of them. Gives the memory with `x` in it."""
        longer = []
        for layers, earlier in zip(self._layers, memory, strict=True):
            x, added = layers(x, positions.astype(np.int32), visible.astype(np.int32), earlier)
            longer.append(np.concatenate([earlier, added]))
        return x, longer

    def logits(self, states: np.ndarray) -> np.ndarray:
        logits: np.ndarray = self._next_token(states)
        return logits

    def _runner(self, number: int, build: Callable[..., Built], *more: Any) -> Callable[..., Any]:
        make = functools.partial(build, self.checkpoint, *more)
        if not self._in_8_bits:
            from preprocessing.runtime.graphs import compiled

            layer = make()[0]
            return compiled(layer, layer)
        name = f"part {number} of {len(self._spans) + 2} of the describer"
        key = [self.checkpoint.digest(), repr(self.checkpoint.sizes), _REVISION]
        return lite.converted(name, key, make, threads=min(lite.cores(), _MOST_THREADS))


def _frame_encoder(checkpoint: Checkpoint) -> Built:
    from trainer.models.describer.network import FrameEncoder

    size = checkpoint.sizes.pixels
    return FrameEncoder(checkpoint), [((1, size, size, 3), "float32")]


def _layers(checkpoint: Checkpoint, span: range) -> Built:
    from trainer.models.describer.network import LlamaLayers

    sizes = checkpoint.sizes
    return LlamaLayers(checkpoint, span), [
        ((None, sizes.width), "float32"),
        ((None,), "int32"),
        ((None, None), "int32"),
        ((None, len(span) * sizes.memory_width), "float32"),
    ]


def _next_token(checkpoint: Checkpoint) -> Built:
    from trainer.models.describer.network import NextToken

    return NextToken(checkpoint), [((None, checkpoint.sizes.width), "float32")]
