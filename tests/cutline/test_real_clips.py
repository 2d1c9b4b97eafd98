"""Real MSVD clips through the real backbone."""

import io
import json
from unittest import mock

import av
import numpy as np
import pytest
from PIL import Image

import cutline as api
from preprocessing.datasets import load_dataset
from preprocessing.features.contract import padded_frames
from preprocessing.features.extraction import extract
from preprocessing.features.specification import FeatureSpec
from preprocessing.video.sampling import pixels
from serving.server.background import BackgroundServer
from serving.server.client import Client
from serving.server.protocol import ServingError
from tests.filming import write_video
from tests.processes import python
from tests.serving.server.test_protocol import b64, http
from trainer import storage
from trainer.metrics.coco import Scorer

pytestmark = pytest.mark.usefixtures("siglip", "no_java")


@pytest.fixture(scope="module")
def packaged():
    return api.load()


@pytest.fixture(scope="module")
def guessing():
    return api.load(style="benchmark")


@pytest.mark.parametrize("model", ["boundary", "gru-eve"])
def test_msvd_goes_from_videos_to_a_caption(cutline, shared, tmp_path, model):
    """One training clip has no video, and teaches through its captions."""
    dataset, lines = load_dataset("msvd", shared / "msvd"), []
    (tmp_path / "YouTubeClips").mkdir()
    lost = next(clip for clip in dataset.split("train") if not clip.video)
    lines += [f"{lost.id} {caption} forsooth" for caption in lost.captions[:7]]
    for split, count in ("train", 4), ("val", 1), ("test", 2):
        for clip in [clip for clip in dataset.split(split) if clip.video][:count]:
            (tmp_path / "YouTubeClips" / clip.video.name).symlink_to(clip.video)
            lines += [f"{clip.id} {caption}" for caption in clip.captions]
    (tmp_path / "AllVideoDescriptions.txt").write_text("\n".join(lines))
    flags = (
        f"--data-dir={tmp_path}",
        f"--job-dir={tmp_path / 'job'}",
        "--max-frames=2",
        "--epochs=1",
        "--no-export",
    )
    result = cutline("train", "--dataset=msvd", f"--model={model}", *flags)
    assert result.status == 0 and "1 by captions alone" in result.err
    assert "forsooth" in storage.locate(tmp_path / "job")[1]["vocabulary"]
    assert json.loads((tmp_path / "job/metrics.json").read_text())["test"]["clips"] == 2
    stored = json.loads((tmp_path / "job/predictions.json").read_text())[-1]["caption"]
    assert cutline("caption", clip.video, "--job-dir", tmp_path / "job").out == f"{stored}\n"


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


def test_a_caption_needs_no_tensorflow_and_no_training_code(packaged, real_clips):
    said = packaged.caption(real_clips[0])
    code = (
        "import sys, cutline\n"
        f"assert cutline.load().caption({str(real_clips[0])!r}) == {str(said)!r}\n"
        "heavy = ('tensorflow', 'keras', 'trainer.job', 'trainer.recipes', 'trainer.training')\n"
        "assert not [name for name in heavy if name in sys.modules]"
    )
    python(code)
    assert 0.3 < said.confidence < 1


def test_the_benchmark_style_is_unsure_of_blank_and_noisy_pictures(guessing, tmp_path):
    noise = np.random.default_rng(5).integers(0, 256, (240, 320, 3), np.uint8)
    for n, picture in enumerate([0 * noise, 0 * noise + np.uint8([20, 140, 150]), noise]):
        Image.fromarray(picture).save(tmp_path / f"{n}.png")
        assert guessing.caption(tmp_path / f"{n}.png").confidence < 0.05


def test_a_picture_that_stays_is_seen_once(packaged, tmp_path):
    def two_slides(number, *_):
        return np.full((64, 96, 3), 60 if number < 30 else 200, np.uint8)

    video = write_video(tmp_path / "slides.mp4", 40, draw=two_slides)
    with mock.patch("preprocessing.backbones.picture_text.pixels", side_effect=pixels) as seen:
        said = packaged.caption(video)
    assert seen.call_count == 2
    (in_full,) = packaged.from_features([extract(FeatureSpec(packaged.contract.backbone), video)])
    assert (said, said.score) == (in_full, pytest.approx(in_full.score, rel=0.05))


