"""The convolutional backbones on a CPU: converted for LiteRT, and multiplying in 8-bit integers."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from preprocessing.backbones import BACKBONES, load_backbone
from preprocessing.runtime import lite
from preprocessing.video.sampling import pixels

Part = tuple[Callable[..., Any], list[lite.Input]]


def _whole(name: str) -> Part:
    size = BACKBONES[name].size
    return load_backbone(name), [((1, size, size, 3), "float32")]


def _resnet_entry(name: str) -> Part:
    resnet, inputs = _whole(name)
    return resnet.entry, inputs  # type: ignore[attr-defined]


def _resnet_rest(name: str) -> Part:
    from keras import ops

    resnet, side = load_backbone(name), BACKBONES[name].size // 4
    return lambda x: ops.mean(resnet.rest(x), (1, 2)), [((1, side, side, 256), "float32")]


# Each network's parts in order, and whether each is in 8 bits. Rounding ResNet-50's first block
# would cause over ten times the error of all the others together, so it stays in float32.
QUANTISED = {
    "resnet50": ((_resnet_entry, False), (_resnet_rest, True)),
    "inception-resnet-v2": ((_whole, True),),
}


def encode(name: str, jpegs: Iterable[bytes]) -> np.ndarray:
    """Returns the backbone's vectors [frames, width], for JPEGs of its size."""
    parts = _converted(name)

    def vector(jpeg: bytes) -> np.ndarray:
        x = pixels([jpeg])
        for part in parts:
            x = part(x)
        return np.asarray(x[0])

    with ThreadPoolExecutor(lite.workers()) as workers:
        return np.stack([*workers.map(vector, jpegs)])


@functools.cache
def _converted(name: str) -> list[Callable[[np.ndarray], np.ndarray]]:
    return [
        lite.converted(
            name,
            [BACKBONES[name].identity(), part.__name__],
            functools.partial(part, name),
            in_8_bits=in_8_bits,
            threads=lite.threads_per_worker(),
        )
        for part, in_8_bits in QUANTISED[name]
    ]
