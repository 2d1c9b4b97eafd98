"""The process in which `lite.converted` traces Keras code. Its orders come on standard input.

The converter keeps a dozen copies of each constant, which comes to gigabytes. So it is shown the
large matrices as inputs, and they are put into its result afterwards, in 8 bits.
"""

import gc
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from preprocessing.runtime.lite import PRECISE
from preprocessing.runtime.onnx_graph import translated
from preprocessing.runtime.quick_import import UNUSED, quick_import

with quick_import((*UNUSED, "jax")):
    import keras
    import tensorflow as tf

_LARGE = 1 << 18  # Weights.


def _main() -> None:
    make, in_8_bits, target = pickle.load(sys.stdin.buffer)
    function, inputs = make()
    every = (found for found in gc.get_objects() if issubclass(type(found), keras.Variable))
    matrices = [v for v in every if in_8_bits and v.ndim == 2 and np.prod(v.shape) >= _LARGE]
    target.write_bytes(convert(function, inputs, matrices, in_8_bits, target.suffix == ".onnx"))


def convert(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    matrices: list[Any],
    in_8_bits: bool,
    to_onnx: bool,
) -> bytes:
    """Returns the network's file. `matrices` are the Keras variables to keep from the converter."""
    network = _converted(function, inputs, matrices, in_8_bits and not to_onnx)
    if not (matrices or to_onnx):
        return network
    model = schema.ModelT.InitFromPackedBuf(network)
    graph = model.subgraphs[0]
    places = {n: int(graph.tensors[n].name.rpartition(b"_")[2]) - len(inputs) for n in graph.inputs}
    given = {index: matrices[place] for index, place in places.items() if place >= 0}
    values = {index: variable.numpy() for index, variable in given.items()}
    precise = {index for index, variable in given.items() if hasattr(variable, PRECISE)}
    if to_onnx:
        return bytes(translated(model, values, precise).SerializeToString())
    return _filled(model, values, precise)


def _converted(
    function: Callable[..., Any], inputs: Sequence[Any], matrices: list[Any], in_8_bits: bool
) -> bytes:
    def with_matrices(*tensors: Any) -> Any:
        with keras.StatelessScope(list(zip(matrices, tensors[len(inputs) :], strict=True))):
            return function(*tensors[: len(inputs)])

    given = [*inputs, *((matrix.shape, matrix.dtype) for matrix in matrices)]
    specs = [tf.TensorSpec(shape, kind, f"input_{n}") for n, (shape, kind) in enumerate(given)]
    traced = tf.function(with_matrices, specs, autograph=False).get_concrete_function()
    # Given no object that owns the other variables, the converter makes constants of them.
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if in_8_bits else []
    return bytes(converter.convert())


def _filled(model: Any, matrices: dict[int, np.ndarray], precise: set[int]) -> bytes:
    graph = model.subgraphs[0]
    for index, value in matrices.items():
        tensor, users = graph.tensors[index], [op for op in graph.operators if index in op.inputs]
        if index not in precise and all(_multiplies_by(op, index) for op in users):
            value = _in_8_bits(value, tensor, users)
        tensor.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = value.reshape(-1).view(np.uint8)
    graph.inputs = [index for index in graph.inputs if index not in matrices]
    builder = flatbuffers.Builder(sum(len(b.data) for b in model.buffers if b.data is not None))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _multiplies_by(op: Any, index: int) -> bool:
    return isinstance(op.builtinOptions, schema.FullyConnectedOptionsT) and op.inputs[1] == index


def _in_8_bits(matrix: np.ndarray, tensor: Any, users: list[Any]) -> np.ndarray:
    """With a scale for each output. LiteRT then finds one for each row of the input as it runs."""
    scale = np.maximum(np.abs(matrix).max(1), 1e-12) / 127
    tensor.type, tensor.quantization = schema.TensorType.INT8, schema.QuantizationParametersT()
    tensor.quantization.scale = scale.astype(np.float32)
    tensor.quantization.zeroPoint = np.zeros(len(scale), np.int64)
    for op in users:
        op.builtinOptions.asymmetricQuantizeInputs = True
    levels: np.ndarray = np.rint(matrix / scale[:, None]).astype(np.int8)
    return levels


if __name__ == "__main__":
    _main()
