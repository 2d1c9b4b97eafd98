"""Translates a transformer from LiteRT's format to ONNX, with its weights in 8 bits.

With AVX2, ONNX Runtime multiplies bytes twice as fast as floats, and LiteRT no faster. Its own
quantisation has one scale for a whole tensor, which a transformer's few huge activations spoil. So
each token gets its own scale here.
"""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import ModelProto, TensorProto, helper, numpy_helper

_OPERATORS = {number: name for name, number in vars(schema.BuiltinOperator).items()}
_TYPES = {
    schema.TensorType.FLOAT32: np.dtype("float32"),
    schema.TensorType.INT32: np.dtype("int32"),
}
_RENAMED = {
    "ADD": "Add",
    "COS": "Cos",
    "LOGISTIC": "Sigmoid",
    "MUL": "Mul",
    "SIN": "Sin",
    "SOFTMAX": "Softmax",
    "SUB": "Sub",
}
_CONTRIB = "com.microsoft"
_TO_THE_END = 1 << 62
_TINY = np.float32(1e-12)  # The scale of a row of zeros.


def translated(model: Any, matrices: Mapping[int, np.ndarray], precise: set[int]) -> ModelProto:
    """Returns the graph of a LiteRT `model` in float32, with the same inputs and outputs.

    Args:
        matrices: The values of those input tensors that are really weights, by their index.
        precise: The indices of the weights that stay in float32.
    """
    source = model.subgraphs[0]
    graph = _Graph(model, matrices, precise)
    for op in source.operators:
        graph.names.update(zip(op.outputs, graph.translate(op), strict=True))

    def declared(index: int) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(_TYPES[source.tensors[index].type])
        return helper.make_tensor_value_info(graph.names[index], kind, None)

    def in_order(indices: Any) -> list[Any]:
        """LiteRT names them NAME, NAME_1, NAME_2 and so on."""
        places = {n: int(source.tensors[n].name.partition(b"_")[2] or 0) for n in indices}
        return [declared(n) for n in sorted(places, key=places.__getitem__) if n not in matrices]

    inputs, outputs = in_order(source.inputs), in_order(source.outputs)
    whole = helper.make_graph(graph.nodes, "network", inputs, outputs, graph.constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_CONTRIB, 1)]
    return helper.make_model(whole, opset_imports=opsets, ir_version=10)


