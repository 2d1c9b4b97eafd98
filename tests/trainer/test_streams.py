"""Models of several streams, from videos or ready-made features to an export and a client."""

import json
import shutil
from contextlib import closing

import h5py
import numpy as np
import pytest

import cutline as api
from preprocessing.backbones import load_backbone
from preprocessing.datasets import load_dataset, shapes
from preprocessing.features.contract import padded_frames
from preprocessing.features.extraction import extract_streams
from preprocessing.records.shards import build_records
from serving.server.background import BackgroundServer
from serving.server.client import Client
from serving.server.servable import Servable
from tests.weight_files import write_c3d
from trainer.export.saved_model import operations

pytestmark = pytest.mark.usefixtures("no_java")
SMALL = ("--epochs=1", "--units=16")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounding")
    shapes.generate(folder, {"train": 8, "test": 3}, sound=True)
    return folder


@pytest.fixture(scope="module")
def c3d(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c3d")
    write_c3d(folder, 4096, ["left", "up", *map(str, range(485))])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUTLINE_C3D_DIR", str(folder))
        yield
    load_backbone.cache_clear()


def predictions(job_dir):
    return [entry["caption"] for entry in json.loads((job_dir / "predictions.json").read_text())]


@pytest.mark.slow
def test_every_stream_gives_one_caption_by_every_route(cutline, c3d, data, tmp_path):
    streams = ("--motion=c3d-fc6", "--actions=c3d", "--objects=drawn", "--max-frames=2")
    flags = ("--dataset=shapes-sound", f"--data-dir={data}", f"--job-dir={tmp_path}", *SMALL)
    assert cutline("train", "--model=gru-eve", *streams, *flags).status == 0
    assert "RFFT" in operations(tmp_path / "export/1/saved_model.pb")
    local, dataset = api.load(tmp_path), load_dataset("shapes-sound", data)
    spec, videos = local.model.features, [clip.video for clip in dataset.split("test")]
    assert [label for label in spec.action_labels if label] == ["left", "up"]
    expected = list(local.caption_many(videos))
    assert expected == predictions(tmp_path)
    scores = pytest.approx([caption.score for caption in expected], abs=1e-3)

    with (
        BackgroundServer(f"--model-base-path={tmp_path}/export") as server,
        Client(server.target) as client,
    ):
        assert client.contract == local.contract
        assert [caption.score for caption in client.caption_many(videos)] == scores
        records = next(build_records(dataset, spec).serialized("test").batch(3).as_numpy_iterator())
        assert list(client.predict("from_examples", {"examples": records})[0]["score"]) == scores
        sampled = {name: how.sample(videos[0]) for name, how in client.contract.samplers.items()}
        seen = client.predict("segment", padded_frames([sampled]))[0]
        for name, steps in extract_streams(spec, videos[0]).items():
            np.testing.assert_allclose(seen[name][0], steps, atol=1e-3, err_msg=name)
        with pytest.raises(api.CutlineError, match="multiple of 16"):
            client.from_frames([{**sampled, "motion_frames": sampled["motion_frames"][:-1]}])


@pytest.mark.slow
def test_a_boundary_model_with_motion_windows_makes_a_timeline(cutline, c3d, data, tmp_path):
    shutil.copytree(data / "videos", tmp_path / "mine/videos")
    (tmp_path / "mine/captions.csv").write_text("train-0000,a shape moves\ntrain-0001,it stays\n")
    flags = (
        "--dataset=folder",
        f"--data-dir={tmp_path}/mine",
        f"--job-dir={tmp_path}",
        *SMALL,
        "--max-frames=2",
    )
    cutline("train", "--recipe=shapes/boundary", "--motion=c3d-fc7", "--no-export", *flags)
    parts = api.load(tmp_path).timeline(data / "videos/test-0000.mp4").segments
    assert (parts[0].start, parts[-1].end) == (0, 3) and all(part.caption for part in parts)


@pytest.mark.slow
def test_ready_made_features_and_word_vectors_need_no_video(cutline, tmp_path):
    (tmp_path / "captions.csv").write_text(
        "id,split,caption\n"
        + "".join(f"{n},train,a {'cat' if n % 2 else 'dog'}\n" for n in range(64))
    )
    (tmp_path / "words.vec").write_text("2 3\ncat 2 2 2\nyak 1 2 3\n")
    with h5py.File(tmp_path / "rgb.h5", "w") as file:
        file.update({str(n): np.full((2 + n % 3, 7), 1.0 + n % 2) for n in range(64)})
    job, given = tmp_path / "job", f"--features=appearance={tmp_path}/rgb.h5"
    flags = ("--dataset=folder", f"--data-dir={tmp_path}", f"--job-dir={job}", "--model=gru-mp")
    vectors = f"--word-vectors={tmp_path}/words.vec"
    assert (
        cutline(
            "train", *flags, given, vectors, "--units=32", "--epochs=20", "--learning-rate=0.04"
        ).status
        == 0
    )
    model = api.load(job).model
    cat = model.decoder.embedding.numpy()[model.vocabulary.words.index("cat")]
    assert cat.shape == (3,) and 0 < np.abs(cat - 2).max() < 1
    assert (
        cutline("caption", "2", "3.mp4", "--job-dir", job, given).out == "2\ta dog\n3.mp4\ta cat\n"
    )
    cutline("caption", "99", "--job-dir", job, given).refused("99", "lack")
    cutline("caption", "2", "--job-dir", job).refused("--features appearance=PATH")
    with closing(Servable(job / "export/1")) as export:
        inputs = {"appearance": np.ones((1, 2, 7), "f"), "appearance_count": np.int32([2])}
        assert export.run("serving_default", inputs)["caption"][0] == b"a dog"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--recipe=paper/boundary"], ["sports1M", "CUTLINE_C3D_DIR", "reduced/boundary"]),
        (["--recipe=paper/gru-mp-c3d"], ["sports1M", "--word-vectors", "reduced/gru-mp-c3d"]),
        (["--recipe=paper/boundary"], ["without, add --motion=none, or"]),
        (["--recipe=paper/gru-eve"], ["add --motion=none --actions=none --word-vectors=none,"]),
        (["--recipe=paper/gru-mp-c3d"], ["without, use --recipe"]),
        (["--model=boundary", "--objects=drawn"], ["reads no objects"]),
        (["--model=gru-eve", "--actions=siglip"], ["--backbone=siglip"]),
        (["--features=smell=a.h5"], ["smell"]),
    ],
)
def test_a_recipe_that_cannot_run_says_what_it_needs(cutline, publisher, tmp_path, flags, words):
    cutline("train", "--dataset=shapes", f"--job-dir={tmp_path}/job", *flags).refused(*words)
    assert not (tmp_path / "job").exists()
