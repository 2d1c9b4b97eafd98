import itertools
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cutline as api
from benchmarks.talks import draw_slide
from preprocessing.video import open_video
from tests.filming import write_video
from tests.serving.counter import Counter
from tests.serving.test_timeline import Blind
from tracks.scenes.finder import scenes
from tracks.scenes.frames import SIDE, Frame, change
from tracks.scenes.shots import ShotMaker, with_transitions

SAMPLES = Path(__file__).parents[1] / "serving" / "samples"
STARTS = {
    "quick_cuts": [0, 3, 4, 5, 6, 9],
    "same_scene_cut": [0, 4, 8],
    "dark_pan": [0, 10],
    "black_gap": [0, pytest.approx(3.75, abs=0.2), pytest.approx(9.25, abs=0.2), 13],
    "held_picture": [0, 20],
}


class Jumpy(Blind):
    """Fires at every frame."""

    def segment(self, frames):
        return super().segment(frames)[0], np.ones(len(frames))


def shots_of(path, done=()):
    return list(ShotMaker().make(path, {}, done))


def edges(cues):
    cues = list(cues)
    assert all(a.end == b.start for a, b in itertools.pairwise(cues))
    return [cues[0].start, *(cue.end for cue in cues)]


def view(place, left=0.0, width=SIDE, height=SIDE):
    """A part of a wide picture of coloured blobs, a different one for each `place`."""
    blobs = np.random.default_rng(place).integers(30, 200, (10, 80, 3), np.uint8)
    box = (left * 10, 0, left * 10 + 10, 10)  # `left` is in widths of the view.
    return np.asarray(Image.fromarray(blobs).resize((width, height), Image.BICUBIC, box))


def filmed(place, frames, speed=0.005):
    return [view(place, speed * n) for n in range(frames)]


def transitions(pictures, rate=25):
    pictures = [np.clip(picture, 0, 255).astype(np.uint8) for picture in pictures]
    changes = [0.0, *itertools.starmap(change, itertools.pairwise(pictures))]
    frames = (Frame(n / rate, pictures[n], changes[n]) for n in range(len(pictures)))
    return {n: f.transition for n, f in enumerate(with_transitions(frames)) if f.transition}


@pytest.mark.parametrize("name", STARTS)
def test_the_samples_have_the_same_shots_at_any_rate(name):
    path = SAMPLES / f"{name}.mp4"
    shots = edges(shots_of(path))
    assert shots == STARTS[name]
    for rate in None, 0.3:
        found = list(scenes(Blind(), path, rate=rate))
        assert edges(found) == shots and [t for scene in found for t in scene.shots] == shots[:-1]
        assert all(scene.start <= time < scene.end for scene in found for time in scene.times)


def test_the_packaged_model_adds_no_part_to_the_samples_and_calls_black_black(siglip):
    engine = api.load()
    parts = {name: engine.timeline(SAMPLES / f"{name}.mp4").segments for name in STARTS}
    assert {name: edges(own) for name, own in parts.items()} == STARTS
    assert parts["black_gap"][1].caption == "a black screen"


def test_the_boundary_detector_is_overruled_where_the_picture_only_pans():
    assert edges(scenes(Jumpy(), SAMPLES / "dark_pan.mp4")) == [0, 10]


@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_shot_is_found_however_short(length):
    found = transitions([*filmed(0, 20), *filmed(1, length), *filmed(2, 20)])
    assert found == {20: "cut", 20 + length: "cut"}


@pytest.mark.parametrize("lengths", [[1], [2], [7], [6, 8, 6, 10]])
def test_short_stills_between_stills(lengths):
    stills = np.array([view(place) for place in range(len(lengths) + 2)])
    found = transitions(stills.repeat([30, *lengths, 30], 0), 30)
    assert found == dict.fromkeys(np.cumsum([30, *lengths]), "cut")


def test_a_short_insert_is_no_flash():
    pictures = filmed(0, 40)
    pictures[20:23] = filmed(1, 3)
    assert transitions(pictures) == {20: "cut", 23: "cut"}


@pytest.mark.parametrize("rate", [1, 3, 60])
def test_a_run_of_cuts_at_any_frame_rate(rate):
    pictures = [picture for place in range(5) for picture in filmed(place, 8)]
    assert list(transitions(pictures, rate)) == [8, 16, 24, 32]


@pytest.mark.parametrize("gains", [[9], [9, 9, 9], [2.5], [9, 3, 1.5], [9, 1, 1, 9]])
def test_a_flash_is_no_cut(gains):
    pictures = filmed(0, 40)
    for n, gain in enumerate(gains, 20):
        pictures[n] = pictures[n] * float(gain)
    assert transitions(pictures) == {}


