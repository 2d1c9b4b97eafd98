"""No dependency reports on the user. benchmarks/privacy.py watches every command's system calls."""

import os

import pytest

from pipeline.telemetry import OPT_OUTS
from tests.processes import python

RUN_A_NETWORK = """
import onnxruntime, onnxruntime.datasets
onnxruntime.InferenceSession(onnxruntime.datasets.get_example("mul_1.onnx"))
"""


@pytest.fixture
def fresh(tmp_path):
    """The environment of a user who has opted out of nothing, and whose home is empty."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    return {**kept, **dict.fromkeys(OPT_OUTS, "0"), "HOME": str(tmp_path)}


@pytest.mark.parametrize("entry", ["cutline", "trainer.task", "serving.server.background"])
def test_onnx_runtime_writes_no_device_id(fresh, tmp_path, entry):
    python(f"import {entry}\n{RUN_A_NETWORK}", env=fresh)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("first", ["pass", "import huggingface_hub.constants"])
def test_the_hub_is_told_nothing_of_the_machine(fresh, first):
    code = f"{first}\nimport cutline\nfrom huggingface_hub import constants as hub\n"
    assert python(f"{code}print(hub.HF_HUB_DISABLE_TELEMETRY)", env=fresh) == "True\n"
