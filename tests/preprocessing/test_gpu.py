"""No GPU is needed: NVIDIA's libraries and TensorFlow's list of devices are stood in for."""

import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from pipeline.errors import CutlineError
from preprocessing.runtime import gpu


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A card, its driver, and pip's CUDA libraries."""
    for name in "cuda_runtime/lib/libcudart.so.12", "cusolver/lib/libcusolver.so.11":
        (tmp_path / "nvidia" / name).parent.mkdir(parents=True)
        (tmp_path / "nvidia" / name).touch()
    (tmp_path / "nvidia/__init__.py").touch()
    state = SimpleNamespace(cards=1, loaded=[], tf=mock.Mock(), folder=tmp_path)

    def count(pointer):
        pointer._obj.value = state.cards
        return 0

    def library(name):
        state.loaded.append(name.rpartition("/")[2])
        driver = SimpleNamespace(cuInit=lambda _: 0, cuDeviceGetCount=count)
        return driver if name == "libcuda.so.1" else None

    card, config = SimpleNamespace(name="GPU:0"), state.tf.config
    config.get_visible_devices.side_effect = lambda _: (
        [card] * ("libcusolver.so.11" in state.loaded)
    )
    config.experimental.get_device_details.return_value = {"device_name": "Card"}
    monkeypatch.setattr(gpu, "_library", library)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    monkeypatch.setitem(sys.modules, "tensorflow", state.tf)
    gpu.usable_gpus.cache_clear()
    yield state
    gpu.usable_gpus.cache_clear()


def test_cusolver_is_loaded_first_and_memory_grows(machine):
    assert gpu.has_gpu() and gpu.gpu_status() == "TensorFlow uses Card"
    machine.tf.config.experimental.set_memory_growth.assert_called_once_with(mock.ANY, True)


def test_a_driver_without_a_card_is_no_gpu(machine):
    machine.cards = 0
    assert not gpu.has_gpu() and "no NVIDIA GPU" in gpu.gpu_status() and not machine.tf.mock_calls


def test_a_card_without_cuda_is_no_gpu(machine):
    (machine.folder / "nvidia/cuda_runtime/lib/libcudart.so.12").unlink()
    assert not gpu.has_gpu() and "[gpu]" in gpu.gpu_status() and not machine.tf.mock_calls


def test_a_card_that_tensorflow_does_not_see_is_no_gpu(machine):
    machine.tf.config.get_visible_devices.side_effect = lambda _: []
    assert not gpu.has_gpu() and "cannot use the GPU" in gpu.gpu_status()


def test_exhausted_memory_is_one_line(machine):
    machine.tf.errors.ResourceExhaustedError = BufferError
    with (
        pytest.raises(CutlineError, match=r"^out of GPU memory; try less$"),
        gpu.naming_lack_of_memory("try less"),
    ):
        raise BufferError("pages\nand pages")
