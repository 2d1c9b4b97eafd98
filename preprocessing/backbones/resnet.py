"""ResNet-50 v1.5 (He et al. 2016) up to its average pool, from Microsoft's ImageNet checkpoint."""

from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.backbones.hub import Tensors
from preprocessing.backbones.weights import RESNET50

_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


def _pad(x: Any, margin: int) -> Any:
    """Equal padding on all sides, as in PyTorch; Keras's "same" is lopsided at stride 2."""
    return ops.pad(x, [[0, 0], [margin, margin], [margin, margin], [0, 0]]) if margin else x


class Convolution(keras.Layer):
    """A convolution with its batch normalisation folded in."""

    def __init__(self, tensors: Tensors, stride: int = 1) -> None:
        super().__init__()
        norm = tensors.within("normalization")
        scale = norm["weight"] / np.sqrt(norm["running_var"] + 1e-5)
        kernel = tensors["convolution.weight"].transpose(2, 3, 1, 0) * scale
        self.kernel = keras.Variable(kernel, trainable=False)
        self.bias = keras.Variable(norm["bias"] - norm["running_mean"] * scale, trainable=False)
        self.stride = stride
        self.built = True

    def call(self, x: Any) -> Any:
        return ops.conv(_pad(x, self.kernel.shape[0] // 2), self.kernel, self.stride) + self.bias


class Bottleneck(keras.Layer):
    def __init__(self, tensors: Tensors, stride: int, widens: bool) -> None:
        super().__init__()
        self.narrow = Convolution(tensors.within("layer.0"))
        self.middle = Convolution(tensors.within("layer.1"), stride)
        self.wide = Convolution(tensors.within("layer.2"))
        self.shortcut = Convolution(tensors.within("shortcut"), stride) if widens else None
        self.built = True

    def call(self, x: Any) -> Any:
        residual = self.wide(ops.relu(self.middle(ops.relu(self.narrow(x)))))
        return ops.relu(residual + (self.shortcut(x) if self.shortcut else x))


class ResNet50(keras.Layer):
    """RGB in 0..255, [frames, 224, 224, 3], to the pooled last stage [frames, 2048]."""

    def __init__(self, tensors: Tensors | None = None) -> None:
        super().__init__()
        tensors = tensors or RESNET50.tensors("resnet")
        self.stem = Convolution(tensors.within("embedder.embedder"), stride=2)
        self.blocks = [
            Bottleneck(
                tensors.within(f"encoder.stages.{stage}.layers.{n}"),
                stride=2 if stage and not n else 1,
                widens=not n,
            )
            for stage, depth in enumerate((3, 4, 6, 3))
            for n in range(depth)
        ]
        self.built = True

    def call(self, frames: Any) -> Any:
        return ops.mean(self.last_stage(frames), axis=(1, 2))

    def last_stage(self, frames: Any) -> Any:
        """[frames, height / 32, width / 32, 2048], for frames of any size."""
        return self.rest(self.entry(frames))

    def entry(self, frames: Any) -> Any:
        """The stem and the first block: [frames, height / 4, width / 4, 256]."""
        x = ops.relu(self.stem((frames - _MEAN) / _DEVIATION))
        return self.blocks[0](ops.max_pool(_pad(x, 1), 3, 2))

    def rest(self, x: Any) -> Any:
        for block in self.blocks[1:]:
            x = block(x)
        return x
