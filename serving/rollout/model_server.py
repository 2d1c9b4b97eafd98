"""Starts the real TensorFlow Serving, by its binary or by Docker."""

import logging
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NoReturn

from google.protobuf import text_format
from tensorflow_serving.config import model_server_config_pb2

from pipeline.atomic import write_text
from pipeline.cache import cache_home
from pipeline.errors import CutlineError
from serving.rollout.base_path import versions
from serving.server.options import ServerOptions

log = logging.getLogger("cutline")
IMAGE = "tensorflow/serving:2.21.0"
CONFIG = Path(__file__).parent / "config"
_BINARY = "tensorflow_model_server"


def run(options: ServerOptions) -> NoReturn:
    """Replaces this process with the server, so that signals reach it."""
    arguments = command(options, cache_home() / "serving" / str(options.port))
    log.info("Starting %s", " ".join(arguments))
    os.execvp(arguments[0], arguments)


def command(options: ServerOptions, config: Path) -> list[str]:
    """Writes the configuration into the folder `config`, and returns the command that uses it."""
    if options.tls_cert or options.tls_key:
        raise CutlineError("TLS is the embedded server's; put a proxy before TensorFlow Serving")
    base, config = options.model_base_path.resolve(), config.resolve()
    if shutil.which(_BINARY):
        log.warning("warning: %s listens on every interface, whatever --host says", _BINARY)
        _write_config(options, config, str(base))
        return [_BINARY, *flags(str(config), options.port, options.rest_api_port)]
    if (
        not shutil.which("docker")
        or subprocess.run(["docker", "info"], capture_output=True).returncode
    ):
        raise CutlineError(
            f"found neither {_BINARY} nor a running Docker; install one, "
            "or drop --runtime for the embedded server"
        )
    _write_config(options, config, "/models/cutline")
    gpu = bool(shutil.which("nvidia-smi"))
    return [
        *("docker", "run", "--rm", "--init", *(("--gpus", "all") if gpu else ())),
        *("--publish", f"{options.address(options.port)}:8500"),
        *("--publish", f"{options.address(options.rest_api_port)}:8501"),
        *("--volume", f"{base}:/models/cutline:ro", "--volume", f"{config}:/config:ro"),
        *("--entrypoint", _BINARY, f"{IMAGE}-gpu" if gpu else IMAGE),
        *flags("/config", 8500, 8501),
    ]


def flags(config: str, port: int, rest_api_port: int) -> list[str]:
    return [
        f"--port={port}",
        f"--rest_api_port={rest_api_port}",
        f"--model_config_file={config}/models.config",
        "--enable_batching=true",
        f"--batching_parameters_file={config}/batching.config",
        f"--monitoring_config_file={config}/monitoring.config",
        "--rest_api_timeout_in_ms=120000",
        "--allow_version_labels_for_unavailable_models=true",
    ]


def _write_config(options: ServerOptions, folder: Path, base_path: str) -> None:
    server = model_server_config_pb2.ModelServerConfig()
    model = text_format.Parse(
        (CONFIG / "models.config").read_text(), server
    ).model_config_list.config[0]
    model.name, model.base_path = options.model_name, base_path
    model.model_version_policy.latest.num_versions = options.keep_versions
    if options.labels:  # It has no policy for "the newest, and these".
        newest = list(versions(options.model_base_path))[: options.keep_versions]
        log.warning("warning: with labels, TensorFlow Serving does not follow later pushes")
        model.model_version_policy.specific.versions.extend(
            sorted({*newest, *options.labels.values()})
        )
        model.version_labels.update(options.labels)
    write_text(folder / "models.config", text_format.MessageToString(server))

    batching = (CONFIG / "batching.config").read_text()
    for name, value in {
        "max_batch_size": options.max_batch_size,
        "batch_timeout_micros": 1000 * options.batch_timeout_ms,
        "max_enqueued_batches": max(1, options.max_queue // options.max_batch_size),
    }.items():
        batching = re.sub(rf"{name} .*", f"{name} {{ value: {value} }}", batching)
    write_text(folder / "batching.config", batching)
    write_text(folder / "monitoring.config", (CONFIG / "monitoring.config").read_text())
