"""Writes a model as a SavedModel, and checks that TensorFlow Serving has all its operations."""

import logging
from pathlib import Path
from typing import Any

from pipeline.atomic import check_replaceable, locked, make_way, sweep
from pipeline.cache import cache_home
from pipeline.errors import CorruptError, CutlineError
from pipeline.manifest import MANIFEST, Format, fingerprint
from preprocessing.features.contract import FORMAT_VERSION
from preprocessing.runtime.gpu import has_gpu
from trainer import storage

log = logging.getLogger("cutline")
FORMAT = Format("export", FORMAT_VERSION)
IN_JOB = Path("export") / "1"
GRAPH = "saved_model.pb"
GRAPH_REVISION = 2
"""Raise it when the same model comes to give another graph. Exports are then made again."""
WARM_UP = Path("assets.extra") / "tf_serving_warmup_requests"
# TensorFlow Serving links TensorFlow's core kernels, but the Python package registers more: those
# that call into Python, XLA, cuDNN or tensorflow-io. A graph with one of them loads here and fails
# there. Before adding a name, check that its kernel is part of //tensorflow/core/kernels.
_BY_SUBJECT = {
    "graph and control": """
        Assert Case Const EnsureShape Identity IdentityN If NoOp PartitionedCall Placeholder
        PlaceholderWithDefault PreventGradient StatefulPartitionedCall StatelessCase StatelessIf
        StatelessWhile StopGradient While OptionalFromValue OptionalGetValue OptionalNone""",
    "catching errors": """
        IgnoreErrorsDataset MapDataset RangeDataset ReduceDataset""",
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


def export_job(job_dir: Path) -> Path:
    """A job's export, made if need be. That of "packaged" is in the cache.

    A folder that is an export already, such as a describer's, is checked and returned.
    """
    if (job_dir / GRAPH).exists():
        FORMAT.read(job_dir)
        return job_dir
    # A mistyped name is refused here, before the lock makes its folder.
    if storage.locate(job_dir)[0] == storage.PACKAGED:
        return export_packaged()
    with locked(job_dir):
        return export(job_dir, job_dir / IN_JOB)


def export_packaged() -> Path:
    """The packaged model's export, made in the cache on first use."""
    base = cache_home() / "exports" / _identity(storage.locate(None)[1])
    with locked(base, wait=True):
        return export(None, base / "1")


def export(source: Path | None, target: Path) -> Path:
    """Exports the model of a job directory, or the packaged one. The caller locks `target`."""
    folder, manifest = storage.locate(source)
    inputs = _identity(manifest)
    if FORMAT.current(target, inputs):
        return target
    _clear_damaged(target)
    check_replaceable(target)

    has_gpu()  # Or loading the model would take all its memory.
    import keras

    from trainer.export.signatures import signatures, write_warm_up
    from trainer.models import contract_of

    log.info("Exporting to %s", target)
    model = storage.load_model(folder, manifest)
    archive = keras.export.ExportArchive()
    for name, (function, specs) in signatures(model, manifest).items():
        archive.add_endpoint(name, function, specs)
    sweep(target.parent)
    with FORMAT.write(target, {"inputs": inputs}) as draft:
        archive.write_out(str(draft), verbose=False)
        check_operations(draft / GRAPH)
        contract = contract_of(model.architecture, model.features, model.decoding)
        write_warm_up(draft / WARM_UP, contract)
    return target


def versions(base: Path) -> dict[int, Path]:
    """Returns the numbered folders of a base path, newest first."""
    folders = [path for path in base.glob("[0-9]*") if path.name.isdecimal() and path.is_dir()]
    return {int(path.name): path for path in sorted(folders, key=lambda p: -int(p.name))}


def _identity(manifest: dict[str, Any]) -> str:
    return fingerprint([storage.identity(manifest), GRAPH_REVISION])


def _clear_damaged(target: Path) -> None:
    """A damaged export is made again, but kept: it may have been changed on purpose."""
    if (target / MANIFEST).exists() or (target / "assets.extra").exists():
        try:
            FORMAT.read(target)
        except CorruptError:
            make_way(target)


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
            "trainer/export/saved_model.py lists those that it has"
        )
