"""SigLIP's image tower on ONNX Runtime, for captioning on a CPU.

It gives each frame a thread, and works while the video is being decoded and TensorFlow imported.
What is cached or exported comes from the Keras layer, to which a test holds this.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from preprocessing.backbones.onnx_graph import EXTENSIONS, INPUT, Graph, Value
from preprocessing.backbones.weights import SIGLIP, Tensors
from preprocessing.video.sampling import pixels

_HEADS, _DEPTH, _PATCH, _SIDE = 12, 12, 16, 14
_PATCHES = (1, _SIDE**2, 3 * _PATCH**2)
_loading = threading.Lock()


def begin(jpegs: Iterable[bytes], in_8_bits: bool = False) -> Iterator[np.ndarray]:
    """Starts on each frame of 224 pixels as it comes. The iterator waits for their vectors."""
    SIGLIP.file("model.safetensors")  # A download belongs where it can be interrupted.
    # With more threads than cores, none idles at the end. Keras's import must not wait for one.
    pool = ThreadPoolExecutor(None if "keras" in sys.modules else 1)
    vectors = pool.map(functools.partial(_vector, in_8_bits), jpegs)
    pool.shutdown(wait=False)
    return vectors


def _vector(in_8_bits: bool, jpeg: bytes) -> np.ndarray:
    with _loading:
        tower = _tower(in_8_bits)
    x = (pixels([jpeg]) / 127.5 - 1).reshape(_SIDE, _PATCH, _SIDE, _PATCH, 3)
    return tower(x.transpose(0, 2, 4, 1, 3).reshape(_PATCHES)).ravel()


@functools.cache
def _tower(in_8_bits: bool) -> Callable[[np.ndarray], np.ndarray]:
    graph, tensors = Graph(in_8_bits), SIGLIP.tensors("vision_model")

    def linear(x: str, own: Tensors, name: str, spiky: bool = False) -> str:
        return graph.linear(x, own[f"{name}.weight"], own[f"{name}.bias"], spiky)

    def norm(x: str, own: Tensors, name: str) -> str:
        scale, shift = own[f"{name}.weight"], own[f"{name}.bias"]
        return graph.op("LayerNormalization", x, scale, shift, epsilon=1e-6)

    def attend(*query_key_value: Value) -> str:
        return graph.op("MultiHeadAttention", *query_key_value, num_heads=_HEADS, domain=EXTENSIONS)

    def feed_forward(x: str, own: Tensors, its_norm: str) -> str:
        h = linear(norm(x, own, its_norm), own, "mlp.fc1", spiky=True)
        h = linear(graph.op("FastGelu", h, domain=EXTENSIONS), own, "mlp.fc2", spiky=True)
        return graph.op("Add", x, h)

    first = tensors.within("embeddings")
    x = graph.op("MatMul", INPUT, first["patch_embedding.weight"].reshape(-1, _PATCHES[-1]).T)
    x = graph.op("Add", x, first["position_embedding.weight"] + first["patch_embedding.bias"])
    for block in (tensors.within(f"encoder.layers.{n}") for n in range(_DEPTH)):
        h = norm(x, block, "layer_norm1")
        h = attend(*(linear(h, block, f"self_attn.{part}_proj") for part in "qkv"))
        x = graph.op("Add", x, linear(h, block, "self_attn.out_proj"))
        x = feed_forward(x, block, "layer_norm2")

    x, head = norm(x, tensors, "post_layernorm"), tensors.within("head")
    weights, biases = (np.split(head[f"attention.in_proj_{n}"], 3) for n in ("weight", "bias"))
    probe = head["probe"] @ weights[0].T + biases[0]
    h = attend(probe, *(graph.linear(x, weights[n], biases[n]) for n in (1, 2)))
    feed_forward(linear(h, head, "attention.out_proj"), head, "layernorm")
    return graph.function(_PATCHES)
