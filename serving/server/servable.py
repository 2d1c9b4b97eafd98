"""One loaded export, in a session of its own so that unloading it frees its memory."""

import io
import json
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from grpc import StatusCode
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from tensorflow_serving.apis import prediction_log_pb2

from pipeline.errors import CorruptError, CutlineError
from preprocessing.backbones import NETWORKS
from preprocessing.backbones.picture_text import PICTURE_TEXT, PictureText
from preprocessing.features.contract import BAD_VIDEO, MAX_FRAMES, Contract
from preprocessing.features.key_frames import as_key_frames
from preprocessing.features.streams import INPUTS
from preprocessing.runtime.gpu import has_gpu
from preprocessing.video.container import MAX_PIXELS
from preprocessing.video.sampling import Sampling
from serving.server.protocol import DTYPES, Arrays, ServingError, invalid, read_tensor
from trainer.export.saved_model import FORMAT, WARM_UP
from trainer.export.styles import BENCHMARK_SIGNATURES

log = logging.getLogger("cutline")
DEFAULT_SIGNATURE = "serving_default"
MAX_VIDEOS = 256
"""In one request."""
# For each signature that takes frames, the one that goes on from their vectors.
_AFTER_ENCODING = {
    DEFAULT_SIGNATURE: "from_features",
    BENCHMARK_SIGNATURES[DEFAULT_SIGNATURE]: BENCHMARK_SIGNATURES["from_features"],
    "segment": "boundaries",
}


class NoMemoryError(CutlineError):
    """A model cannot be loaded now, and may be later."""


class Servable:
    """Checks the export's files, loads it and runs its warm-up requests.

    Args:
        tuned: Encode frames as `cutline caption` does, in 8 bits on LiteRT, if this machine can.
            Otherwise the graph does everything, as in TensorFlow Serving.
    """

    def __init__(self, folder: Path, tuned: bool = True) -> None:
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
            self._tower = _TunedTower.of(self._description()) if tuned else None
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
        """Returns a signature's outputs. Raises ServingError with TensorFlow's status code."""
        if self._tower is None or name not in _AFTER_ENCODING:
            return self._run_graph(name, inputs)
        seen = self._tower.encode(inputs, every_frame=name == "segment")
        outputs = self._run_graph(_AFTER_ENCODING[name], seen)
        if name != "segment":
            return outputs
        errors = np.where(seen["appearance_count"], b"", BAD_VIDEO.encode()).astype(object)
        return {**seen, **outputs, "error": errors}

    def _description(self) -> str:
        answer = self._run_graph("describe", {"dummy": np.zeros(1, np.int32)})
        return str(answer["description"][0].decode())

    def _run_graph(self, name: str, inputs: Arrays) -> Arrays:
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


@dataclass(frozen=True)
class _TunedTower:
    """An export's image tower, outside its graph."""

    towers: PictureText
    sampling: Sampling
    key_frames: bool

    @classmethod
    def of(cls, description: str) -> Self | None:
        """Returns None unless the very same weights are on this disk, and 8 bits suit them."""
        contract, described = Contract.from_json(description), json.loads(description)
        towers = PICTURE_TEXT.get(contract.backbone)
        if not (towers and towers.in_8_bits and described.get("backbone_weights")) or has_gpu():
            return None
        if [stream.name for stream in contract.streams] != ["appearance"]:
            return None
        try:
            if (status := towers.weights.status()).startswith("missing"):
                raise CutlineError(status)
            if NETWORKS[towers.name].identity() != described["backbone_weights"]:
                raise CutlineError(f"{status}: not the export's weights")
            towers.pictures([contract.sampling.jpeg_of(Image.new("RGB", (1, 1)))])  # Converts it.
        except CutlineError as error:
            log.warning("warning: %s runs in float32, which is slower: %s", towers.name, error)
            return None
        return cls(towers, contract.sampling, described["key_frames"])

    def encode(self, inputs: Arrays, every_frame: bool) -> Arrays:
        """Returns the inputs of `from_features`. A video that cannot be read gets a count of 0."""
        frames, counts = inputs["frames"], inputs["frame_count"].copy()
        places: list[tuple[int, list[int]]] = []  # For each JPEG, the frames that it stands for.

        def jpegs() -> Iterator[bytes]:
            for row, count in enumerate(counts):
                try:
                    video = [self._fitted(jpeg) for jpeg in frames[row, :count]]
                except ServingError:
                    counts[row] = 0
                    if not counts.any():
                        raise
                    continue
                video = as_key_frames(video) if self.key_frames and not every_frame else video
                for jpeg in dict.fromkeys(video):
                    places.append((row, [n for n, other in enumerate(video) if other == jpeg]))
                    yield jpeg

        appearance = np.zeros((*frames.shape, NETWORKS[self.towers.name].width), np.float32)
        for n, vector in enumerate(self.towers.begin(jpegs())):
            appearance[places[n]] = vector
        return {"appearance": appearance, "appearance_count": counts}

    def _fitted(self, jpeg: bytes) -> bytes:
        """Returns a client's JPEG in RGB at the model's size, or refuses it as the graph would."""
        try:
            picture = JpegImageFile(io.BytesIO(jpeg))  # `Image.open` has a size limit of its own.
            if picture.width * picture.height > MAX_PIXELS:
                raise invalid(f"a frame is over the limit of {MAX_PIXELS} pixels")
            picture.load()
        except (OSError, SyntaxError, ValueError) as error:
            raise invalid(f"a frame is not a whole JPEG ({error})") from None
        if (picture.mode, *picture.size) == ("RGB", self.sampling.size, self.sampling.size):
            return jpeg
        return self.sampling.jpeg_of(picture.convert("RGB"))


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
