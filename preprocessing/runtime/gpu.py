"""Where networks run: whether there is a usable GPU, and the device and precision chosen."""

import ctypes
import functools
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pipeline.errors import CutlineError


def has_gpu() -> bool:
    """Whether TensorFlow can really use a GPU. Call it before TensorFlow's first operation.

    Without a driver, a card or the CUDA libraries it answers at once, and imports no TensorFlow.
    """
    return bool(usable_gpus())


@functools.cache
def usable_gpus() -> tuple[str, ...]:
    """The names of the GPUs that TensorFlow sees. Each is set to take memory as it needs it."""
    if not (driver_sees_gpu() and has_cuda_libraries()):
        return ()
    load_cusolver()
    import tensorflow as tf

    devices, experimental = tf.config.get_visible_devices("GPU"), tf.config.experimental
    with suppress(RuntimeError, ValueError):  # The program around us has set them up already.
        for device in devices:
            experimental.set_memory_growth(device, True)
    return tuple(experimental.get_device_details(d).get("device_name", d.name) for d in devices)


def gpu_status() -> str:
    """One line on where TensorFlow will run, and on what would give it the GPU."""
    if names := usable_gpus():
        return f"TensorFlow uses {', '.join(names)}"
    if not driver_sees_gpu():
        return "no NVIDIA GPU is visible, so everything runs on the CPU"
    if not has_cuda_libraries():
        return "a GPU is here, but not CUDA, so everything runs on the CPU: pip install '.[gpu]'"
    return (
        "TensorFlow cannot use the GPU, so everything runs on the CPU; "
        "TF_CPP_MIN_LOG_LEVEL=0 shows why"
    )


def driver_sees_gpu() -> bool:
    """Asks NVIDIA's driver, which heeds CUDA_VISIBLE_DEVICES as nvidia-smi does not."""
    driver, count = _library("libcuda.so.1"), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return False
    return count.value > 0


def has_cuda_libraries() -> bool:
    return bool(_from_pip("cuda_runtime/lib/libcudart.so.12") or _library("libcudart.so.12"))


def load_cusolver() -> None:
    """TensorFlow 2.21 looks in pip's folder of every CUDA library but this one.

    It then stays on the CPU in silence. A library that is already loaded needs no looking for.
    """
    if path := _from_pip("cusolver/lib/libcusolver.so.11"):
        _library(str(path))


@contextmanager
def naming_lack_of_memory(advice: str) -> Iterator[None]:
    """TensorFlow's report of exhausted memory, pages long, becomes one line with `advice`."""
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")
        if tf is None or not isinstance(error, tf.errors.ResourceExhaustedError):
            raise
        raise CutlineError(f"out of {'GPU ' if has_gpu() else ''}memory; {advice}") from error


def _from_pip(name: str) -> Path | None:
    spec = importlib.util.find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    return next((path for folder in folders if (path := Path(folder, name)).exists()), None)


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


@dataclass(frozen=True)
class Runtime:
    """A device and a precision.

    Attributes:
        device: On "cpu", networks are converted for LiteRT and take one input at a time on each
            core. On "gpu", they are Keras graphs and take batches. That route also runs, more
            slowly, on a machine with no GPU.
        in_8_bits: Whether weights are multiplied as integers, which only "cpu" can do.
    """

    device: Literal["cpu", "gpu"]
    in_8_bits: bool = False

    @classmethod
    def here(cls, in_8_bits: bool) -> Self:
        """This machine's GPU if it has one, and otherwise its CPU, in 8 bits if they are wanted."""
        return cls("gpu") if has_gpu() else cls("cpu", in_8_bits)
