"""Reads the published conversions of C3D's Sports-1M weights into Keras's order of axes."""

from pathlib import Path

import h5py
import numpy as np

from pipeline.errors import CutlineError, require

STAGES = (("conv1",), ("conv2",), ("conv3a", "conv3b"), ("conv4a", "conv4b"), ("conv5a", "conv5b"))
CONVOLUTIONS = tuple(name for stage in STAGES for name in stage)
LAYERS = (*CONVOLUTIONS, "fc6", "fc7", "fc8")
POOL5_CELLS = 4 * 4

Layers = dict[str, tuple[np.ndarray, np.ndarray]]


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
            group = file[name]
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
