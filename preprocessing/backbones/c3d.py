"""C3D (Tran et al. 2015), trained on Sports-1M: the motion in a window of sixteen frames."""

from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from keras import ops

from pipeline.errors import CutlineError, require
from preprocessing.backbones import NETWORKS
from preprocessing.backbones.frozen import Frozen
from preprocessing.backbones.weights import C3D

STAGES = (("conv1",), ("conv2",), ("conv3a", "conv3b"), ("conv4a", "conv4b"), ("conv5a", "conv5b"))
CONVOLUTIONS = tuple(name for stage in STAGES for name in stage)
LAYERS = (*CONVOLUTIONS, "fc6", "fc7", "fc8")
POOL5_CELLS = 4 * 4

Layers = dict[str, tuple[np.ndarray, np.ndarray]]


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


def read_layers(path: Path) -> Layers:
    """Each layer's kernel, [time, height, width, in, out] or [in, out], and its bias."""
    try:
        layers = _from_keras(path) if path.suffix == ".h5" else _from_pytorch(path)
    except CutlineError:
        raise
    except Exception as error:  # A damaged file fails in h5py and torch in many ways.
        raise CutlineError(
            f"{path}: cannot be read as C3D's weights ({type(error).__name__}); fetch it again"
        ) from error
    width = 3
    for name, (kernel, bias) in layers.items():
        width *= POOL5_CELLS if name == "fc6" else 1
        expected = (*((3, 3, 3) if name in CONVOLUTIONS else ()), width, bias.size)
        if kernel.shape != expected:
            raise CutlineError(f"{path}: {name} has shape {kernel.shape}; C3D needs {expected}")
        width = bias.size
    return layers


def read_mean(path: Path) -> np.ndarray:
    """The centre of the mean training clip, [16, 112, 112, 3], in BGR."""
    try:
        mean: np.ndarray = np.load(path, allow_pickle=False).squeeze().astype(np.float32)
    except (ValueError, EOFError, AttributeError) as error:
        raise CutlineError(f"{path}: not a whole NumPy array; fetch it again") from error
    if mean.shape == (3, 16, 128, 171):  # It is published in both orders under one name.
        mean = np.moveaxis(mean, 0, -1)
    if mean.shape != (16, 128, 171, 3):
        raise CutlineError(f"{path}: has shape {mean.shape}, not 16 colour frames of 171x128")
    return mean[:, 8:120, 29:141]


def _from_keras(path: Path) -> Layers:
    layers = {}
    with h5py.File(path, "r") as file:
        for name in LAYERS:
            # Each release of Keras names the arrays differently, but lists the kernel first.
            group = file.get("model_weights", file)[name]  # A whole model nests its weights.
            kernel, bias = (np.asarray(group[n], np.float32) for n in group.attrs["weight_names"])
            layers[name] = kernel, bias
    return layers


def _from_pytorch(path: Path) -> Layers:
    state = require("torch", "reference").load(path, map_location="cpu", weights_only=True)
    layers = {}
    for name in LAYERS:
        kernel, bias = (state[f"{name}.{part}"].float().numpy() for part in ("weight", "bias"))
        if name == "fc6":  # PyTorch flattens pool5 channel by channel, Keras cell by cell.
            kernel = kernel.reshape(len(bias), -1, POOL5_CELLS).swapaxes(1, 2)
            kernel = kernel.reshape(len(bias), -1)
        layers[name] = kernel.transpose(*range(2, kernel.ndim), 1, 0), bias
    return layers
