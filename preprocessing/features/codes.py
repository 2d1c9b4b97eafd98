"""The parts of GRU-EVE's visual encoding (Aafaq et al. 2019, section 3.1), one for each stream."""

from typing import Any

import numpy as np
from keras import ops

from preprocessing.features.fourier import SEGMENTS, fourier_code
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import OBJECT_FRAMES, Stream

CODES = {
    "appearance": "fourier",  # Alpha.
    "motion": "motion_fourier",  # Beta.
    "objects": "object_code",  # Gamma.
    "actions": "action_code",  # Eta.
    "audio": "audio_fourier",
}
MOST_OF_A_KIND = 10  # The paper's N.
PER_OBJECT = 2 + 2 * (OBJECT_FRAMES - 1)  # Values in the code, for each label.
PER_ACTION = 2


def code(spec: FeatureSpec, stream: Stream, inputs: dict[str, Any]) -> Any:
    """[batch, code_width], from the stream's activations and count in `inputs`."""
    activations, count = inputs[stream.name], inputs[f"{stream.name}_count"]
    if stream.name == "objects":
        return object_code(activations, count, spec.object_labels)
    if stream.name == "actions":
        return action_code(activations, count, spec.action_labels)
    return fourier_code(activations, count, spec.coefficients)


def code_width(spec: FeatureSpec, stream: Stream) -> int:
    if stream.name == "objects":
        return PER_OBJECT * sum(map(bool, spec.object_labels))
    if stream.name == "actions":
        return PER_ACTION * sum(map(bool, spec.action_labels))
    return stream.width * SEGMENTS * spec.coefficients


def object_code(detections: Any, count: Any, labels: tuple[str, ...]) -> Any:
    """Gamma: for each label its top probability, its count over 10, and four velocities (x, y).

    A velocity is zero unless the label is in both frames.

    Args:
        detections: [batch, time, labels * 4], a detector's summaries of up to five frames.
        labels: Those that are "" are left out.
    """
    frames = ops.pad(detections, [[0, 0], [0, OBJECT_FRAMES], [0, 0]])[:, :OBJECT_FRAMES]
    frames = ops.reshape(_real(frames, count), (-1, OBJECT_FRAMES, len(labels), 4))
    frames = ops.transpose(ops.take(frames, _kept(labels), axis=2), (0, 2, 1, 3))
    probability, number, centre = frames[..., 0], frames[..., 1], frames[..., 2:]  # [batch, L, q]
    in_both = (number[..., 1:] > 0) & (number[..., :-1] > 0)
    velocity = ops.where(in_both[..., None], centre[:, :, 1:] - centre[:, :, :-1], 0.0)
    parts = [
        ops.max(probability, -1, keepdims=True),
        ops.minimum(ops.max(number, -1, keepdims=True) / MOST_OF_A_KIND, 1),
        ops.reshape(velocity, (-1, len(_kept(labels)), PER_OBJECT - 2)),
    ]
    return ops.reshape(ops.concatenate(parts, -1), (-1, len(_kept(labels)) * PER_OBJECT))


def action_code(probabilities: Any, count: Any, labels: tuple[str, ...]) -> Any:
    """Eta: for each label, 1 if it is some step's prediction, and its top probability."""
    probabilities = _real(probabilities, count)  # [batch, time, labels]
    top = ops.max(probabilities, -1, keepdims=True)
    predicted = ops.cast((probabilities == top) & (top > 0), "float32")
    code = ops.max(ops.stack([predicted, probabilities], -1), 1)
    return ops.reshape(ops.take(code, _kept(labels), axis=1), (-1, len(_kept(labels)) * PER_ACTION))


def _kept(labels: tuple[str, ...]) -> np.ndarray:
    return np.array([n for n, label in enumerate(labels) if label], np.int32)


def _real(x: Any, count: Any) -> Any:
    step = ops.arange(ops.shape(x)[1], dtype="int32")
    return ops.where((step < count[:, None])[..., None], x, 0.0)
