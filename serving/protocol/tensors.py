"""NumPy arrays to and from TensorProto, with sizes checked before memory is taken."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from serving.protocol.status import invalid

MAX_BYTES = 64 << 20
"""Of one request or reply."""
Arrays = dict[str, np.ndarray]
DTYPES = {
    tf.float32.as_datatype_enum: np.dtype(np.float32),
    tf.int32.as_datatype_enum: np.dtype(np.int32),
    tf.string.as_datatype_enum: np.dtype(object),
}
_FIELDS = {"f": "float_val", "i": "int_val", "O": "string_val"}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def read_tensor(name: str, proto: Any) -> np.ndarray:
    shape = [dim.size for dim in proto.tensor_shape.dim]
    if proto.dtype not in DTYPES:
        raise invalid(f"{name} is neither float32, int32 nor string")
    if len(shape) > 8 or min(shape, default=1) < 1 or 4 * math.prod(shape) > MAX_BYTES:
        raise invalid(f"{name} has shape {shape}, which is empty or over {MAX_BYTES} bytes")
    try:
        array: np.ndarray = tf.make_ndarray(proto)
    except (ValueError, TypeError) as error:
        raise invalid(f"tensor parsing error: {name} does not fill its shape {shape}") from error
    return array


def write_tensor(proto: Any, array: np.ndarray, compact: bool = False) -> None:
    """Values go in the typed fields, where TF Serving's clients look, unless `compact`."""
    proto.dtype = _CODES[array.dtype]
    for size in array.shape:
        proto.tensor_shape.dim.add(size=size)
    if compact and array.dtype != object:
        proto.tensor_content = array.tobytes()
    else:
        getattr(proto, _FIELDS[array.dtype.kind]).extend(array.ravel().tolist())