@pytest.mark.parametrize(("speed", "hold"), [(0.06, 1), (0.02, 3), (0.13, 25), (0.3, 12)])
def test_a_pan_is_no_cut_smooth_or_in_steps(speed, hold):
    assert transitions([p for p in filmed(0, 80 // hold, speed) for _ in range(hold)]) == {}


@pytest.mark.parametrize("hold", [1, 4])
def test_a_gesture_at_three_frames_a_second_is_no_cut(hold):
    pictures = np.array([view(0)] * 9 + [view(1)] * 3)
    for n, picture in enumerate(pictures):
        picture[:16, :24] = view(10 + n)[:16, :24]  # Something always moves.
    pictures[4:9, 48:] = view(2)[48:]
    noise = np.random.default_rng(0).integers(0, 3, (12 * hold, SIDE, SIDE, 3))  # Of compression.
    assert transitions(pictures.repeat(hold, 0) + noise, 3 * hold) == {9 * hold: "cut"}


def test_a_cut_between_black_bars():
    pictures = np.array([*filmed(0, 20), *filmed(1, 20)])
    pictures[:, :, :21] = pictures[:, :, -21:] = 0
    assert transitions(pictures) == {20: "cut"}


def test_a_cut_that_was_blended_over_two_frames_is_one():
    pictures = [*filmed(0, 20), 0.4 * view(0, 0.1) + 0.6 * view(1), *filmed(1, 20)]
    assert transitions(pictures) == {20: "cut"}


@pytest.mark.parametrize("length", [10, 25, 50])
def test_a_dissolve_is_cut_in_its_middle(length):
    shares = np.clip((np.arange(120) - 60) / length + 0.5, 0, 1)[:, None, None, None]
    pictures = (1 - shares) * filmed(0, 120, 0.001) + shares * filmed(1, 120, 0.001)
    ((frame, kind),) = transitions(pictures).items()
    assert kind == "fade" and abs(frame - 60) <= 4


def test_the_videos_own_fades_and_a_change_of_light_start_no_shot():
    gains = np.interp(range(150), [0, 20, 60, 85, 130, 149], [0, 1, 1, 0.6, 0.6, 0])
    assert transitions(gains[:, None, None, None] * filmed(0, 150, 0.001)) == {}


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """Two long shots around a very short one, a run of very short ones, and one of 0.6 s."""
    starts = [0, 150, 154, 200, 204, 208, 212, 216, 220, 232, 420]

    def draw(n, width, height):
        return view(int(np.searchsorted(starts, n, "right")), 0.002 * n, width, height)

    rate = Fraction(20000, 1001)
    path = write_video(tmp_path_factory.mktemp("edited") / "a.mp4", 500, rate=rate, draw=draw)
    return path, starts


def test_shots_lists_them_all_and_a_part_joins_very_short_ones(edited):
    path, starts = edited
    times = open_video(path).timestamps - 1e-6
    found, shots = list(scenes(Blind(), path, rate=1)), edges(shots_of(path))[:-1]
    assert (times.searchsorted(shots, "right") - 1).tolist() == starts
    parts = times.searchsorted(edges(found)[:-1], "right") - 1
    assert parts.tolist() == [0, 154, 200, 220, 232, 420]
    assert [time for scene in found for time in scene.shots] == shots


def test_the_timeline_and_the_shots_track_agree(edited, cutline, monkeypatch, tmp_path):
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path))
    monkeypatch.setattr("cutline.load", lambda *_, **__: Blind())
    shots = json.loads(cutline("describe", edited[0], "--track=shots", "--format=json").out)
    parts = json.loads(cutline("caption", edited[0], "--timeline", "--format=json").out)
    starts = [cue["start"] for cue in shots["tracks"]["shots"]]
    assert [part["start"] for part in parts["segments"]] == [starts[n] for n in (0, 2, 3, 8, 9, 10)]


def test_shots_resume(edited):
    whole = shots_of(edited[0])
    for kept in 4, 10, 11:
        assert shots_of(edited[0], whole[:kept]) == whole[kept:]


def test_scenes_resume_on_the_same_samples_without_watching_the_start_again(edited):
    whole = list(scenes(Blind(), edited[0], longest=4))
    for kept in 4, len(whole) - 1, len(whole):
        reports = []
        options = {"after": whole[kept - 1].end, "on_progress": lambda n, _, r=reports: r.append(n)}
        rest = list(scenes(Blind(), edited[0], longest=4, **options))
        assert [scene.end for scene in rest] == pytest.approx(
            [s.end for s in whole[kept:]], abs=0.002
        )
        assert [(s.times.tolist(), s.shots) for s in rest] == [
            (s.times.tolist(), s.shots) for s in whole[kept:]
        ]
        assert kept != len(whole) - 1 or reports[1] > 25


def test_an_excerpts_shots_are_on_the_players_clock():
    assert edges(shots_of(Path(f"{SAMPLES}/quick_cuts.mp4#t=3.5,5.7"))) == [3.5, 4, 5, 5.7]


def test_bullets_that_appear_stay_in_their_slides_part(tmp_path):
    bullets = ["Flour, water, salt and yeast make a loaf", "Knead it for ten minutes or more"]
    slides = [
        np.asarray(draw_slide(heading, bullets[::order][:count]).reduce(4))
        for heading, order in (("Baking bread", 1), ("What the oven does to it", -1))
        for count in range(3)
    ]
    path = write_video(
        tmp_path / "a.mp4", 48, size=(320, 180), rate=2, draw=lambda n, *_: slides[n // 8]
    )
    assert edges(scenes(Counter(), path)) == [0, 12, 24]
