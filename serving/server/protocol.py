"""TensorFlow Serving's protocol, for the client and the server alike: errors, tensors, messages."""

import math
import re
from typing import Any

import numpy as np
from grpc import StatusCode

from pipeline.errors import CutlineError
from pipeline.protobuf import message_classes

MAX_BYTES = 64 << 20
"""Of one request or reply."""
Arrays = dict[str, np.ndarray]
DTYPES: dict[int, np.dtype] = {1: np.dtype(np.float32), 3: np.dtype(np.int32), 7: np.dtype(object)}
"""By their numbers in TensorFlow's DataType."""
_FIELDS = {"f": "float_val", "i": "int_val", "O": "string_val"}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


# TF Serving's batch scheduler, gRPC's limit on a message, and TensorFlow's allocator.
_TOO_LARGE = re.compile(r"larger than max|OOM when allocating")


PREDICT = "/tensorflow.serving.PredictionService/Predict"
# TensorFlow Serving's own modules import all of TensorFlow, which takes seconds. These messages are
# the same on the wire, where a map is a list of entries, and hold only what the client needs.
_MESSAGES = {
    "Dim": ["int64 size 1"],
    "Shape": ["repeated Dim dim 2"],
    "Tensor": [
        "int32 dtype 1",
        "Shape tensor_shape 2",
        "bytes tensor_content 4",
        "repeated float float_val 5",
        "repeated int32 int_val 7",
        "repeated bytes string_val 8",
    ],
    "Entry": ["string key 1", "Tensor value 2"],
    "Version": ["int64 value 1"],
    "ModelSpec": [
        "string name 1",
        "Version version 2",
        "string signature_name 3",
        "string version_label 4",
    ],
    "PredictRequest": ["ModelSpec model_spec 1", "repeated Entry inputs 2"],
    "PredictResponse": ["repeated Entry outputs 1", "ModelSpec model_spec 2"],
}
_CLASSES = message_classes(_MESSAGES, "proto3")
PredictRequest, PredictResponse = _CLASSES["PredictRequest"], _CLASSES["PredictResponse"]


class ServingError(CutlineError):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_too_large(self) -> bool:
        """Whether a request with fewer videos may be taken."""
        codes = StatusCode.INVALID_ARGUMENT, StatusCode.RESOURCE_EXHAUSTED
        return self.code in codes and bool(_TOO_LARGE.search(str(self)))

    @property
    def is_overload(self) -> bool:
        """TF Serving has no thread for the request, or either server has no place in its queue."""
        if self.code == StatusCode.RESOURCE_EXHAUSTED:
            return not self.is_too_large
        return self.code == StatusCode.UNAVAILABLE and "batch scheduling queue" in str(self)


def invalid(message: str) -> ServingError:
    return ServingError(StatusCode.INVALID_ARGUMENT, message)


def read_tensor(name: str, proto: Any) -> np.ndarray:
    shape = [dim.size for dim in proto.tensor_shape.dim]
    if proto.dtype not in DTYPES:
        raise invalid(f"{name} is neither float32, int32 nor string")
    if len(shape) > 8 or min(shape, default=1) < 1 or 4 * math.prod(shape) > MAX_BYTES:
        raise invalid(f"{name} has shape {shape}, which is empty or over {MAX_BYTES} bytes")
    try:
        return _values(proto, math.prod(shape)).reshape(shape)
    except ValueError as error:
        raise invalid(f"tensor parsing error: {name} does not fill its shape {shape}") from error


def write_tensor(proto: Any, array: np.ndarray, compact: bool = False) -> None:
    """Values go in the typed fields, where TF Serving's clients look, unless `compact`."""
    proto.dtype = _CODES[array.dtype]
    for size in array.shape:
        proto.tensor_shape.dim.add(size=size)
    if compact and array.dtype != object:
        proto.tensor_content = array.tobytes()
    else:
        getattr(proto, _FIELDS[array.dtype.kind]).extend(array.ravel().tolist())


def _values(proto: Any, size: int) -> np.ndarray:
    dtype = DTYPES[proto.dtype]
    if content := proto.tensor_content:
        return np.frombuffer(content, dtype).copy()
    values = np.array(list(getattr(proto, _FIELDS[dtype.kind])), dtype)
    if not len(values):
        values = np.array([b"" if dtype.kind == "O" else 0], dtype)
    # As in TensorFlow, the last value stands for all that are left out.
    return np.concatenate([values, np.repeat(values[-1:], size - len(values))])
