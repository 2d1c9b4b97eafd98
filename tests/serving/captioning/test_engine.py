"""The frame encoder on each runtime, and what `Engine` takes as a video."""

import io
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline.errors import VideoError
from preprocessing.backbones import BACKBONES, picture_text
from preprocessing.runtime import lite
from preprocessing.runtime.gpu import Runtime
from preprocessing.video.sampling import Sampling
from serving.captioning.engine import LocalModel
from serving.captioning.frame_encoder import TowerEncoder
from tests.filming import number_of, picture, write_video
from tests.serving.counter import Counter


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Eleven, of which the n-th shows the number n. The fourth is missing."""
    paths = [tmp_path_factory.mktemp("videos") / f"{n}.mp4" for n in range(11)]
    for n, path in enumerate(paths):
        write_video(path, 8, draw=lambda _, *size, n=n: picture(n, *size))
    paths[3].unlink()
    return paths


@pytest.mark.parametrize(("device", "batches"), [("cpu", [1] * 80), ("gpu", [32, 32, 16])])
def test_a_pool_decodes_ahead_and_batches_run_across_videos(videos, monkeypatch, device, batches):
    sizes, decoders, sample = [], set(), TowerEncoder._sample

    def network(frames):
        sizes.append(len(frames))
        return np.array([[number_of(frame)] for frame in frames])

    def noted(*arguments):
        decoders.add(threading.current_thread().name)
        return sample(*arguments)

    monkeypatch.setattr(picture_text, "_network", lambda *_: network)
    monkeypatch.setattr(TowerEncoder, "_sample", noted)
    encoder = TowerEncoder(picture_text.PICTURE_TEXT["siglip2"], Runtime(device), Sampling(32, 8))
    found = list(encoder.encode_videos(videos))
    assert "3.mp4: no such file" in str(found.pop(3))
    assert [one["appearance"].tolist() for one in found] == [[[n]] * 8 for n in range(11) if n != 3]
    assert sizes == batches and all(name.startswith("decode") for name in decoders)


def test_the_gpus_route_says_what_the_cpus_does(siglip, real_clips):
    on_a_gpu, on_a_cpu = LocalModel(runtime=Runtime("gpu")), LocalModel()
    clip = f"{real_clips[0]}#t=1,1.03"
    (vectors,) = on_a_gpu._encoder.encode_videos([Path(clip)])
    (rounded,) = on_a_cpu._encoder.encode_videos([Path(clip)])
    assert np.corrcoef(vectors["appearance"][0], rounded["appearance"][0])[0, 1] > 0.98
    said, (expected,) = on_a_gpu.caption(clip), on_a_cpu.from_features([vectors])
    assert (said, said.confidence) == (expected, pytest.approx(expected.confidence, abs=1e-2))


def test_a_video_may_be_bytes_or_an_open_file(videos, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model, content = Counter(), videos[5].read_bytes()
    with videos[6].open("rb") as file:
        said = list(model.caption_many([content, file, b"words", io.BytesIO(content), videos[7]]))
    assert str(said.pop(2)).startswith("the video's bytes: ") and said == ["5", "6", "5", "7"]
    assert model.timeline(content) == model.timeline(videos[5])
    assert len(model.boundaries(content)[0]) == 8
    with pytest.raises(VideoError, match=r"^the video's bytes: "):
        model.timeline(b"words")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def conversions(tmp_path, monkeypatch):
    """Lists the files that were converted. A network is then its file's content."""
    paths = []

    def convert(name, make, in_8_bits, path):
        with lite._FORMAT.write(path.parent, {}) as draft:
            (draft / path.name).write_bytes(b"weights")
        paths.append(path)

    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path))
    monkeypatch.setattr(lite, "_convert", convert)
    for runner in "_Network", "_Session":
        monkeypatch.setattr(lite, runner, lambda path, threads: path.read_bytes())
    return paths


@pytest.mark.parametrize("damage", [b"", b"wEights", None])
def test_a_damaged_network_is_converted_again(conversions, damage):
    assert lite.converted("a", 1, None) == lite.converted("a", 1, None) == b"weights"
    (path,) = conversions
    path.unlink() if damage is None else path.write_bytes(damage)
    assert lite.converted("a", 1, None) == b"weights" and len(conversions) == 2


def test_a_new_revision_of_a_backbone_is_converted_again(siglip, conversions, monkeypatch):
    def convert():
        towers = picture_text.PICTURE_TEXT["siglip2"]
        picture_text._network.__wrapped__(towers, picture_text._image_tower, Runtime("cpu", True))

    convert()
    monkeypatch.setitem(BACKBONES, "siglip2", replace(BACKBONES["siglip2"], revision=9))
    convert()
    assert len(set(conversions)) == 2
