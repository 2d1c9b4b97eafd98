"""The parts of GRU-EVE's visual encoding, one for each stream, under their names in a record."""

from typing import Any

from preprocessing.features.fourier import SEGMENTS, fourier_code
from preprocessing.features.semantics import PER_ACTION, PER_OBJECT, action_code, object_code
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import Stream

CODES = {
    "appearance": "fourier",  # Alpha.
    "motion": "motion_fourier",  # Beta.
    "objects": "object_code",  # Gamma.
    "actions": "action_code",  # Eta.
    "audio": "audio_fourier",
}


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