def test_every_route_gives_the_same_caption(packaged, guessing, real_clips):
    real_clips = real_clips[:2]
    videos = [packaged.contract.sampling.jpegs(clip) for clip in real_clips]
    offline = list(packaged.caption_many(real_clips))
    assert packaged.from_frames(videos) == offline
    with BackgroundServer() as server, Client(server.target) as client:
        served = list(client.caption_many(real_clips))
        assert served == offline
        assert served[0].confidence == pytest.approx(offline[0].confidence, abs=1e-3)
        every_frame = client.segment(videos[0][:2])[0]
        np.testing.assert_allclose(every_frame, packaged.segment(videos[0][:2])[0], atol=1e-4)
        Image.open(io.BytesIO(videos[0][0])).resize((301, 99)).convert("L").save(
            grey := io.BytesIO(), "JPEG"
        )
        batch = padded_frames([[b"words"], [grey.getvalue()], [videos[0][0][:-200]]])
        for signature in "serving_default", "segment":
            assert [*map(bool, client.predict(signature, batch)[0]["error"])] == [True, False, True]
        with pytest.raises(ServingError, match="not a whole JPEG"):
            client.from_frames([[b"words"]])
        body = {"instances": [{"frames": b64(videos[0]), "frame_count": len(videos[0])}]}
        reply = http(f"{server.url}/v1/models/cutline:predict", body)[1]
        assert reply["predictions"][0]["caption"] == offline[0]
        described = http(f"{server.url}/describe?tracks=", real_clips[0].read_bytes())[1]
        assert described["caption"]["text"] == offline[0]
        with Client(server.target, style="benchmark") as other:
            assert other.from_frames(videos[:1]) == guessing.from_frames(videos[:1]) != offline[:1]
            assert other.identity != client.identity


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
    # The first clip has a cut of its own, at its frame 26.
    assert [part.start for part in parts] == [0, 26 / 25, 3]
    assert "bowl" in parts[1].caption and "bowl" not in parts[2].caption


def test_a_file_of_sentences_teaches_the_packaged_model_new_words(
    cutline, guessing, real_clips, tmp_path
):
    known = [guessing.caption(clip) for clip in real_clips]
    (tmp_path / "mine.txt").write_text("\n".join(f"{caption} forsooth" for caption in known))
    flags = f"--captions-only={tmp_path}/mine.txt", f"--job-dir={tmp_path / 'job'}"
    assert cutline("train", *flags, "--init-from=packaged", "--epochs=4", "--no-export").status == 0
    said = api.load(tmp_path / "job").caption_many(real_clips[1:])
    assert [caption.split()[-1] for caption in said] == ["forsooth"] * 2


def test_a_model_that_saw_only_sentences_reads_video(cutline, real_clips, tmp_path):
    """Each subject has several sentences, since in training a sentence does not recall itself."""
    subjects = ("rice in a bowl", "a fiery explosion", "horses galloping", "falling snow")
    openings = ("", "here is ", "we see ", "this shows ", "look at ", "there is ")
    sentences = [opening + subject for subject in subjects for opening in openings]
    (tmp_path / "mine.txt").write_text("\n".join(sentences))
    flags = f"--captions-only={tmp_path}/mine.txt", f"--job-dir={tmp_path / 'job'}", "--epochs=3"
    assert cutline("train", *flags, "--no-export").status == 0
    rice, fire = api.load(tmp_path / "job").caption_many(real_clips[1:])
    # The runners-up agree too, so no processor's rounding decides it.
    assert all("rice" in sentence for sentence in rice.alternatives[:3]), rice.alternatives
    assert all("explosion" in sentence for sentence in fire.alternatives[:3]), fire.alternatives
