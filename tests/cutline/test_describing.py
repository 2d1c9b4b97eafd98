import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import cutline as api
from serving.captioning.describer.choice import DescriberIfUnsure
from serving.captioning.describer.frames import telling_frames
from serving.captioning.describer.local import LocalDescriber, pictures_of
from serving.captioning.describer.network import Network
from serving.captioning.describer.prefill import Answer
from serving.captioning.engine import Engine
from tests.filming import number_of, picture, write_video
from tests.serving.counter import Counter
from tests.tiny_describer import write_describer
from tracks.cues import Caption
from tracks.models import Clip
from tracks.scenes.finder import Scene


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_describer(tmp_path_factory.mktemp("describer") / "tiny")


@pytest.fixture
def asked(monkeypatch):
    """In place of the network: answers name the frames that were shown. Lists what was asked."""
    calls = []

    def ask(self, pictures):
        text = "frames " + " ".join(str(number_of(np.asarray(one))) for one in pictures)
        calls.append(text)
        drawn = [Answer(text, -1), Answer("=rare", -9), Answer("likely", -2)]
        return SimpleNamespace(sample=lambda *_: drawn), drawn[:1]

    monkeypatch.setattr("serving.captioning.describer.local.pictures_of", lambda c: c.pictures(3))
    monkeypatch.setattr(LocalDescriber, "_ask", ask)
    return calls


@pytest.fixture
def cut_in_two(monkeypatch):
    """Scenes whose vectors are the numbers 0 and 7."""
    halves = [
        Scene(0.0, 1.5, np.ones(1), np.zeros((1, 1))),
        Scene(1.5, 4.0, np.full(1, 3.0), np.full((1, 1), 7.0)),
    ]

    def scenes(*_, after=0, **__):
        return (scene for scene in halves if scene.start >= after)

    monkeypatch.setattr("tracks.scenes.maker.scenes", scenes)


@pytest.fixture
def videos(tmp_path):
    (tmp_path / "videos" / "day 2").mkdir(parents=True)
    shutil.copy(write_video(tmp_path / "videos" / "a.mp4"), tmp_path / "videos/day 2/-b.mp4")
    return tmp_path / "videos"


@pytest.mark.slow
def test_the_command_captions_with_a_folders_weights(cutline, folder, videos):
    flags = ("--describer", folder, "--precise", "--format=json", "--n-best=2")
    result = cutline("caption", videos / "a.mp4", videos / "none.mp4", *flags)
    good, bad = map(json.loads, result.out.splitlines())
    assert result.status == 1 and "no such file" in bad["error"]
    assert good["caption"] == good["alternatives"][0]["caption"] and good["confidence"] is None


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--describer", "gpt"], "gpt: not a describer"),
        (["--describer", __file__], "put it before --describer"),
        (["--describer", "--job-dir=jobs"], "not for the describer"),
        (["--detail", "--prompt=Why?"], "not allowed with"),
        (["--detail", "--describer-if-unsure"], "only the describer"),
        (["--describer", "--n-best=17"], "from 1 to 16"),
        (["--describer", "--beam=2", "--style=plain"], "has no beam"),
        (["--describer-model=gemma3"], "add --describer URL"),
    ],
)
def test_flags_that_make_no_sense_are_refused(cutline, flags, words):
    cutline("caption", "a.mp4", *flags).refused(words)


@pytest.mark.slow
def test_identity_changes_with_every_option(folder):
    options = [{}, {"detail": True}, {"prompt": "a"}, {"prompt": "b"}, {"beam": 2}, {}]
    identities = [api.load(describer=folder, **own).identity for own in options]
    assert len(set(identities)) == len(options) - 1


@pytest.mark.slow
def test_a_timeline_describes_each_scene_from_its_own_frames(folder, videos, asked, cut_in_two):
    reports = []
    model = api.load(describer=folder)
    timeline = model.timeline(videos / "a.mp4", on_progress=lambda *done: reports.append(done))
    assert [(part.start, part.end, part.caption) for part in timeline.segments] == [
        (0, 1.5, "frames 2 6 10"),
        (1.5, 4, "frames 15 22 28"),
    ]
    assert timeline.caption == model.caption(videos / "a.mp4")
    assert reports == sorted(reports) and reports[-1][0] == reports[-1][1]


