"""C3D (Tran et al. 2015), trained on Sports-1M: the motion in a window of sixteen frames."""

from typing import Any

import keras
from keras import ops

from pipeline.errors import CutlineError
from preprocessing.backbones import NETWORKS
from preprocessing.backbones.c3d_files import STAGES, read_layers, read_mean
from preprocessing.backbones.frozen import Frozen
from preprocessing.backbones.weights import C3D


class Convolution(Frozen):
    def call(self, x: Any) -> Any:
        return ops.conv(x, self.given["kernel"], padding="same") + self.given["bias"]


class Dense(Frozen):
    def call(self, x: Any) -> Any:
        kernel = self.given["kernel"]
        return ops.matmul(ops.reshape(x, (-1, kernel.shape[0])), kernel) + self.given["bias"]


class C3d(keras.Layer):
    """RGB in 0..255, [windows, 16, 112, 112, 3], cut from the centre of 171x128 frames.

    Gives "fc6" and "fc7", [windows, 4096] after their ReLUs, and "probabilities", [windows, 487].
    """

    def __init__(self) -> None:
        super().__init__()
        weights, mean, labels = C3D.files()
        arrays = {name: {"kernel": k, "bias": b} for name, (k, b) in read_layers(weights).items()}
        if (listed := len(C3D.labels())) != (classes := len(arrays["fc8"]["bias"])):
            raise CutlineError(f"{labels}: lists {listed} labels, but {weights.name} has {classes}")
        self.mean = keras.Variable(read_mean(mean), trainable=False)
        self.stages = [[Convolution(**arrays[name]) for name in stage] for stage in STAGES]
        self.fc6, self.fc7, self.fc8 = (Dense(**arrays[f"fc{n}"]) for n in (6, 7, 8))
        self.built = True

    def call(self, windows: Any) -> dict[str, Any]:
        x = ops.flip(windows, axis=-1) - self.mean  # It was trained on OpenCV's BGR.
        for n, stage in enumerate(self.stages):
            for convolution in stage:
                x = ops.relu(convolution(x))
            # "same" pools pool5's seventh row and column on their own, as Caffe did. Ports that
            # pad both sides shift every cell.
            pool = (2 if n else 1, 2, 2)
            x = ops.max_pool(x, pool, pool, padding="same")
        fc6 = ops.relu(self.fc6(x))
        fc7 = ops.relu(self.fc7(fc6))
        return {"fc6": fc6, "fc7": fc7, "probabilities": ops.softmax(self.fc8(fc7))}


class C3dSideBySide(C3d):
    """The three outputs in one row, so that one pass and one cache entry serve every stream."""

    def call(self, windows: Any) -> Any:
        row = ops.concatenate(list(super().call(windows).values()), -1)
        if row.shape[-1] != NETWORKS["c3d"].width:
            raise CutlineError(f"{C3D.status()}: not the sizes of the Sports-1M network")
        return row
