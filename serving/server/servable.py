"""One loaded export, in a session of its own so that unloading it frees its memory."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis import prediction_log_pb2

from pipeline.errors import CorruptError, CutlineError
from preprocessing.features.contract import MAX_FRAMES
from preprocessing.features.streams import INPUTS
from preprocessing.runtime.gpu import has_gpu
from serving.server.protocol import DTYPES, Arrays, ServingError, invalid, read_tensor
from trainer.export.saved_model import FORMAT, WARM_UP

DEFAULT_SIGNATURE = "serving_default"
MAX_VIDEOS = 256
"""In one request."""


class NoMemoryError(CutlineError):
    """A model cannot be loaded now, and may be later."""


class Servable:
    """Checks the export's files, loads it and runs its warm-up requests."""

    def __init__(self, folder: Path) -> None:
        FORMAT.read(folder)
        has_gpu()  # Before the session exists, or it would miss the GPU or take all its memory.
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        self._callables: dict[str, Callable[..., Any]] = {}
        try:
            with self._session.graph.as_default():
                loaded = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
            # Copies, since a part of a message keeps the whole graph alive.
            self.signatures = {
                name: type(signature).FromString(signature.SerializeToString())
                for name, signature in loaded.signature_def.items()
            }
            self._warm_up(folder)
        except (tf.errors.OpError, OSError, RuntimeError, ValueError, CutlineError) as error:
            self.close()
            if _is_lack_of_memory(error):
                raise NoMemoryError(
                    f"{folder}: not enough {'GPU ' if has_gpu() else ''}memory to load it; "
                    "the model itself is whole"
                ) from error
            raise CorruptError(f"{folder}: cannot be served ({str(error)[:200]})") from error

    def close(self) -> None:
        self._callables.clear()
        self._session.close()

    def signature(self, name: str) -> Any:
        if name not in self.signatures or name.startswith("__"):
            message = f'Serving signature key "{name}" not found.'
            raise ServingError(StatusCode.FAILED_PRECONDITION, message)
        return self.signatures[name]

    def check(self, name: str, inputs: Arrays) -> None:
        """Refuses what the graph would, and what padding in a batch would hide from it."""
        expected = self.signature(name).inputs
        if set(inputs) != set(expected):
            raise invalid(
                f"inputs do not match the signature: sent {sorted(inputs)}, "
                f"expected {sorted(expected)}"
            )
        for key, value in inputs.items():
            shape, dtype = [d.size for d in expected[key].tensor_shape.dim], expected[key].dtype
            fits = value.ndim == len(shape) and value.size and value.dtype == DTYPES[dtype]
            if not fits or any(n not in (-1, m) for n, m in zip(shape, value.shape, strict=True)):
                kind = tf.as_dtype(dtype).name
                raise invalid(f"{key} must be {kind} of shape {shape}; got {list(value.shape)}")
        rows = {len(value) for value in inputs.values()}
        if len(rows) > 1 or max(rows) > MAX_VIDEOS:
            raise invalid(f"inputs must have one batch size, at most {MAX_VIDEOS}; got {rows}")
        for key, value in inputs.items():
            if value.ndim > 1:
                is_raw = value.ndim == 2
                count = INPUTS[key].count if is_raw else f"{key}_count"
                most = MAX_FRAMES * (INPUTS[key].group if is_raw else 1)
                if not 1 <= inputs[count].min() <= inputs[count].max() <= value.shape[1] <= most:
                    raise invalid(f"{count} must be from 1 to the padded length, at most {most}")

    def run(self, name: str, inputs: Arrays) -> Arrays:
        signature = self.signature(name)
        keys = sorted(signature.inputs)
        if name not in self._callables:
            fetches = {key: tensor.name for key, tensor in signature.outputs.items()}
            feeds = [signature.inputs[key].name for key in keys]
            self._callables[name] = self._session.make_callable(fetches, feeds)
        try:
            outputs: Arrays = self._callables[name](*(inputs[key] for key in keys))
        except tf.errors.OpError as error:
            code = next(code for code in StatusCode if code.value[0] == error.error_code)
            raise ServingError(code, _cause(error.message)) from None
        return outputs

    def _warm_up(self, folder: Path) -> None:
        for record in tf.compat.v1.io.tf_record_iterator(str(folder / WARM_UP)):
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            inputs = {name: read_tensor(name, proto) for name, proto in request.inputs.items()}
            self.run(request.model_spec.signature_name, inputs)


def _is_lack_of_memory(error: Exception) -> bool:
    if isinstance(error, ServingError) and error.code == StatusCode.RESOURCE_EXHAUSTED:
        return True
    # A copy to a full GPU, and CUDA itself, report it as an internal error.
    signs = ("Dst tensor is not initialized", "out of memory", "OUT_OF_MEMORY")
    return isinstance(error, tf.errors.ResourceExhaustedError) or any(
        sign in str(error) for sign in signs
    )


def _cause(message: str) -> str:
    """TensorFlow's message without the graph's traceback around it."""
    lines = message.split("\t [[")[0].strip().splitlines() or ["the model failed"]
    return re.sub(r"\{\{.*?\}\} ?", "", lines[-1])[:500]
