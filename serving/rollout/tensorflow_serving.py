"""Starts the real TensorFlow Serving, by its binary or by Docker."""

import ipaddress
import logging
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import quote

from google.protobuf import text_format
from tensorflow_serving.config import model_server_config_pb2

from pipeline.atomic import write_text
from pipeline.cache import cache_home
from pipeline.errors import CutlineError
from preprocessing.runtime.gpu import driver_sees_gpu
from serving.rollout.base_path import damage
from serving.server.options import ServerOptions
from trainer.export.saved_model import versions

log = logging.getLogger("cutline")
IMAGE = "tensorflow/serving:2.21.0"
CONFIG = Path(__file__).parent / "config"
_BINARY = "tensorflow_model_server"
_SPARE_THREADS = 64  # For status calls and health checks.
_GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"  # Without it, the server takes all of a GPU's memory.
_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_POLL_SECONDS = 0.2  # Between asking whether the model has loaded.


def run(options: ServerOptions, announce: Callable[[str, str], object]) -> int:
    """Runs the server until it ends, and returns its exit status.

    `announce` gets the gRPC and REST addresses once the model is being served.
    """
    options = _with_free_ports(options)
    arguments = command(options, cache_home() / "serving" / str(options.port))
    # By default it would try a broken model for five minutes before it gave up.
    arguments.append("--max_num_load_retries=0")
    log.info("Starting %s", " ".join(arguments))
    # Cutline silences its own TensorFlow, but the server's log is all that says why a load failed.
    quiet = min(os.environ.get(_LOG_LEVEL, "1"), "1")
    environment = {_GROWTH: "true", **os.environ, _LOG_LEVEL: quiet}
    stops: list[int] = []
    with subprocess.Popen(arguments, env=environment) as server, ExitStack() as handlers:

        def stop(number: int, _: object) -> None:
            stops.append(number)
            server.terminate()

        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            handlers.callback(signal.signal, number, signal.signal(number, stop))
        while server.poll() is None and not _is_serving(options):
            time.sleep(_POLL_SECONDS)
        has_served = server.poll() is None
        if has_served:
            announce(
                options.address(options.port), f"http://{options.address(options.rest_api_port)}"
            )
        status = server.wait()
    if stops:
        return 0
    when = "while it served" if has_served else "before it served"
    raise CutlineError(
        f"{options.model_base_path}: TensorFlow Serving ended with status {status} {when} the "
        "model; its own messages, above, say why"
    )


def command(options: ServerOptions, config: Path) -> list[str]:
    """Writes the configuration into the folder `config`, and returns the command that uses it."""
    if options.tls_cert or options.tls_key:
        raise CutlineError("TLS is the embedded server's; put a proxy before TensorFlow Serving")
    if options.key and not options.key_was_made:
        raise CutlineError("TensorFlow Serving takes no key; put a proxy before it")
    base, config = options.model_base_path.resolve(), config.resolve()
    _warn_of_damage(options)
    threads = _threads(options)
    host, ports = _ip_address(options.host), (options.port, options.rest_api_port)
    if not host.is_loopback:
        log.warning(
            "warning: TensorFlow Serving takes no key, and whoever reaches it can make it load "
            "another model; keep it behind a firewall"
        )
    # The binary listens on every interface, and has no flag against that. Docker binds just one.
    if shutil.which(_BINARY) and host.is_unspecified:
        _write_config(options, config, str(base))
        return [_BINARY, *flags(str(config), *ports, threads)]
    docker = (
        subprocess.run(["docker", "info"], capture_output=True) if shutil.which("docker") else None
    )
    if docker is None or docker.returncode:
        if shutil.which(_BINARY):
            raise CutlineError(
                f"{_BINARY} would let in every machine, not only {options.host}; start Docker, "
                "drop --runtime for the embedded server, or allow that with --host 0.0.0.0"
            )
        raise CutlineError(
            f"found neither {_BINARY} nor a running Docker; install one, "
            "or drop --runtime for the embedded server"
        )
    _write_config(options, config, "/models/cutline")
    # Without NVIDIA's container toolkit, Docker refuses --gpus whatever the machine has.
    has_toolkit = b"nvidia" in docker.stdout or shutil.which("nvidia-container-runtime-hook")
    gpu = driver_sees_gpu() and has_toolkit
    bound = f"[{host}]" if host.version == 6 else host
    return [
        *("docker", "run", "--rm", "--init"),
        *(("--gpus", "all", "--env", f"{_GROWTH}=true") if gpu else ()),
        *("--publish", f"{bound}:{options.port}:8500"),
        *("--publish", f"{bound}:{options.rest_api_port}:8501"),
        *("--volume", f"{base}:/models/cutline:ro", "--volume", f"{config}:/config:ro"),
        *("--entrypoint", _BINARY, f"{IMAGE}-gpu" if gpu else IMAGE),
        *flags("/config", 8500, 8501, threads),
    ]


def flags(config: str, port: int, rest_api_port: int, threads: int | None = None) -> list[str]:
    threads = threads or _threads(ServerOptions(Path()))
    return [
        f"--port={port}",
        f"--rest_api_port={rest_api_port}",
        f"--model_config_file={config}/models.config",
        "--enable_batching=true",
        f"--batching_parameters_file={config}/batching.config",
        f"--monitoring_config_file={config}/monitoring.config",
        "--rest_api_timeout_in_ms=120000",
        "--allow_version_labels_for_unavailable_models=true",
        f"--grpc_max_threads={threads}",
        f"--rest_api_num_threads={threads}",
        "--enable_grpc_healthcheck_service=true",
        "--enable_profiler=false",
    ]


def _threads(options: ServerOptions) -> int:
    """A call holds a thread while it waits or runs in one of two batches.

    The server's own default, four for each CPU, refuses calls long before a batch is full.
    """
    return options.max_queue + 2 * options.max_batch_size + _SPARE_THREADS


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Docker takes no host name."""
    try:
        return ipaddress.ip_address(host if ":" in host else socket.gethostbyname(host))
    except (OSError, ValueError) as error:
        raise CutlineError(f"--host {host}: no such address ({error})") from error


def _with_free_ports(options: ServerOptions) -> ServerOptions:
    """Picks a port for each 0, which TensorFlow Serving reads as "none", and refuses a busy one."""
    host = _ip_address(options.host)
    family = socket.AF_INET6 if host.version == 6 else socket.AF_INET
    ports = []
    with ExitStack() as held:  # Both at once, so that they differ.
        for port in options.port, options.rest_api_port:
            try:
                probe = held.enter_context(socket.create_server((str(host), port), family=family))
            except OSError as error:
                raise CutlineError(
                    f"cannot listen on {options.address(port)}; is the port in use? See --port"
                ) from error
            ports.append(probe.getsockname()[1])
    key = None if options.key_was_made else options.key
    return replace(options, port=ports[0], rest_api_port=ports[1], key=key)


def _is_serving(options: ServerOptions) -> bool:
    """Metadata, unlike status, fails until a version is available. REST opens after gRPC."""
    host = _ip_address(options.host)
    address = "localhost" if host.is_unspecified else str(host)
    try:
        with closing(HTTPConnection(address, options.rest_api_port, timeout=5)) as connection:
            connection.request("GET", f"/v1/models/{quote(options.model_name)}/metadata")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False


def _warn_of_damage(options: ServerOptions) -> None:
    newest = list(versions(options.model_base_path).values())[: options.keep_versions]
    for found in filter(None, map(damage, newest)):
        log.warning(
            "warning: %s. TensorFlow Serving does not pass over a broken version; "
            "cutline rollback withdraws it",
            found,
        )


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
