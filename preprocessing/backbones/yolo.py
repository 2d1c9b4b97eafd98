"""A YOLO detector that the user has exported from Ultralytics as a TensorFlow SavedModel."""

from typing import Any

import keras
import tensorflow as tf

from pipeline.errors import CutlineError
from preprocessing.backbones.boxes import summarise
from preprocessing.backbones.weights import YOLO

SIZE = 640
THRESHOLD, OVERLAP, MOST_BOXES = 0.25, 0.7, 300  # What Ultralytics predicts with.


def _fractions(boxes: Any) -> Any:
    """Boxes in 0..1. They come in pixels, unless the folder was made on the way to TFLite."""
    return boxes / tf.where(tf.reduce_max(boxes) > 4, float(SIZE), 1.0)


def _suppress(candidates: Any) -> Any:
    """[4 + classes, anchors] to the best of each cluster: rows of corners, probability, label."""
    rows = tf.transpose(candidates)
    centres, sizes = tf.split(_fractions(rows[:, :4]), 2, axis=1)
    corners = tf.concat([centres - sizes / 2, centres + sizes / 2], 1)
    best = tf.reduce_max(rows[:, 4:], 1)
    labels = tf.cast(tf.argmax(rows[:, 4:], 1), tf.float32)[:, None]
    apart = corners + 4 * labels  # So that no box suppresses one of another label.
    kept = tf.image.non_max_suppression(apart, best, MOST_BOXES, OVERLAP, THRESHOLD)
    found = tf.gather(tf.concat([corners, best[:, None], labels], 1), kept)
    return tf.pad(found, [[0, 1], [0, 0]])  # An empty frame still needs a row to reduce over.


class Yolo(keras.Layer):
    """RGB in 0..255, [frames, 640, 640, 3], to `boxes.summarise`'s [frames, labels * 4]."""

    def __init__(self) -> None:
        super().__init__(trainable=False)
        folder, self.classes = YOLO.files()[0].parent, len(YOLO.labels())
        try:
            self.export = tf.saved_model.load(str(folder))  # It owns the signature's variables.
            signature = self.export.signatures["serving_default"]
        except Exception as error:  # Protobuf's, TensorFlow's or Python's, by what is damaged.
            raise CutlineError(
                f"{folder}: not a whole SavedModel ({type(error).__name__}); {YOLO.source}"
            ) from error
        inputs = signature.structured_input_signature[1]
        wanted = tf.TensorSpec((1, SIZE, SIZE, 3))
        if [wanted.is_compatible_with(spec) for spec in inputs.values()] != [True]:
            shapes = ", ".join(f"{spec.dtype.name} {spec.shape}" for spec in inputs.values())
            raise CutlineError(f"{folder}: takes {shapes}; export it with imgsz={SIZE} batch=1")
        (self.argument,) = inputs
        shape = self._predict(tf.zeros(wanted.shape[1:])).shape
        # End-to-end models, and exports with nms=True, give finished rows.
        self.finished = shape[1:] == (6,)
        if not self.finished and shape[:-1] != (4 + self.classes,):
            raise CutlineError(
                f"{folder}: its output {shape} is not boxes of the {self.classes} classes "
                f"in metadata.yaml; {YOLO.source}"
            )
        self.built = True

    def _predict(self, frame: Any) -> Any:
        outputs = self.export.signatures["serving_default"](**{self.argument: frame[None] / 255})
        return tf.nest.flatten(outputs)[0][0]

    def _summary(self, frame: Any) -> Any:
        output = self._predict(frame)
        rows = (output if self.finished else _suppress(output))[None]
        corners = _fractions(rows[..., :4])
        centres = tf.clip_by_value((corners[..., :2] + corners[..., 2:]) / 2, 0, 1)
        return summarise(rows[..., 4], rows[..., 5], centres, self.classes, THRESHOLD)[0]

    def call(self, frames: Any) -> Any:
        """One frame at a time, since the export's batch is fixed at one."""
        row = tf.TensorSpec((self.classes * 4,))
        return tf.map_fn(self._summary, frames, fn_output_signature=row, parallel_iterations=1)
