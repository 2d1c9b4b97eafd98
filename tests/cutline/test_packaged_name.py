"""The name "packaged", for each command that takes a model. A tiny one stands in for it."""

import shutil

import pytest

from pipeline.cache import cache_home
from trainer import storage
from trainer.export.saved_model import _identity

pytestmark = pytest.mark.usefixtures("no_java")


@pytest.fixture(autouse=True)
def packaged(job, tmp_path, monkeypatch):
    folder, manifest = storage.locate(job())
    export = cache_home() / "exports" / _identity(manifest) / "1"
    shutil.copytree(job() / "export/1", export, dirs_exist_ok=True)
    monkeypatch.setattr(storage, "PACKAGED", folder)
    monkeypatch.chdir(tmp_path)
    return export


def test_export_makes_no_folder_of_that_name_and_ignores_a_stray_one(cutline, packaged, tmp_path):
    assert cutline("export", "--job-dir=packaged").out == f"{packaged}\n"
    assert not list(tmp_path.iterdir())
    (tmp_path / "packaged").mkdir()
    assert cutline("export", "--job-dir=packaged").out == f"{packaged}\n"


def test_push_publishes_it(cutline):
    assert "version 1" in cutline("push", "--job-dir=packaged", "--model-base-path=models").out


def test_boundaries_takes_it_with_a_dataset(cutline, tiny_shapes):
    flags = "boundaries", "--job-dir=packaged"
    cutline(*flags).refused("--dataset")
    assert "in 8 videos" in cutline(*flags, "--dataset=shapes", f"--data-dir={tiny_shapes}").out


def test_a_report_scores_it_on_the_jobs_clips(cutline, job, tmp_path, monkeypatch):
    monkeypatch.setattr("cutline.pictures.report._examples", lambda _: "")
    cutline("report", "packaged").refused("--dataset")
    assert cutline("report", job(), "packaged").status == 0
    page = (tmp_path / "report.html").read_text()
    assert f"<td>packaged</td><td>{job()}</td><td>8</td><td>0.0" in page  # It is the same model.
