"""Every flag that names an output, pointed at something of the user's."""

import json
import resource
import shutil
import signal
from contextlib import contextmanager

import pytest

from preprocessing.datasets import shapes
from trainer.export.saved_model import versions

pytestmark = pytest.mark.usefixtures("no_java")
PREPROCESS = "preprocess", "--dataset=shapes", "--model=gru-eve"


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return folder


@contextmanager
def untouched(folder):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before = contents()
    yield
    assert contents() == before


@contextmanager
def small_disk(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture(scope="module")
def few_shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few-shapes")
    shapes.generate(folder, {"train": 3, "val": 1, "test": 1})
    return folder


@pytest.mark.parametrize(
    "call",
    [
        "report JOB --output",
        "boundaries --job-dir JOB --plot",
        "caption CLIP --job-dir JOB --plot",
        "caption CLIP --job-dir JOB --output",
    ],
)
def test_a_file_flag_takes_neither_a_folder_nor_a_users_file(call, cutline, job, clips, tmp_path):
    words = [{"JOB": job(), "CLIP": clips[0]}.get(word, word) for word in call.split()]
    name = "out.png" if "--plot" in call else "out.txt"
    with untouched(put(tmp_path, name, f"folder/{name}/kept")):
        cutline(*words, tmp_path / name).refused(name, "--overwrite")
        cutline(*words, tmp_path / "folder" / name, "--overwrite").refused(name, "folder")
        cutline(*words, f"{tmp_path}/folder/").refused("folder")


def test_a_plot_is_drawn_again_but_never_over_its_input(cutline, job, clips, tmp_path):
    plot, flags = put(tmp_path, "a.jpg") / "a.jpg", ("--job-dir", job(), "--plot")
    assert cutline("caption", clips[0], *flags, plot, "--overwrite").status == 0
    assert cutline("caption", clips[1], *flags, plot).status == 0
    with untouched(tmp_path):
        cutline("caption", plot, *flags, plot, "--overwrite").refused("a.jpg", "input")


@pytest.mark.parametrize(
    "name",
    ["export/1/a", "checkpoints/7/a", "metrics.json", "predictions.json", "log.jsonl", "job.json"],
)
def test_training_leaves_a_folder_that_is_no_job(name, cutline, few_shapes, tmp_path):
    flags = "--dataset=shapes", f"--data-dir={few_shapes}", f"--job-dir={tmp_path}"
    with untouched(put(tmp_path, name)):
        cutline("train", *flags).refused(name.split("/")[0], "--job-dir")
        cutline("export", "--job-dir", tmp_path).refused(tmp_path)


def test_a_job_keeps_what_was_edited_and_drops_what_a_kill_left(
    cutline, job, tiny_shapes, tmp_path
):
    copy = shutil.copytree(job("gru-mp", 1), tmp_path / "job")
    put(copy, "metrics.json", "log.jsonl", "notes.txt", "checkpoints/.partial-0123456789ab/a")
    flags = "--dataset=shapes", f"--data-dir={tiny_shapes}", "--model=gru-mp", "--epochs=1"
    assert cutline("train", *flags, f"--job-dir={copy}").status == 0
    for name in "metrics.json", "log.jsonl":
        assert (copy / f"kept-1-{name}").read_text() == "mine"
        assert json.loads((copy / name).read_text()).keys() & {"test", "epoch"}
    assert (copy / "notes.txt").exists() and not list(copy.rglob(".partial-*"))


def test_an_export_does_not_take_a_users_folder_in_a_job(cutline, job, tmp_path):
    copy = shutil.copytree(job("gru-mp", 1), tmp_path / "job", ignore=lambda *_: ["export"])
    with untouched(put(copy / "export", "1/photo.jpg")):
        cutline("export", "--job-dir", copy).refused("export/1", "did not write")


@pytest.mark.parametrize(
    "name", ["train-00000.tfrecord", "val-old.tfrecord", "failures.jsonl", "manifest.json"]
)
def test_records_replace_no_file(name, cutline, few_shapes, tmp_path):
    flags = *PREPROCESS, f"--data-dir={few_shapes}"
    with untouched(put(tmp_path, name)):
        cutline(*flags, f"--output={tmp_path}").refused(name)
        cutline(*flags, f"--output={tmp_path / name}").refused(name)


def test_records_that_met_a_full_disk_are_finished_by_a_rerun(cutline, few_shapes, tmp_path):
    flags = *PREPROCESS, f"--data-dir={few_shapes}"
    assert cutline(*flags).status == 0  # Fills the feature cache.
    with small_disk(3000):
        result = cutline(*flags, f"--output={tmp_path}")
    result.refused(tmp_path, "File too large")
    assert cutline(*flags, f"--output={put(tmp_path, 'notes.txt')}").status == 0
    assert len(list(tmp_path.iterdir())) == 5  # Three shards, the manifest and the notes.


def test_numbered_folders_are_not_taken_for_versions(cutline, job, tmp_path):
    base = "--model-base-path", put(tmp_path, "2023/a.jpg", "2024/b.jpg")
    with untouched(tmp_path):
        cutline("rollback", *base).refused("2024", "no model")
        cutline("push", "--job-dir", job(), *base, "--force").refused("2024", "no model")
    shutil.copytree(job() / "export/1", tmp_path / "1")
    with untouched(tmp_path):
        cutline("rollback", *base).refused("2024", "no model")


def test_a_push_to_a_full_disk_says_so(cutline, job, tmp_path):
    folder = job("gru-mp", 1)
    with small_disk(3000):
        result = cutline("push", "--job-dir", folder, "--model-base-path", tmp_path)
    result.refused(tmp_path / "1", "File too large")
    assert not versions(tmp_path) and not list(tmp_path.glob(".partial-*"))
