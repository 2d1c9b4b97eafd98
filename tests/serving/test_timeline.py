import itertools
import threading
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import CutlineError
from preprocessing.video import open_video
from preprocessing.video.sampling import pixels
from tests.filming import number_of, picture, write_video
from tests.serving.counter import Counter
from tracks.scenes.boundaries import cuts
from tracks.scenes.finder import Subsample, scenes


class Late(Counter):
    """Fires one frame after each cut."""

    def segment(self, frames):
        seen, fired = super().segment(frames)
        return seen, np.append(False, fired[:-1])


class Blind(Counter):
    """Never fires, and sees the same in every frame."""

    def segment(self, frames):
        return np.ones((len(frames), 1)), np.zeros(len(frames))


class Watchman(Counter):
    """Never fires, and sees each number as another activity."""

    def segment(self, frames):
        return np.eye(36)[self.see(frames)[:, 0]], np.zeros(len(frames))


def shots(path, starts, frames, **options):
    """The number changes at each of `starts`, and a white bar moves all the while."""

    def draw(n, *size):
        image = picture(4 * np.searchsorted(starts, n, "right"), *size)
        image[:8, 4 * n % 88 :][:, :8] = 255
        return image

    return write_video(path, frames, draw=draw, **options)


def slide(number, width=96, height=64):
    """White, with three lines of dark marks that differ for each number."""
    image = np.full((height, width, 3), 240, np.uint8)
    marks = np.random.default_rng(number).random((3, width // 4)) < 0.5
    for line, own in enumerate(marks):
        image[12 + 12 * line :][:3, own.repeat(4)] = 30
    return image


def starts_of(engine, path, **options):
    return [scene.start for scene in scenes(engine, path, **options)]


@pytest.mark.slow
@pytest.mark.parametrize("starts", [[], [10, 13, 16, 39, 42], [82, 85, 88, 143, 146], [3, 177]])
def test_cuts_are_found_across_windows(tmp_path, starts):
    found = Counter().timeline(shots(tmp_path / "a.mp4", starts, 180, rate=2)).segments
    assert [part.start for part in found] == [0, *(start / 2 for start in starts)]
    assert [part.end for part in found] == [*(start / 2 for start in starts), 90]
    assert [part.caption for part in found] == [str(4 * n) for n in range(len(found))]


@pytest.mark.slow
@pytest.mark.parametrize("frames", [1, 2, 5, 16, 17, 42, 43])
def test_a_video_of_any_length_is_covered(tmp_path, frames):
    (part,) = Counter().timeline(shots(tmp_path / "a.mp4", [], frames, rate=2)).segments
    assert (part.start, part.end, part.caption) == (0, frames / 2, "0")


@pytest.mark.parametrize("engine", [Counter, Late])
def test_a_player_sent_to_a_part_shows_its_first_frame(tmp_path, engine):
    starts = [46, 113, 172, 238]
    path = shots(tmp_path / "a.mp4", starts, 300, rate=Fraction(30000, 1001))
    found, video = engine().timeline(path).segments, open_video(path)
    shown = np.searchsorted(video.timestamps, [part.start for part in found], "right") - 1
    assert shown.tolist() == [0, *starts]
    assert [part.caption for part in found] == ["0", "4", "8", "12", "16"]


def test_times_are_the_players(tmp_path):
    video = open_video(shots(tmp_path / "a.mp4", [17], 32))
    video.start = 1.5
    first, second = scenes(Counter(), video)
    assert (first.start, first.end, second.start, second.end) == (1.5, 3.625, 3.625, 5.5)
    assert second.times.tolist() == [3.75, 4.25, 4.75, 5.25] and second.frames.tolist() == [[4]] * 4


def test_the_model_sees_the_frames_that_a_caption_would(tmp_path):
    engine, path = Counter(), shots(tmp_path / "a.mp4", [], 32)
    engine.timeline(path)
    assert engine.windows == [engine.contract.sampling.sample(path)]


def test_a_still_picture_is_encoded_once_and_seldom_sent(tmp_path):
    engine = Counter()
    path = write_video(tmp_path / "a.mp4", 200, rate=2, draw=lambda n, *size: picture(n // 150))
    assert starts_of(engine, path) == [0, 75]
    sent = [frame for window in engine.windows for frame in window]
    assert len(sent) < 25 and sorted(map(number_of, pixels(set(sent)))) == [0, 1]


def test_each_slide_is_a_part(tmp_path):
    def draw(n, *size):
        image = slide(int(np.searchsorted([27, 61], n, "right")))
        image[-14:, -16:] = 9 * n % 200  # The speaker, in a corner.
        image[4:6, n : n + 2] = 0  # The pointer.
        return image

    assert starts_of(Blind(), write_video(tmp_path / "a.mp4", 90, draw=draw)) == [0, 3.375, 7.625]


def test_slides_recorded_with_one_frame_each_are_parts(tmp_path):
    times = [0, 3, 7.5, 12, 15]
    path = write_video(tmp_path / "a.mp4", times=times, draw=lambda n, *_: slide(min(n, 3)))
    assert starts_of(Blind(), path) == times[:-1]


def test_slides_that_dissolve_are_parts(tmp_path):
    def draw(n, *size):
        share = np.clip((n - 28) / 8, 0, 1)
        return ((1 - share) * slide(0) + share * slide(1)).astype(np.uint8)

    found = starts_of(Blind(), write_video(tmp_path / "a.mp4", 64, draw=draw))
    assert found == pytest.approx([0, 4], abs=0.5)


def test_a_lasting_change_of_activity_starts_a_part(tmp_path):
    def draw(n, *size):
        image = picture((n >= 20) + (n >= 44), *size)
        image[:32] = 40 + 150 * (n % 2)  # Never still, so no slide.
        return image

    path = write_video(tmp_path / "a.mp4", 70, rate=2, draw=draw)
    assert starts_of(Watchman(), path) == [0, 10, 22] and starts_of(Blind(), path) == [0]


@pytest.fixture(scope="module")
def three_shots(tmp_path_factory):
    return shots(tmp_path_factory.mktemp("shots") / "a.mp4", [13, 101], 130, rate=5)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.floats(1, 30), st.sampled_from([None, 1.5, 3]))
def test_no_part_is_over_the_longest_or_a_scrap(three_shots, longest, rate):
    found = list(scenes(Counter(), three_shots, longest=longest, rate=rate))
    assert all(a.end == b.start for a, b in itertools.pairwise(found)) and found[-1].end == 26
    assert {0, 2.6, 20.2} <= {scene.start for scene in found}
    for scene in found:
        assert min(2.6, longest / 2) - 0.002 <= scene.end - scene.start <= longest + 0.001
        assert scene.start <= scene.times.min() and scene.times.max() <= scene.end


@pytest.mark.slow
def test_each_part_is_captioned_as_it_ends_and_then_the_whole(three_shots):
    engine = Counter()
    found = engine.timeline(three_shots, longest=1)
    assert engine.batches == [1] * (len(found.segments) + 1) and found.caption == "0 4 8"


@pytest.mark.slow
def test_progress_is_reported_and_can_cancel(three_shots):
    reports = []
    Counter().timeline(three_shots, on_progress=lambda *report: reports.append(report))
    assert reports == [(0, 52), (13, 52), (39, 52), (52, 52)]

    def cancel(done, total):
        if done:
            raise InterruptedError

    engine = Counter()
    with pytest.raises(InterruptedError):
        engine.timeline(three_shots, on_progress=cancel)
    assert len(engine.windows) == 1
    assert not any(thread.name.startswith("decode") for thread in threading.enumerate())


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"rate": 0}, {"longest": 0.5}, {"longest": float("nan")}])
def test_impossible_options_are_refused(three_shots, options):
    with pytest.raises(CutlineError, match="must be"):
        starts_of(Counter(), three_shots, **options)


def test_a_fade_is_one_cut():
    steps = [(None, p) for p in (0, 0.1, 0.4, 0.6, 0.9, 0.7, 0.1, 0.4, 0.1, 0.9)]
    assert [n for n, (_, is_cut) in enumerate(cuts(steps)) if is_cut] == [4]


@given(st.integers(1, 3000))
def test_a_digest_is_even_and_bounded(length):
    digest = Subsample(8)
    for n in range(length):
        digest.add(np.array([n]))
    count = min(8, length)
    expected = (np.arange(count) + 0.5) * length / count
    assert np.abs(digest.frames()[:, 0] - expected).max() <= 1 + length / 25
    assert len(digest._kept) < 64
