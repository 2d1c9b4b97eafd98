"""Whatever commit e770a79 stored still opens, resumes and says the same. See make_e770a79.py."""

import json
import tarfile
import urllib.request
from pathlib import Path

import numpy as np
import pytest

from cutline import connect, load
from preprocessing.datasets import load_dataset
from preprocessing.features.extraction import extract_streams
from preprocessing.text.sentences import embed_sentences
from serving.server.background import BackgroundServer
from trainer import storage
from trainer.job import settings
from trainer.job.plan import plan
from trainer.job.request import Request
from trainer.recipes import RECIPES

SHAPES = ("--dataset=shapes", "--data-dir=shapes")


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    """Unpacks the files into the current folder, and gives what that release made of them."""
    with tarfile.open(Path(__file__).parent / "e770a79/stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "cache"))
    return json.loads(Path("expected.json").read_text())


def cached():
    """When each stored array and record was written."""
    files = (path for kind in ("*.npz", "*.tfrecord") for path in Path("cache").rglob(kind))
    return {path: path.stat().st_mtime_ns for path in files}


def assert_says(model, expected):
    said = [model.caption(clip) for clip in sorted(Path("shapes/videos").glob("test-*"))]
    assert said == [text for text, _ in expected]
    assert [one.score for one in said] == pytest.approx([s for _, s in expected], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["boundary", "gru-eve", "hybrid"])
def test_a_model_gives_the_same_captions(expected, name):
    assert_says(load(name), expected[name])


@pytest.mark.slow
@pytest.mark.parametrize("model", ["boundary", "gru-eve"])
def test_a_job_resumes_on_its_own_records(cutline, no_java, expected, model):
    before, flags = cached(), ("--units=6", "--epochs=13", "--learning-rate=0.05", "--no-export")
    result = cutline("train", *SHAPES, f"--model={model}", f"--job-dir={model}", *flags)
    assert result.status == 0 and "Resuming after epoch 12" in result.err, result
    last = json.loads(Path(model, "log.jsonl").read_text().splitlines()[-1])
    assert last["val_loss"] == pytest.approx(expected[f"{model} val_loss"], rel=1e-3)
    assert cached() == before


def test_a_job_of_any_recipe_goes_on_with_that_recipe(expected):
    Path("job", storage.CHECKPOINTS, "00001").mkdir(parents=True)
    for name, old in expected["settings"].items():
        settings.FORMAT.write_file(Path("job/job.json"), {"settings": old})
        request = Request("msvd", recipe=name, job_dir=Path("job"))
        base = settings.recipe_to_resume(Path("job"), request, request.base_recipe())
        chosen = settings.of(request, request.resolved(base))
        assert {key: chosen[key] for key in old} == old
        settings.check(request.job_dir, chosen)


def test_a_job_of_a_default_recipe_that_has_since_changed_keeps_the_old_one(siglip, expected):
    Path("job", storage.CHECKPOINTS, "00001").mkdir(parents=True)
    old = expected["settings"]["cpu/gru-eve"]
    settings.FORMAT.write_file(Path("job/job.json"), {"settings": old})
    request = Request("msvd", model="gru-eve", job_dir=Path("job"))
    assert plan(request, load_dataset("shapes", Path("shapes"))).settings.items() >= old.items()


def test_a_tables_result_stands(cutline, no_java):
    table = Path("table/boundary-reduced.md").read_text()
    flags = ("--job-dir=table", "--epochs=1", "--seeds=1", "--rows")
    assert cutline("reproduce", "boundary", *SHAPES, *flags).out == table


def test_cached_features_of_the_indexed_shapes_are_used():
    before, clips = cached(), load_dataset("shapes", Path("shapes")).clips
    found = [extract_streams(RECIPES["shapes/boundary"].features, clip.video) for clip in clips]
    assert [one["appearance"].shape for one in found] == [(12, 24)] * 24 and cached() == before


def test_cached_sentence_vectors_are_used(siglip, expected):
    before, vectors = cached(), expected["sentences"]
    np.testing.assert_allclose(embed_sentences(list(vectors)), list(vectors.values()), atol=1e-6)
    assert cached() == before


@pytest.mark.slow
def test_an_export_is_served_on_every_route(expected):
    def status(path, body=None, **headers):
        with urllib.request.urlopen(urllib.request.Request(server.url + path, body, headers)) as r:
            return r.status

    with BackgroundServer("--model-base-path", "boundary/export") as server:
        with connect(server.target) as client:
            assert_says(client, expected["boundary"])
        describe = json.dumps({"signature_name": "describe", "instances": [0]}).encode()
        for model in "/v1/models/cutline", "/v1/models/cutline/versions/1":
            assert status(model) == status(f"{model}/metadata") == 200
            assert status(f"{model}:predict", describe) == 200
        assert status("/") == status("/monitoring/prometheus/metrics") == 200
        video = Path("shapes/videos/test-0000.mp4").read_bytes()
        assert status("/timeline", video, **{"Content-Type": "application/octet-stream"}) == 200
