import re
import socket
import sys
from importlib.metadata import version

import pytest
import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from pipeline.errors import CutlineError
from serving.rollout import tensorflow_serving
from serving.server.background import BackgroundServer
from serving.server.options import ServerOptions
from tests.conftest import ROOT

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
    assert model_in(tensorflow_serving.CONFIG).name == "cutline"
    for name, fields in FIELDS.items():
        assert (
            set(re.findall(r"(\w+) ?[{:]", (tensorflow_serving.CONFIG / name).read_text()))
            == fields
        )


def test_compose_and_kubernetes_run_the_pinned_server_with_that_configuration():
    assert version("tensorflow-serving-api").startswith(tensorflow_serving.IMAGE.split(":")[1][:4])
    flags = tensorflow_serving.flags("/config", 8500, 8501)
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    assert {s["image"] for s in services.values()} == {
        tensorflow_serving.IMAGE,
        f"{tensorflow_serving.IMAGE}-gpu",
    }
    assert all(service["command"] == flags for service in services.values())

    config, deployment, *_ = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    assert config["data"] == {
        path.name: path.read_text() for path in tensorflow_serving.CONFIG.iterdir()
    }
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["args"]) == (f"{tensorflow_serving.IMAGE}-gpu", flags)


STAND_IN = """
import http.server, os, pathlib, re, sys
if sys.argv[1:] == ["info"]:
    sys.exit()
arguments = " ".join(sys.argv)
pathlib.Path(sys.argv[0]).with_name("called").write_text(arguments)
if os.environ.get("BROKEN"):
    sys.exit("Loading servable failed" if os.environ["TF_CPP_MIN_LOG_LEVEL"] < "3" else 255)

class Loading(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked = getattr(self.server, "asked", 0) + 1
        if self.server.asked > 2:
            pathlib.Path(sys.argv[0]).with_name("loaded").write_text(self.path)
        self.send_response(200 if self.server.asked > 2 else 404)
        self.end_headers()

port = int(re.search(r"(\\d+):8501", arguments)[1])
http.server.HTTPServer(("127.0.0.1", port), Loading).serve_forever()
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a Docker on PATH whose model takes a moment to load. Returns the flags that use it."""
    (tmp_path / "models/7").mkdir(parents=True)
    (tmp_path / "docker").write_text(f"#!{sys.executable}{STAND_IN}")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")
    return "--runtime=tensorflow-serving", f"--model-base-path={tmp_path}/models"


@pytest.mark.slow
def test_addresses_are_printed_once_the_model_is_served(stand_in, tmp_path, cache):
    with BackgroundServer(
        *stand_in, "--host=localhost", "--model-name=mine", "--label=a=7"
    ) as server:
        assert (tmp_path / "loaded").read_text() == "/v1/models/mine/metadata"
    assert server.process.returncode == 0
    port, rest_port = (address.rpartition(":")[2] for address in (server.target, server.url))
    published = f"--publish 127.0.0.1:{port}:8500 --publish 127.0.0.1:{rest_port}:8501"
    assert published in (tmp_path / "called").read_text() and len({port, rest_port, "0"}) == 3
    model = model_in(cache / "serving" / port)
    assert (model.name, model.base_path) == ("mine", "/models/cutline")
    assert dict(model.version_labels) == {"a": 7}
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(rest_port)))


@pytest.mark.slow
def test_a_model_that_does_not_load_is_reported(stand_in, monkeypatch, capfd):
    monkeypatch.setenv("BROKEN", "1")
    with pytest.raises(CutlineError, match="did not start"):
        BackgroundServer(*stand_in)
    err = capfd.readouterr().err
    assert "Loading servable failed" in err and "before it served the model" in err


def test_another_server_on_the_port_is_not_taken_for_ours(stand_in, cutline):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        cutline("serve", *stand_in, "--port=0", f"--rest-api-port={port}").refused(port, "in use")


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """The command that is chosen among stand-in `programs`. Docker describes itself as `info`."""

    def command(info="", programs=("docker",), **options):
        for name in *programs, "nvidia-smi":
            (tmp_path / name).write_text(f"#!/bin/sh\necho {info}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        return " ".join(
            tensorflow_serving.command(ServerOptions(tmp_path, **options), tmp_path / "c")
        )

    return command


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::1", "192.0.2.7"])
def test_the_binary_is_started_only_where_every_interface_was_asked_for(docker, host, tmp_path):
    with pytest.raises(CutlineError, match="found neither"):
        docker(programs=[], host=host)
    with pytest.raises(CutlineError, match="every machine"):
        docker(programs=["tensorflow_model_server"], host=host)
    assert docker(host=host).startswith("docker run")
    assert docker(host="0.0.0.0").startswith("tensorflow_model_server --port=8500")
    assert model_in(tmp_path / "c").base_path == str(tmp_path)


def test_the_profiler_is_off_and_only_labelled_pods_may_call():
    assert "--enable_profiler=false" in tensorflow_serving.flags("/config", 8500, 8501)
    _, deployment, _, policy = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    assert policy["spec"]["podSelector"] == deployment["spec"]["selector"]
    (rule,) = policy["spec"]["ingress"]
    assert rule["from"] == [{"podSelector": {"matchLabels": {"cutline-client": "true"}}}]


def test_there_is_a_thread_for_every_video_that_may_wait(docker):
    threads = re.findall(r"--(?:grpc_max|rest_api_num)_threads=(\d+)", docker(max_queue=1000))
    assert len(threads) == 2 and min(map(int, threads)) > 1000


@pytest.mark.parametrize(("card", "info"), [(True, "nvidia"), (True, "runc"), (False, "nvidia")])
def test_docker_is_asked_for_a_gpu_only_if_it_can_give_one(docker, card, info, monkeypatch):
    monkeypatch.setattr(tensorflow_serving, "driver_sees_gpu", lambda: card)
    assert ("--gpus all" in docker(info)) == (card and info == "nvidia")


def test_kubernetes_can_update_with_one_gpu_and_probe_over_grpc():
    _, deployment, *_ = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    assert deployment["spec"]["strategy"]["rollingUpdate"] == {"maxUnavailable": 1, "maxSurge": 0}
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["livenessProbe"]["grpc"] == {"port": 8500}
    assert "--enable_grpc_healthcheck_service=true" in container["args"]
