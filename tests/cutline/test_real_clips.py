"""Real MSVD clips through the real backbone."""

import json
import shutil
from contextlib import closing

import av
import numpy as np
import pytest

import cutline as api
from preprocessing.datasets import load_dataset
from preprocessing.features.extraction import extract
from serving.captioning.client import Client
from serving.server.background import BackgroundServer
from serving.server.servable import Servable
from tests.filming import write_video
from tests.serving.test_protocol import b64, http
from tests.trainer.test_export import frames_of
from trainer import storage
from trainer.export.saved_model import export_packaged
from trainer.metrics.coco import Scorer

pytestmark = pytest.mark.usefixtures("siglip", "no_java")


@pytest.fixture(scope="module")
def packaged():
    return api.load()


@pytest.mark.parametrize("model", ["boundary", "gru-eve"])
def test_msvd_goes_from_videos_to_a_caption(cutline, shared, tmp_path, model):
    dataset = load_dataset("msvd", shared / "msvd")
    (tmp_path / "YouTubeClips").mkdir()
    for path in (shared / "msvd").glob("*.txt"):
        shutil.copyfile(path, tmp_path / path.name)
    for split, count in ("train", 4), ("val", 1), ("test", 2):
        for clip in [clip for clip in dataset.split(split) if clip.video][:count]:
            (tmp_path / "YouTubeClips" / clip.video.name).symlink_to(clip.video)
    flags = (
        f"--data-dir={tmp_path}",
        f"--job-dir={tmp_path / 'job'}",
        "--max-frames=2",
        "--epochs=3",
    )
    result = cutline("train", "--dataset=msvd", f"--model={model}", *flags)
    assert result.status == 0 and "1963 of 1970 clips have no video" in result.err
    assert json.loads((tmp_path / "job/metrics.json").read_text())["test"]["clips"] == 2
    stored = json.loads((tmp_path / "job/predictions.json").read_text())[-1]["caption"]
    assert cutline("caption", clip.video, "--job-dir", tmp_path / "job").out == f"{stored}\n"
    assert (tmp_path / "job/export/1/saved_model.pb").exists()


def test_the_packaged_model_is_small_and_describes_real_clips(packaged, shared, real_clips):
    assert sum(path.stat().st_size for path in storage.PACKAGED.iterdir()) < 25e6
    said = {clip.stem: packaged.caption(clip) for clip in real_clips}
    references = load_dataset("msvd", shared / "msvd").references("train")
    assert Scorer().scores(said, references)["CIDEr"] > 50


def test_fast_describes_them_too_and_goes_on_past_a_bad_file(cutline, shared, real_clips, tmp_path):
    (tmp_path / "empty.mp4").touch()
    result = cutline("caption", tmp_path / "empty.mp4", *real_clips, "--fast", "--format=json")
    failed, *lines = map(json.loads, result.out.splitlines())
    assert result.status == 1 and "empty" in failed["error"]
    said = {clip.stem: line["caption"] for clip, line in zip(real_clips, lines, strict=True)}
    references = load_dataset("msvd", shared / "msvd").references("train")
    assert Scorer().scores(said, references)["CIDEr"] > 50


def test_every_route_gives_the_same_caption(packaged, real_clips):
    features = [extract(packaged.model.features, clip) for clip in real_clips]
    offline = packaged.from_features(features)
    videos = [packaged.contract.sampling.jpegs(clip) for clip in real_clips]
    with closing(Servable(export_packaged())) as export:
        direct = [export.run("serving_default", frames_of(video)) for video in videos]
    assert [outputs["caption"][0].decode() for outputs in direct] == offline
    with BackgroundServer() as server, Client(server.target) as client:
        assert list(client.caption_many(real_clips)) == offline
        np.testing.assert_allclose(client.segment(videos[0])[0], features[0], atol=1e-3)
        for video, expected in zip(videos, offline, strict=True):
            body = {"instances": [{"frames": b64(video), "frame_count": len(video)}]}
            reply = http(f"{server.url}/v1/models/cutline:predict", body)[1]
            assert reply["predictions"][0]["caption"] == expected


def test_the_timeline_finds_a_join(packaged, real_clips, tmp_path):
    frames = []
    for clip in real_clips[1:]:
        with av.open(str(clip)) as source:
            frames += [
                f.to_ndarray(format="rgb24", width=320, height=240) for f in source.decode(video=0)
            ][:75]
    joined = write_video(
        tmp_path / "a.mp4", 150, size=(320, 240), rate=25, draw=lambda n, *_: frames[n]
    )
    parts = packaged.timeline(joined).segments
    assert [part.start for part in parts] == [0, 1, 3]  # The first clip has a cut of its own.
    assert "bowl" in parts[1].caption and "bowl" not in parts[2].caption


def test_a_file_of_sentences_teaches_the_packaged_model_new_words(
    cutline, packaged, real_clips, tmp_path
):
    known = [packaged.caption(clip) for clip in real_clips]
    (tmp_path / "mine.txt").write_text("\n".join(f"{caption} forsooth" for caption in known))
    flags = f"--captions-only={tmp_path}/mine.txt", f"--job-dir={tmp_path / 'job'}"
    assert cutline("train", *flags, "--init-from=packaged", "--epochs=4", "--no-export").status == 0
    assert api.load(tmp_path / "job").caption(real_clips[0]).endswith(" forsooth")


def test_a_model_that_saw_only_sentences_reads_video(cutline, packaged, real_clips, tmp_path):
    known = [packaged.caption(clip) for clip in real_clips[1:]]
    (tmp_path / "mine.txt").write_text("\n".join([*known, "a horse gallops", "snow falls"]))
    flags = f"--captions-only={tmp_path}/mine.txt", f"--job-dir={tmp_path / 'job'}", "--epochs=3"
    assert cutline("train", *flags, "--no-export").status == 0
    assert list(api.load(tmp_path / "job").caption_many(real_clips[1:])) == known
