"""Random weights in the layouts of published files, which are too large to fetch for a test."""

import h5py
import numpy as np

from preprocessing.backbones.c3d import CONVOLUTIONS
from preprocessing.backbones.weights import INCEPTION_RESNET_V2


def write_legacy_h5(path, layers):
    """What Keras 2's `save_weights` wrote, from {layer: {weight: array}}."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(backend=b"tensorflow", keras_version=b"2.0.8")
        file.attrs["layer_names"] = np.array(list(layers), "S")
        for layer, weights in layers.items():
            named = {f"{layer}/{name}:0": array for name, array in weights.items()}
            group = file.create_group(layer)
            group.attrs["weight_names"] = np.array(list(named), "S")
            group.update(named)


def write_c3d(folder, width=8, labels=5, seed=0):
    """C3D with narrow convolutions. The published fc6 and fc7 have `width=4096`, and `labels=487`.

    `labels` is a count or the names. Returns the weights as PyTorch and Caffe order them.
    """
    names = [f"sport {n}" for n in range(labels)] if isinstance(labels, int) else labels
    channels = [3, 2, 3, 4, 4, 5, 5, 6, 6]
    shapes = {name: (channels[n + 1], channels[n], 3, 3, 3) for n, name in enumerate(CONVOLUTIONS)}
    shapes |= {"fc6": (width, 6 * 16), "fc7": (width, width), "fc8": (len(names), width)}
    random, state, layers = np.random.default_rng(seed), {}, {}
    for name, shape in shapes.items():
        # Pixels are some 70 from their mean; later layers keep the scale that they are given.
        scale = (2 / np.prod(shape[1:])) ** 0.5 / (70 if name == "conv1" else 1)
        kernel = random.standard_normal(shape, np.float32) * np.float32(scale)
        bias = random.uniform(0, 0.1, shape[0]).astype(np.float32)
        state |= {f"{name}.weight": kernel, f"{name}.bias": bias}
        if name == "fc6":
            kernel = np.einsum("ochw->ohwc", kernel.reshape(width, -1, 4, 4)).reshape(width, -1)
        layers[name] = {"kernel": np.einsum("oi...->...io", kernel), "bias": bias}
    write_legacy_h5(folder / "sports1M_weights_tf.h5", layers)
    mean = random.uniform(-20, 20, (16, 128, 171, 3)) + np.array([90, 98, 101])
    np.save(folder / "c3d_mean.npy", mean.astype(np.float32))
    (folder / "sports1M_classes.txt").write_text("".join(f"{name}\n" for name in names))
    return state


def write_inception(folder):
    """InceptionResNetV2 without its top, 220 MB. Returns the Keras model that was written."""
    import keras

    model = keras.applications.InceptionResNetV2(include_top=False, weights=None)
    layers = {layer.name: {w.name: w.numpy() for w in layer.weights} for layer in model.layers}
    write_legacy_h5(folder / INCEPTION_RESNET_V2.KERAS_FILE, layers)
    return model


def write_yolo(folder, output, names=("person", "dog", "ball"), size=640, task="detect"):
    """An Ultralytics export that gives `output` for a red frame, and zeros for one without red."""
    import tensorflow as tf

    model = tf.Module()
    model.output = tf.Variable(np.float32(output)[None])

    @tf.function(input_signature=[tf.TensorSpec((1, size, size, 3), name="images")])
    def serve(images):
        return model.output * images[0, 0, 0, 0]

    tf.saved_model.save(model, str(folder), signatures={"serving_default": serve})
    listed = "".join(f"  {n}: {name}\n" for n, name in enumerate(names))
    metadata = f"task: {task}\nbatch: 1\nimgsz:\n- {size}\n- {size}\nnames:\n{listed}"
    (folder / "metadata.yaml").write_text(metadata)
