import functools
import gc
import http.server
import os
import shutil
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from cutline import cli
from pipeline.errors import CutlineError
from preprocessing.backbones.weights import SIGLIP2
from preprocessing.datasets import shapes
from trainer.startup.quiet import quieten_tensorflow

quieten_tensorflow()
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
ROOT = Path(__file__).parents[1]
SLOW_FIXTURES = {"job", "siglip", "java", "server"}


def pytest_configure(config):
    """Workers inherit this. With one for each core, more threads would only wait on each other."""
    if config.getoption("numprocesses", None):
        for library in "OMP_NUM", "OPENBLAS_NUM", "TF_NUM_INTRAOP", "TF_NUM_INTEROP":
            os.environ.setdefault(f"{library}_THREADS", "1")
    # Nothing here runs for long enough to repay a compiler's optimisations, or freeing memory.
    os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x4000000")


def pytest_collection_finish():
    """Tracing makes millions of objects, and TensorFlow copies the stack for each operation."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    if "keras" in sys.modules:
        sys.modules["keras"].config.disable_traceback_filtering()
        sys.modules["tensorflow"].debugging.disable_traceback_filtering()


def pytest_addoption(parser):
    parser.addoption("--target", help="run the protocol tests against this gRPC HOST:PORT")
    parser.addoption("--rest-target", help="its REST address (default: the next port)")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests whose fixtures make them slow, or need the datasets."""
    for item in items:
        fixtures = set(getattr(item, "fixturenames", ()))
        if fixtures & SLOW_FIXTURES:
            item.add_marker("slow")
        if "shared" in fixtures:
            item.add_marker("real_data")


def unavailable(reason):
    """Skips the test, except in CI, which provides everything."""
    pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With CUTLINE_NO_SKIPS, a skip fails, however it came about."""
    report = yield
    if report.skipped and os.environ.get("CUTLINE_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CUTLINE_NO_SKIPS: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A folder that parallel workers share, so that nothing slow is made twice."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def cache(home):
    """Fresh, but for the converted networks if CUTLINE_TEST_CONVERTED names a folder for them."""
    folder = home / "cache"
    if converted := os.environ.get("CUTLINE_TEST_CONVERTED"):
        folder.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (folder / "converted").symlink_to(converted)
    with mock.patch.dict(os.environ, CUTLINE_CACHE=str(folder), CUTLINE_DATA=str(home / "data")):
        yield folder


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("CUTLINE_TEST_DATA", ROOT.parent / "shared"))
    if not (folder / "msvd").is_dir():
        unavailable(f"needs the real datasets in {folder}")
    return folder


@pytest.fixture(scope="session")
def real_clips(shared):
    """Three clips of the training split."""
    return sorted((shared / "msvd" / "YouTubeClips").iterdir())[1:8:3]


@pytest.fixture(scope="session")
def siglip():
    try:
        SIGLIP2.digest()
    except CutlineError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def java():
    if not shutil.which("java"):
        unavailable("needs Java")


@pytest.fixture
def publisher(tmp_path_factory, monkeypatch):
    """A folder that a local server offers in place of C3D's and fastText's publishers."""
    folder = tmp_path_factory.mktemp("published")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.delenv("CUTLINE_C3D_DIR", raising=False)
        monkeypatch.setattr("preprocessing.backbones.weights.C3D_RELEASE", url)
        monkeypatch.setattr("preprocessing.text.word_vectors.FASTTEXT_URL", f"{url}/model.bin.gz")
        yield folder
        server.shutdown()


@pytest.fixture
def no_java(monkeypatch):
    monkeypatch.setattr("trainer.metrics.coco.has_java", lambda: False)


@dataclass
class Result:
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Exit status 2, and a last line that holds each of `words`."""
        assert self.status == 2 and "Traceback" not in self.err, self
        last = self.err.splitlines()[-1]
        assert last.startswith("error: ") and all(str(word) in last for word in words), last


@pytest.fixture
def cutline(capsys):
    """Runs the command in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = cli.main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def tiny_shapes(home):
    folder = home / "tiny-shapes"
    shapes.generate(folder, {"train": 200, "val": 12, "test": 8})
    return folder


@pytest.fixture(scope="session")
def clips(tiny_shapes):
    return sorted((tiny_shapes / "videos").glob("test-*"))


@pytest.fixture(scope="session")
def job(tiny_shapes, home, tmp_path_factory):
    """`job(model, epochs)`: a finished job on the tiny dataset. Copy it before changing it."""
    own = tmp_path_factory.mktemp("jobs")  # An export locks its job, so workers have copies.

    def trained(model="boundary", epochs=12):
        folder = home / f"{model}-{epochs}"
        flags = [f"--data-dir={tiny_shapes}", f"--job-dir={folder}", f"--epochs={epochs}"]
        without_java = mock.patch("trainer.metrics.coco.has_java", return_value=False)
        with FileLock(f"{folder}.lock"), without_java:
            if not (folder / "export/1").exists():
                assert cli.main(["train", "--dataset=shapes", f"--model={model}", *flags]) == 0
        if not (own / folder.name).exists():
            shutil.copytree(folder, own / folder.name)
        return own / folder.name

    return trained
