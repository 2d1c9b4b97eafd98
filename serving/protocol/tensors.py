"""NumPy arrays to and from TensorProto, with sizes checked before memory is taken."""

import math
from typing import Any

import numpy as np

from serving.protocol.status import invalid

MAX_BYTES = 64 << 20
"""Of one request or reply."""
Arrays = dict[str, np.ndarray]
DTYPES: dict[int, np.dtype] = {1: np.dtype(np.float32), 3: np.dtype(np.int32), 7: np.dtype(object)}
"""By their numbers in TensorFlow's DataType."""
_FIELDS = {"f": "float_val", "i": "int_val", "O": "string_val"}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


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