def in_8_bits(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the levels of weights [outputs, inputs], and each output's scale.

    AVX2 adds the products of two neighbouring inputs in 16 bits. The scale is the finest at which
    that cannot overflow: two neighbours' levels come to 128 at most.
    """
    pairs = matrix[:, :-1:2] + matrix[:, 1::2]
    scale = np.maximum(np.maximum(abs(matrix).max(1), abs(pairs).max(1)) / 127, _TINY)
    return np.rint(matrix / scale[:, None]).astype(np.int8), scale


def _integers(values: Any) -> np.ndarray:
    return np.asarray(values, np.int64)


class _Graph:
    """ONNX's nodes so far. `names` has the ONNX name of each LiteRT tensor that is computed."""

    def __init__(self, model: Any, matrices: Mapping[int, np.ndarray], precise: set[int]) -> None:
        self._model, self._matrices, self._precise = model, matrices, precise
        self._tensors, self._numbers = model.subgraphs[0].tensors, itertools.count()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.names = {n: f"input_{n}" for n in model.subgraphs[0].inputs if n not in matrices}
        # Query, key and value share an input, which is prepared once.
        self._rows = functools.cache(self._flatten)
        self._quantised = functools.cache(self._quantise)

    def translate(self, op: Any) -> list[str]:
        """Adds the nodes of one LiteRT operator, and returns the names of its outputs."""
        kind = _OPERATORS[self._model.operatorCodes[op.opcodeIndex].builtinCode]
        x: list[Any] = [self.names.get(n) or self._value(n) for n in op.inputs if n >= 0]
        options, result = op.builtinOptions, self._tensors[op.outputs[0]]
        shape = _integers(result.shape if result.shapeSignature is None else result.shapeSignature)
        if getattr(options, "fusedActivationFunction", 0):
            raise NotImplementedError(f"{kind} with an activation has no translation")
        match kind:
            case "FULLY_CONNECTED":
                rows = self._rows(x[0], x[1].shape[1])
                if op.inputs[1] in self._precise:
                    product = self._node("Gemm", rows, *x[1:], transB=1)
                else:
                    product = self._linear(rows, *x[1:])
                return [self._node("Reshape", product, shape) if len(shape) > 2 else product]
            case "BATCH_MATMUL":
                flags = {"transA": int(options.adjX), "transB": int(options.adjY)}
                return [self._node("FusedMatMul", *x, domain=_CONTRIB, **flags)]
            case "CAST":
                return [self._node("Cast", *x, to=TensorProto.FLOAT)]
            case "CONCATENATION":
                return [self._node("Concat", *x, axis=options.axis)]
            case "GATHER":
                return [self._node("Gather", *x, axis=options.axis)]
            case "GELU":
                return [
                    self._node("Gelu", *x, approximate="tanh" if options.approximate else "none")
                ]
            case "MEAN":
                axes = _integers(x[1]).reshape(-1)
                return [self._node("ReduceMean", x[0], axes, keepdims=int(options.keepDims))]
            case "RESHAPE":
                return [self._node("Reshape", x[0], _integers(x[1]))]
            case "RSQRT":
                return [self._node("Reciprocal", self._node("Sqrt", *x))]
            case "SPLIT":
                parts = [self._name() for _ in op.outputs]
                split = {"axis": np.asarray(x[0]).item(), "num_outputs": len(parts)}
                self.nodes.append(helper.make_node("Split", x[1:], parts, **split))
                return parts
            case "STRIDED_SLICE":
                begin, end, steps = map(_integers, x[1:])
                axes = np.arange(len(begin))
                begin = np.where(options.beginMask >> axes & 1, 0, begin)
                end = np.where(options.shrinkAxisMask >> axes & 1, begin + 1, end)
                end = np.where((options.endMask >> axes & 1) | (end == 0), _TO_THE_END, end)
                part = self._node("Slice", x[0], begin, end, axes, steps)
                return [self._node("Reshape", part, shape)]
            case "TRANSPOSE":
                return [self._node("Transpose", x[0], perm=np.asarray(x[1]).tolist())]
            case _ if kind in _RENAMED:
                return [self._node(_RENAMED[kind], *x)]
        raise NotImplementedError(f"{kind} has no translation")

    def _linear(self, x: Any, weights: Any, bias: Any = 0) -> str:
        """With x = step * levels + offset, x W' + b is step * levels W' + offset * sum(W) + b."""
        levels, step, offset_and_one = self._quantised(x)
        matrix, scale = in_8_bits(weights)
        product = self._node(
            "MatMulIntegerToFloat", levels, matrix.T, np.float32(1), scale, domain=_CONTRIB
        )
        sums_and_bias = np.array(np.broadcast_arrays(matrix.sum(1) * scale, bias), np.float32)
        return self._node("Gemm", offset_and_one, sums_and_bias, self._node("Mul", product, step))

    def _flatten(self, x: str, width: int) -> str:
        return self._node("Reshape", x, np.array([-1, width], np.int64))

    def _quantise(self, x: str) -> tuple[str, str, str]:
        """Returns `x` [rows, width] in bytes, each row's step, and its offset beside a 1."""
        node, zero, last = self._node, np.float32(0), np.array([1], np.int64)
        low = node("Min", node("ReduceMin", x, last, keepdims=0), zero)
        high = node("Max", node("ReduceMax", x, last, keepdims=0), _TINY)
        step = node("Div", node("Sub", high, low), np.float32(255))
        steps_below = node("Round", node("Div", low, step))  # So that zero stays exact.
        zero_point = node("Cast", node("Neg", steps_below), to=TensorProto.UINT8)
        offset = node("Unsqueeze", node("Mul", steps_below, step), last)
        return (
            node("QuantizeLinear", x, step, zero_point, axis=0),
            node("Unsqueeze", step, last),
            node("Pad", offset, np.array([0, 0, 0, 1], np.int64), np.float32(1)),
        )

    def _value(self, index: int) -> Any:
        if index in self._matrices:
            return self._matrices[index]
        tensor = self._tensors[index]
        data = self._model.buffers[tensor.buffer].data
        return data.view(_TYPES[tensor.type]).reshape(() if tensor.shape is None else tensor.shape)

    def _node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node, whose inputs are names or arrays, and returns the name of its output."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        self.nodes.append(helper.make_node(kind, names, [output := self._name()], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := self._name()))
        return name

    def _name(self) -> str:
        return f"tensor_{next(self._numbers)}"
