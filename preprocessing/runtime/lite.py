"""Runs Keras code on a CPU with LiteRT, which starts in a fraction of TensorFlow's time.

The code is traced and converted once, in a process of its own, and the result is cached. So each
network has one definition, and the caller never imports TensorFlow. A transformer in 8 bits goes
one step further, to ONNX Runtime, which multiplies them faster.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.atomic import locked
from pipeline.cache import cache_home
from pipeline.errors import CorruptError, CutlineError
from pipeline.manifest import Format, fingerprint
from pipeline.parallel import usable_cores

log = logging.getLogger("cutline")
Input = tuple[Sequence[int | None], str]
"""A shape, in which None is any length, and a type such as "float32"."""
Make = Callable[[], tuple[Callable[..., Any], Sequence[Input]]]
PRECISE = "stays_in_float32"
"""Give a large Keras variable this attribute, and 8 bits spare it."""
_FORMAT = Format("converted network", 1)
_LITERT, _ONNX = "network.tflite", "network.onnx"
_MOST_WORKERS = 8  # Each holds its own copy of the weights, so more cores share a worker.
_starting = threading.Lock()


def converted(
    name: str,
    key: Any,
    make: Make,
    *,
    in_8_bits: bool = True,
    is_transformer: bool = False,
    threads: int = 1,
) -> Callable[..., Any]:
    """A function of NumPy arrays that gives an array, or a tuple of them. Threads may share it.

    Args:
        name: What the user is told is being converted.
        key: All that decides the result, as JSON can hold it: the weights' digest, the shapes, and
            a number to raise when the code changes.
        make: Builds the layers, and returns a function of tensors with its inputs. It is pickled,
            so it is a module's own function or a `functools.partial` of one.
        in_8_bits: Multiply by weights in integers, with a scale for each row and column.
        is_transformer: It has only the operations that `onnx_graph` knows.
        threads: How many each call uses.
    """
    folder = _folder(name, key, in_8_bits)
    path = folder / (_ONNX if is_transformer and in_8_bits else _LITERT)
    if not _is_whole(path):
        with locked(folder.parent, wait=True):
            if not _is_whole(path):
                again = "again, since its file was damaged" if folder.exists() else "once"
                log.info("Converting %s for this processor, %s", name, again)
                _convert(name, make, in_8_bits, path)
    return _Session(path, threads) if path.name == _ONNX else _Network(path, threads)


def workers() -> int:
    """Returns how many inputs of a backbone to run side by side."""
    return min(usable_cores(), _MOST_WORKERS)


def threads_per_worker() -> int:
    return -(-usable_cores() // _MOST_WORKERS)


def is_converted(name: str, key: Any, in_8_bits: bool = True) -> bool:
    return _folder(name, key, in_8_bits).exists()


def _folder(name: str, key: Any, in_8_bits: bool) -> Path:
    """Where the network that `converted` makes of these arguments is kept."""
    digest = fingerprint([name, key, in_8_bits])
    return cache_home() / "converted" / f"v{_FORMAT.version}" / digest / "network"


def _is_whole(path: Path) -> bool:
    """By its checksum: LiteRT would run damaged weights without a word."""
    try:
        return path.name in _FORMAT.read(path.parent)["files"]
    except CorruptError:
        return False


def _convert(name: str, make: Make, in_8_bits: bool, path: Path) -> None:
    environment = {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path]),
        "KERAS_BACKEND": "tensorflow",
        "CUDA_VISIBLE_DEVICES": "",
    }
    with _FORMAT.write(path.parent, {"name": name}) as draft:
        network = draft / path.name
        done = subprocess.run(
            [sys.executable, "-P", "-m", "preprocessing.runtime.conversion"],
            input=pickle.dumps((make, in_8_bits, network)),
            env=os.environ | environment,
            capture_output=True,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            log.debug("%s", said)
            killed = "it was killed, probably for want of memory"
            cause = killed if done.returncode == -9 else said.rpartition("\n")[2][:300]
            raise CutlineError(f"{path.parent}: cannot convert {name}: {cause}")


class _Session:
    """A network on ONNX Runtime."""

    def __init__(self, path: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Or each session's threads would keep their cores busy while another session runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._types = {
            one.name: np.float32 if "float" in one.type else np.int32
            for one in self._session.get_inputs()
        }

    def __call__(self, *arrays: Any) -> Any:
        pairs = zip(self._types.items(), arrays, strict=True)
        results = self._session.run(None, {name: np.asarray(x, kind) for (name, kind), x in pairs})
        return tuple(results) if len(results) > 1 else results[0]


class _Network:
    """An interpreter serves one call at a time, so there are as many as there are callers."""

    def __init__(self, path: Path, threads: int) -> None:
        self._path, self._threads = path, threads
        self._idle: list[Any] = []

    def __call__(self, *arrays: Any) -> Any:
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = self._start()
        inputs = sorted(interpreter.get_input_details(), key=_place)
        pairs = [(i, np.asarray(x, i["dtype"])) for i, x in zip(inputs, arrays, strict=True)]
        if resized := [(i, x) for i, x in pairs if tuple(i["shape"]) != x.shape]:
            for one, array in resized:
                interpreter.resize_tensor_input(one["index"], array.shape, strict=True)
            interpreter.allocate_tensors()
        for one, array in pairs:
            interpreter.set_tensor(one["index"], array)
        interpreter.invoke()
        outputs = sorted(interpreter.get_output_details(), key=_place)
        results = tuple(interpreter.get_tensor(output["index"]) for output in outputs)
        self._idle.append(interpreter)
        return results if len(results) > 1 else results[0]

    def _start(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(str(self._path), num_threads=self._threads)
        with _starting, _without_greeting():
            interpreter.allocate_tensors()
        return interpreter


def _place(tensor: dict[str, Any]) -> int:
    """Inputs and outputs are named NAME, NAME_1, NAME_2 and so on."""
    return int(tensor["name"].partition("_")[2] or 0)


@contextmanager
def _without_greeting() -> Iterator[None]:
    """LiteRT announces itself on file descriptor 2, and has no setting against that."""
    saved = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            held.seek(0)
            os.write(2, b"".join(line for line in held if not line.startswith(b"INFO: Created")))
