import os
import re
from importlib.metadata import version

import pytest
import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from serving.rollout import model_server
from tests.conftest import ROOT
from tests.processes import finish

# From TF Serving's session_bundle_config.proto and monitoring_config.proto, which its wheel lacks.
FIELDS = {
    "batching.config": {
        *("max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads"),
        *("pad_variable_length_inputs", "value"),
    },
    "monitoring.config": {"prometheus_config", "enable", "path"},
}


def model_in(folder):
    config = text_format.Parse((folder / "models.config").read_text(), ModelServerConfig())
    return config.model_config_list.config[0]


def test_the_configuration_uses_tf_servings_fields():
    assert model_in(model_server.CONFIG).name == "cutline"
    for name, fields in FIELDS.items():
        assert set(re.findall(r"(\w+) ?[{:]", (model_server.CONFIG / name).read_text())) == fields


def test_compose_and_kubernetes_run_the_pinned_server_with_that_configuration():
    assert version("tensorflow-serving-api").startswith(model_server.IMAGE.split(":")[1][:4])
    flags = model_server.flags("/config", 8500, 8501)
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    assert {s["image"] for s in services.values()} == {
        model_server.IMAGE,
        f"{model_server.IMAGE}-gpu",
    }
    assert all(service["command"] == flags for service in services.values())

    config, deployment, _ = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    assert config["data"] == {path.name: path.read_text() for path in model_server.CONFIG.iterdir()}
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["args"]) == (f"{model_server.IMAGE}-gpu", flags)


@pytest.mark.parametrize("program", ["tensorflow_model_server", "docker", "neither"])
def test_the_real_runtime_is_started_by_whichever_is_there(program, tmp_path, cache):
    (tmp_path / "models/7").mkdir(parents=True)
    (tmp_path / program).write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / program).chmod(0o755)
    flags = (
        f"--model-base-path={tmp_path}/models",
        "--port=9000",
        "--model-name=mine",
        "--label=a=7",
    )
    env = {**os.environ, "PATH": str(tmp_path)}
    status, out, err = finish("serve", "--runtime=tensorflow-serving", *flags, env=env)
    if program == "neither":
        assert status == 2 and "embedded server" in err
        return
    model = model_in(cache / "serving/9000")
    assert (model.name, dict(model.version_labels)) == ("mine", {"a": 7})
    assert ("--publish 127.0.0.1:9000:8500" if program == "docker" else "--port=9000") in out
    assert model.base_path == ("/models/cutline" if program == "docker" else f"{tmp_path}/models")
