"""The operations that an export may hold.

TensorFlow Serving links TensorFlow's core kernels, but the Python package registers more: those
that call into Python, XLA, cuDNN or tensorflow-io. A graph with one of them loads here and fails
there. Before adding a name, check that its kernel is part of //tensorflow/core/kernels.
"""

from pathlib import Path

from pipeline.errors import CutlineError

_BY_SUBJECT = {
    "graph and control": """
        Assert Case Const EnsureShape Identity IdentityN If NoOp PartitionedCall Placeholder
        PlaceholderWithDefault PreventGradient StatefulPartitionedCall StatelessCase StatelessIf
        StatelessWhile StopGradient While OptionalFromValue OptionalGetValue OptionalNone""",
    "variables": """
        AssignAddVariableOp AssignVariableOp DisableCopyOnRead MergeV2Checkpoints ReadVariableOp
        ResourceGather ResourceGatherNd RestoreV2 SaveV2 ShardedFilename VarHandleOp
        VarIsInitializedOp""",
    "lists": """
        EmptyTensorList TensorListConcatV2 TensorListElementShape TensorListFromTensor
        TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack TensorListReserve
        TensorListSetItem TensorListSplit TensorListStack""",
    "shapes and indices": """
        BatchToSpaceND Bitcast BroadcastArgs BroadcastTo Cast ConcatV2 DepthToSpace ExpandDims Fill
        GatherNd GatherV2 InvertPermutation MatrixBandPart MatrixDiagPartV3 MatrixDiagV3 MirrorPad
        OneHot OnesLike Pack Pad PadV2 Range Rank Reshape ReverseSequence ReverseV2 Roll ScatterNd
        Shape ShapeN Size Slice SpaceToBatchND SpaceToDepth Split SplitV Squeeze StridedSlice
        TensorScatterAdd TensorScatterMax TensorScatterUpdate TensorStridedSliceUpdate Tile
        Transpose Unique Unpack Where ZerosLike""",
    "arithmetic": """
        Abs Add AddN AddV2 BitwiseAnd BitwiseOr BitwiseXor Ceil ClipByValue Complex ComplexAbs Cos
        Div DivNoNan Erf Erfc Exp Expm1 Floor FloorDiv FloorMod Imag LeftShift Log Log1p Maximum
        Minimum Mul MulNoNan Neg Pow RFFT Real RealDiv Reciprocal RightShift Round Rsqrt Sign Sin
        Sqrt Square SquaredDifference Sub Angle Atan Atan2 Conj Mod Rint Tan Xdivy Xlogy""",
    "comparisons": """
        Equal Greater GreaterEqual IsFinite IsInf IsNan Less LessEqual LogicalAnd LogicalNot
        LogicalOr LowerBound NotEqual Select SelectV2 UpperBound""",
    "reductions": """
        All Any ArgMax ArgMin Bincount Cumprod Cumsum DenseBincount Max Mean Min Prod SegmentSum Sum
        TopKV2 UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum""",
    "layers": """
        AvgPool AvgPool3D BatchMatMulV2 BatchMatMulV3 BiasAdd Conv2D Conv3D DepthwiseConv2dNative
        Einsum Elu FusedBatchNormV3 LeakyRelu LogSoftmax MatMul MaxPool MaxPool3D Relu Relu6 Sigmoid
        Softmax Softplus Tanh BatchMatMul Conv2DBackpropInput FusedBatchNorm Selu Softsign""",
    "random numbers": """
        RandomUniform StatelessMultinomial StatelessRandomGetKeyCounter StatelessRandomNormalV2
        StatelessRandomUniformIntV2 StatelessRandomUniformV2""",
    "pictures": """
        CropAndResize DecodeJpeg ExtractImagePatches ExtractJpegShape NonMaxSuppressionV3
        NonMaxSuppressionV4 ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor
        NonMaxSuppressionV5 CombinedNonMaxSuppression ScaleAndTranslate""",
    "text and records": """
        AsString DecodeRaw HashTableV2 LookupTableFindV2 LookupTableImportV2 ParseExampleV2
        ReduceJoin RegexFullMatch RegexReplace StaticRegexFullMatch StaticRegexReplace StringFormat
        StringJoin StringLength StringLower StringSplitV2 StringStrip Substr UnicodeTranscode""",
}
ALLOWED = frozenset(" ".join(_BY_SUBJECT.values()).split())


def operations(graph_file: Path) -> set[str]:
    """The kinds of operation in a saved_model.pb. A part that XLA must compile counts as "XLA"."""
    from tensorflow.core.protobuf import saved_model_pb2

    graph = saved_model_pb2.SavedModel.FromString(graph_file.read_bytes()).meta_graphs[0].graph_def
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    marks = (part.attr.get("_XlaMustCompile") for part in [*nodes, *functions])
    compiled = {"XLA" for mark in marks if mark and mark.b}
    return {node.op for node in nodes} - {f.signature.name for f in functions} | compiled


def check_operations(graph_file: Path) -> None:
    if unknown := sorted(operations(graph_file) - ALLOWED):
        raise CutlineError(
            f"the export holds operations that TensorFlow Serving may lack: {', '.join(unknown)}; "
            "trainer/export/_operations.py lists those that it has"
        )
