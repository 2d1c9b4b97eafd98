import re
import shutil
import signal
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.processes import start


@dataclass
class Server:
    target: str
    url: str
    process: object = None


@contextmanager
def serving(*flags):
    process = start("serve", "--port=0", "--rest-api-port=0", *flags)
    try:
        ready = re.fullmatch(r"gRPC at (\S+), REST at (\S+)\n", process.stdout.readline())
        assert ready, process.communicate()
        yield Server(*ready.groups(), process)
    finally:
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)


@pytest.fixture(scope="session")
def server(request, tmp_path_factory):
    """The server named by --target, or else the embedded one with a tiny model."""
    if target := request.config.getoption("--target"):
        host, port = target.rsplit(":", 1)
        rest = request.config.getoption("--rest-target") or f"{host}:{int(port) + 1}"
        yield Server(target, f"http://{rest}")
        return
    with serving("--model-base-path", request.getfixturevalue("job")() / "export") as embedded:
        yield embedded


@pytest.fixture
def base(job, tmp_path):
    """A base path whose version 1 is the tiny boundary model."""
    return shutil.copytree(job() / "export", tmp_path / "models")
