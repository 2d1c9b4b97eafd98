import os
import re
from importlib.metadata import version

import pytest
import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from serving.rollout import model_server
from serving.server.options import ServerOptions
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


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """The command for a stand-in Docker that describes itself as `info`."""

    def command(info="", **options):
        for name in "docker", "nvidia-smi":
            (tmp_path / name).write_text(f"#!/bin/sh\necho {info}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        return " ".join(model_server.command(ServerOptions(tmp_path, **options), tmp_path / "c"))

    return command


def test_docker_gets_an_address_and_real_ports(docker):
    command = docker(host="localhost", port=0, rest_api_port=0)
    assert len(set(re.findall(r"--publish 127\.0\.0\.1:([1-9]\d*):850[01]", command))) == 2


def test_there_is_a_thread_for_every_video_that_may_wait(docker):
    threads = re.findall(r"--(?:grpc_max|rest_api_num)_threads=(\d+)", docker(max_queue=1000))
    assert len(threads) == 2 and min(map(int, threads)) > 1000


@pytest.mark.parametrize(("card", "info"), [(True, "nvidia"), (True, "runc"), (False, "nvidia")])
def test_docker_is_asked_for_a_gpu_only_if_it_can_give_one(docker, card, info, monkeypatch):
    monkeypatch.setattr(model_server, "driver_sees_gpu", lambda: card)
    assert ("--gpus all" in docker(info)) == (card and info == "nvidia")


def test_kubernetes_can_update_with_one_gpu_and_probe_over_grpc():
    _, deployment, _ = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    assert deployment["spec"]["strategy"]["rollingUpdate"] == {"maxUnavailable": 1, "maxSurge": 0}
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["livenessProbe"]["grpc"] == {"port": 8500}
    assert "--enable_grpc_healthcheck_service=true" in container["args"]
