"""Arrays that TensorFlow can read where they lie. NumPy's own are aligned too loosely."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

ALIGNMENT = 64  # Bytes.


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """As `np.zeros`.

    >>> is_aligned(aligned_zeros((3, 5), np.float32))
    True
    """
    room = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return np.ndarray(shape, dtype, room, start)


def is_aligned(array: np.ndarray) -> bool:
    return array.flags.c_contiguous and array.ctypes.data % ALIGNMENT == 0


def for_dlpack(array: np.ndarray) -> np.ndarray:
    """`array` as DLPack takes it, for reading: the same memory if that is aligned, or a copy."""
    if not is_aligned(array):
        copy = aligned_zeros(array.shape, array.dtype)
        copy[...] = array
        return copy
    # DLPack refuses read-only arrays, such as tf.data's. TensorFlow writes to none that it borrows.
    writeable = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=writeable, owner=array))
