"""InceptionResNetV2 (Szegedy et al. 2017) up to its average pool, trained on ImageNet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from pipeline.errors import CutlineError
from preprocessing.backbones.hub import Tensors
from preprocessing.backbones.weights import INCEPTION_RESNET_V2

# Each residual block's name in Keras and in timm.
_RESIDUAL = {
    **{f"block35_{n + 1}": f"repeat.{n}" for n in range(10)},
    **{f"block17_{n + 1}": f"repeat_1.{n}" for n in range(20)},
    **{f"block8_{n + 1}": f"repeat_2.{n}" for n in range(9)},
    "block8_10": "block8",
}


class InceptionResNetV2(keras.Layer):
    """RGB in 0..255, [frames, 299, 299, 3], to the pooled last stage [frames, 1536]."""

    def __init__(self) -> None:
        super().__init__()
        INCEPTION_RESNET_V2.digest()  # Missing weights are reported before the slow part.
        self.network = keras.applications.InceptionResNetV2(
            include_top=False, weights=None, input_shape=(299, 299, 3), pooling="avg"
        )
        if path := INCEPTION_RESNET_V2.keras_file():
            self._load_keras(path)
        else:
            self._load_timm()
        self.trainable = False
        self.built = True

    def call(self, frames: Any) -> Any:
        return self.network(frames / 127.5 - 1, training=False)

    def _load_keras(self, path: Path) -> None:
        try:
            self.network.load_weights(path)
        except (OSError, ValueError, KeyError) as error:
            raise CutlineError(
                f"{path}: not the whole weights of InceptionResNetV2 without its top; "
                "remove it, and they are downloaded"
            ) from error

    def _load_timm(self) -> None:
        checkpoint = INCEPTION_RESNET_V2.tensors("conv2d_7b").checkpoint
        named = self.network.get_layer
        convolutions = [*self._numbered("conv2d"), named("conv_7b")]
        norms = [*self._numbered("batch_normalization"), named("conv_7b_bn")]
        for name, convolution, norm in zip(_timm_names(), convolutions, norms, strict=True):
            tensors = Tensors(checkpoint, name)
            convolution.set_weights([tensors["conv.weight"].transpose(2, 3, 1, 0)])
            # Google trained no gains. timm stores ones for them.
            norm.set_weights(
                [tensors["bn.bias"], tensors["bn.running_mean"], tensors["bn.running_var"]]
            )
        for block, name in _RESIDUAL.items():
            tensors = Tensors(checkpoint, f"{name}.conv2d")
            named(f"{block}_conv").set_weights(
                [tensors["weight"].transpose(2, 3, 1, 0), tensors["bias"]]
            )

    def _numbered(self, kind: str) -> list[Any]:
        """The layers that Keras named `kind`, `kind_1` and so on, in the order of their making."""
        found = [layer for layer in self.network.layers if layer.name.startswith(kind)]
        return sorted(found, key=lambda layer: int(layer.name[len(kind) + 1 :] or 0))


def _timm_names() -> Iterator[str]:
    """timm's name for each normalised convolution, in the order in which Keras makes them."""
    yield from (f"conv2d_{stage}" for stage in ("1a", "2a", "2b", "3b", "4a"))
    yield from _branches("mixed_5b", 1, 2, 3)
    yield "mixed_5b.branch3.1"  # Its first layer is a pool.
    yield from (name for n in range(10) for name in _branches(f"repeat.{n}", 1, 2, 3))
    yield from _branches("mixed_6a", 1, 3)
    yield from (name for n in range(20) for name in _branches(f"repeat_1.{n}", 1, 3))
    yield from _branches("mixed_7a", 2, 2, 3)
    yield from (name for n in range(9) for name in _branches(f"repeat_2.{n}", 1, 3))
    yield from _branches("block8", 1, 3)
    yield "conv2d_7b"


def _branches(block: str, *depths: int) -> Iterator[str]:
    for branch, depth in enumerate(depths):
        for n in range(depth):
            yield f"{block}.branch{branch}" + (f".{n}" if depth > 1 else "")
