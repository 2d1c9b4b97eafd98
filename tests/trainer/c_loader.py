"""Loads an export as TF Serving does, through TensorFlow's C++ library, and prints a caption.

Usage: python -I c_loader.py LIBRARY EXPORT SPEC, where SPEC is JSON with the JPEG paths and the
tensor names. Neither TensorFlow's Python package nor any of Cutline is imported, so an op that the
core library lacks, or one that calls back into Python, fails here.
"""

import ctypes
import json
import sys
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

INT32, STRING, STRING_BYTES = 3, 7, 24


class Output(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


def main(library, export, spec):
    framework = Path(library).with_name("libtensorflow_framework.so.2")
    ctypes.CDLL(str(framework), ctypes.RTLD_GLOBAL)
    tf, spec = ctypes.CDLL(library), json.loads(spec)

    def call(name, *arguments, returns=c_void_p):
        function = getattr(tf, f"TF_{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def check():
        assert not call("GetCode", status, returns=c_int), call("Message", status, returns=c_char_p)

    def output(name):
        operation, index = name.split(":")
        return Output(call("GraphOperationByName", graph, operation.encode()), int(index))

    def tensor(dtype, shape, size):
        made = call(
            "AllocateTensor", dtype, (c_int64 * len(shape))(*shape), len(shape), c_size_t(size)
        )
        return made, call("TensorData", made)

    status, graph, tags = call("NewStatus"), call("NewGraph"), (c_char_p * 1)(b"serve")
    options = call("NewSessionOptions")
    session = call(
        "LoadSessionFromSavedModel", options, None, export.encode(), tags, 1, graph, None, status
    )
    check()

    jpegs = [Path(path).read_bytes() for path in spec["jpegs"]]
    batch = jpegs + [b"not a picture"] * len(jpegs)  # The second video must not fail the first.
    frames, data = tensor(STRING, [2, len(jpegs)], STRING_BYTES * len(batch))
    for n, jpeg in enumerate(batch):
        slot = c_void_p(data.value + n * STRING_BYTES)
        call("StringInit", slot)
        call("StringCopy", slot, jpeg, c_size_t(len(jpeg)))
    count, data = tensor(INT32, [2], 8)
    counts = ctypes.cast(data, POINTER(c_int32))
    counts[0] = counts[1] = len(jpegs)

    inputs = (Output * 2)(output(spec["frames"]), output(spec["frame_count"]))
    outputs, results = (Output * 1)(output(spec["caption"])), (c_void_p * 1)()
    values = (c_void_p * 2)(frames, count)
    call("SessionRun", session, None, inputs, values, 2, outputs, results, 1, None, 0, None, status)
    check()
    text = call("TensorData", c_void_p(results[0]))
    size = call("StringGetSize", text, returns=c_size_t)
    print(ctypes.string_at(call("StringGetDataPointer", text), size).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