@pytest.mark.slow
def test_an_interrupted_timeline_prints_and_keeps_the_parts_that_were_done(
    cutline, folder, videos, asked, cut_in_two, monkeypatch
):
    call, ask = (
        ("caption", videos / "a.mp4", "--timeline", "--describer", folder),
        LocalDescriber._ask,
    )

    def only_once(*arguments):
        if asked:
            raise KeyboardInterrupt
        return ask(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(LocalDescriber, "_ask", only_once)
        stopped = cutline(*call)
    assert (stopped.status, stopped.out.split("\t")[2:]) == (130, ["frames 2 6 10\n"])
    resumed = cutline(*call)
    assert resumed.out.startswith(stopped.out) and len(resumed.out.splitlines()) == 2
    assert asked == ["frames 2 6 10", "frames 15 22 28", "frames 5 16 26"]


@pytest.mark.slow
def test_a_still_shot_is_shown_to_the_describer_once(folder, tmp_path, monkeypatch):
    shown, embed = [], Network.embed_frames
    monkeypatch.setattr(Network, "embed_frames", lambda *a: shown.append(len(a[1])) or embed(*a))
    model = api.load(describer=folder, precise=True, style="benchmark")
    model.caption(write_video(tmp_path / "still.mp4", draw=lambda n, *size: picture(3, *size)))
    model.caption(write_video(tmp_path / "moving.mp4"))
    assert shown == [1, 3]


@pytest.mark.parametrize(
    ("view", "packaged", "confidence", "is_asked"),
    [
        ("slide", "code on a computer screen", 0.95, False),
        ("slide", "a computer screen", 0.7, True),
        ("slide", "a slide with a chart", 0.95, True),
        ("picture", "a computer screen", 0.95, True),
    ],
)
def test_a_programs_window_is_left_to_the_packaged_model(
    folder, videos, asked, monkeypatch, view, packaged, confidence, is_asked
):
    model = SimpleNamespace(from_features=lambda _: [Caption(packaged, confidence=confidence)])
    monkeypatch.setattr("serving.captioning.describer.local.packaged_model", lambda: model)
    clip = Clip(videos / "a.mp4", (0, 4), np.zeros((1, 1)), view=view)
    said = LocalDescriber(folder).caption_clip(clip)
    assert (said, said.confidence) == ("frames 5 16 26" if is_asked else packaged, None)


def test_a_short_scene_is_shown_in_fewer_frames(tmp_path):
    video = write_video(tmp_path / "a.mp4", 64)
    spans = (0, 1.5), (0, 3), (0, 8), None
    assert [len(pictures_of(Clip(video, span))) for span in spans] == [1, 2, 3, 3]


def test_a_describer_that_writes_nonsense_gives_way_to_the_packaged_model(folder, siglip, tmp_path):
    Image.new("RGB", (64, 64)).save(black := tmp_path / "black.png")
    plain, benchmark, from_a_beam = (
        api.load(describer=folder, precise=True, **options).caption(black)
        for options in ({}, {"style": "benchmark"}, {"beam": 4})
    )
    assert plain == api.load().caption(black) != benchmark == from_a_beam


def test_a_scene_of_two_frames_shows_each_once(videos):
    pictures = Clip(videos / "a.mp4", (1, 1.25)).pictures(3)
    assert [number_of(np.asarray(picture)) for picture in pictures] == [8, 9]


def test_a_model_of_one_method_captions_videos_and_timelines(videos, cut_in_two):
    class Mine(Engine):
        def caption_clip(self, clip):
            return f"frame {number_of(np.asarray(clip.pictures(1)[0]))}"

    said, missing = Mine().caption_many([videos / "a.mp4", videos / "none.mp4"])
    assert (said, said.confidence) == ("frame 16", None) and "no such file" in str(missing)
    timeline = Mine().timeline(videos / "a.mp4")
    assert [cue.text for cue in timeline.segments] == ["frame 6", "frame 22"]
    assert timeline.caption == "frame 16" and Mine().identity != Mine().identity


class UnsureOfZero(Counter):
    def from_features(self, videos):
        return [Caption("sure", confidence=0.99 if video.any() else 0.01) for video in videos]


@pytest.mark.slow
def test_the_describer_is_asked_only_where_the_first_model_is_unsure(
    folder, videos, asked, cut_in_two
):
    model, video = DescriberIfUnsure(UnsureOfZero(), LocalDescriber(folder)), videos / "a.mp4"
    zeros = write_video(videos / "0.mp4", draw=lambda n, *size: picture(0, *size))
    assert list(model.caption_many([video, zeros])) == ["sure", "frames 0 0 0"]
    assert [part.caption for part in model.timeline(video).segments] == ["frames 2 6 10", "sure"]
    assert len(asked) == 2


def test_a_thing_that_crosses_an_empty_view_is_among_the_frames(tmp_path):
    def belt(n, width, height):
        image = np.full((height, width, 3), 120, np.uint8)
        image += np.random.default_rng(n).integers(0, 6, image.shape, np.uint8)
        if n in (9, 10):
            image[28:36, 30 * (n - 8) :][:, :8] = 20
        return image

    clip = Clip(write_video(tmp_path / "belt.mp4", 48, draw=belt))
    frames = telling_frames(clip, 3)
    assert [np.asarray(one).min() < 60 for _, one in frames] == [True, True, False]
    assert [time for time, _ in frames[:2]] == [9 / 8, 10 / 8]
