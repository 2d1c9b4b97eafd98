import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tracks.cues import Cue
from tracks.store import TrackStore


class Counter:
    """Makes five cues, and notes each that it had to make."""

    def __init__(self, name="count", needs=(), algorithm=1):
        self.name, self.needs, self.algorithm = name, needs, algorithm
        self.made, self.given = [], None

    def provenance(self, video):
        return {"algorithm": self.algorithm}

    def make(self, video, tracks, done):
        self.given = tracks
        for n in range(len(done), 5):
            self.made.append(n)
            yield Cue(n, n + 1, f"número {n}\n", 0.5, {"words": [(n, "a")]})


FIVE = tuple(Cue(n, n + 1, f"número {n}\n", 0.5, {"words": [[n, "a"]]}) for n in range(5))


@pytest.fixture
def video(tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.mp4").write_bytes(b"footage")
    return tmp_path / "a.mp4"


def made_by_a_new_run(video, **options):
    maker = Counter(**options)
    assert TrackStore([maker]).track(video, "count").cues == FIVE
    return maker.made


def test_a_track_is_made_again_only_for_another_video_or_provenance(video):
    assert len(made_by_a_new_run(video)) == 5
    assert made_by_a_new_run(video) == []
    moved = video.rename(video.with_name("b.mp4"))
    assert made_by_a_new_run(moved) == []
    assert len(made_by_a_new_run(moved, algorithm=2)) == 5
    assert len(made_by_a_new_run(moved.with_name("b.mp4#t=1,2"))) == 5
    assert made_by_a_new_run(moved.with_name("b.mp4#t=1,2")) == []
    before = moved.stat()
    moved.write_bytes(b"FOOTAGE")
    os.utime(moved, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(made_by_a_new_run(moved)) == 5


def test_an_interrupted_track_goes_on_where_it_stopped(video):
    store = TrackStore([Counter()])
    cues = store.cues(video, "count")
    assert tuple(itertools.islice(cues, 2)) == FIVE[:2]
    cues.close()
    assert not store.is_made(video, "count")
    assert made_by_a_new_run(video) == [2, 3, 4]
    assert store.is_made(video, "count")


def test_damage_anywhere_costs_only_the_cues_from_there_on(video):
    made_by_a_new_run(video)
    (file,) = (video.parent / "cache").rglob("*.jsonl")
    whole = file.read_bytes()
    for place in range(0, len(whole), 7):
        lost = list(range(max(0, whole[:place].count(b"\n") - 1), 5))
        cut = place - (whole[place : place + 1] == b"\n")  # A line that lacks only that is whole.
        for damaged in (whole[:cut], whole[:place] + b"\x01" + whole[place + 1 :]):
            file.write_bytes(damaged)
            assert made_by_a_new_run(video) == lost
            assert file.read_bytes() == whole


@pytest.mark.parametrize("keeps", [True, False])
def test_a_needed_track_is_made_once_and_its_change_is_passed_on(video, keeps):
    first, second = Counter("first"), Counter("second", needs=("first", "absent"))
    store = TrackStore([first, second], keeps)
    store.track(video, "second")
    assert second.given == {"first": store.track(video, "first")}
    assert len(first.made) == 5
    assert (video.parent / "cache").exists() == keeps
    TrackStore([Counter("first", algorithm=2), second], keeps).track(video, "second")
    assert len(second.made) == 10


def test_runs_at_once_share_the_work(video):
    with ThreadPoolExecutor(4) as pool:
        made = pool.map(made_by_a_new_run, [video] * 4)
    assert sorted(itertools.chain(*made)) == [0, 1, 2, 3, 4]


def test_a_cache_that_cannot_be_written_is_a_warning(video, caplog):
    (video.parent / "cache").write_text("a file is in the way")
    assert len(made_by_a_new_run(video)) == 5
    assert caplog.text.count("so a rerun will start again") == 1


def test_other_users_cannot_read_stored_tracks(tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path))
    (tmp_path / "tracks").mkdir(0o755)
    (tmp_path / "a.mp4").write_bytes(b"a video")
    assert TrackStore([Counter()]).track(tmp_path / "a.mp4", "count").cues == FIVE
    assert (tmp_path / "tracks").stat().st_mode & 0o077 == 0
