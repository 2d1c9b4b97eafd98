"""Which of a folder's files are its videos."""

import shutil

import av
import numpy as np
import pytest

from preprocessing.video import open_video
from preprocessing.video.filenames import find_videos, survey, videos_below
from tests.filming import write_video

SYSTEM = [
    *("@eaDir/boat.mp4", "#recycle", "#Recycle", "@Recycle", "#snapshot/GMT-1", "~snapshot"),
    *("$RECYCLE.BIN/S-1-5", "$Recycle.Bin", "RECYCLER", "System Volume Information", ".Trash-1000"),
    *("@Recently-Snapshot", ".@__thumb", "@GMT-2024.01.02-03.04.05", "lost+found", "trip/@eaDir"),
]
OWN = ["#1 hits", "@channel", "Recycled", "recycle", "snapshots"]


def test_previews_and_recycle_bins_are_left_out(tmp_path):
    paths = {name: tmp_path / name / "a.mp4" for name in SYSTEM + OWN}
    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = survey(tmp_path)
    assert found.videos == list(videos_below(tmp_path)) == [paths[name] for name in OWN]
    assert found.note() is None


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [
        ("MOV001.MOD", "vob", "mpeg2video"),
        ("a.3gpp", "3gp", "mpeg4"),
        ("a.ogg", "ogg", "libvpx"),
        ("VID_00.insv", "mp4", "mpeg4"),
        ("GS01.360", "mp4", "mpeg4"),
        ("a.rm", "rm", "rv20"),
        ("a.wtv", "wtv", "mpeg2video"),
        ("a.trp", "mpegts", "mpeg2video"),
        ("00001.MTS", "mpegts", "mpeg2video"),
    ],
)
def test_rarer_suffixes_are_taken_and_read(tmp_path, name, container, codec):
    path = write_video(tmp_path / name, 25, codec, rate=25, container=container)
    assert survey(tmp_path).videos == [path]
    video = open_video(path)
    assert video.duration == pytest.approx(1, abs=0.05) and video.damage is None
    assert next(video.pictures([0.5])).size == (96, 64)


def test_other_files_with_a_videos_suffix_are_counted_and_not_failed(tmp_path):
    code = "export const café = 1;\n"
    (tmp_path / "app.ts").write_text(code)
    (tmp_path / "wide.ts").write_text(code, "utf-16")
    (tmp_path / "empty.d.ts").touch()
    (tmp_path / "module.mts").write_text("Graph.draw()\n" * 99)
    (tmp_path / "go.mod").write_text("module example\n")
    (tmp_path / "tune.MOD").write_bytes(bytes(1080) + b"M.K." + bytes(2000))
    (tmp_path / "README").write_text("notes")
    with av.open(str(tmp_path / "song.ogg"), "w") as song:
        stream = song.add_stream("libopus", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
        silence.sample_rate = 8000
        song.mux([*stream.encode(silence), *stream.encode()])
    (tmp_path / "broken.ts").write_bytes(bytes(500))
    found = survey(tmp_path)
    assert found.videos == [tmp_path / "broken.ts"] and list(find_videos(tmp_path)) == ["broken"]
    assert found.note() == "passed over 3 .ts, 2 .mod, 1 without a suffix, 1 .mts, 1 .ogg"


def test_a_long_list_of_suffixes_is_cut_short(tmp_path):
    for n in range(11):
        (tmp_path / f"a.x{n}").touch()
    assert survey(tmp_path).note().endswith("1 .x6, 3 with other suffixes")


def test_a_linked_folder_that_is_away(tmp_path):
    for name in "drive", "home":
        (tmp_path / name).mkdir()
    (tmp_path / "home/trips").symlink_to(tmp_path / "drive")
    assert survey(tmp_path / "home").unreachable == []
    shutil.rmtree(tmp_path / "drive")
    found = survey(tmp_path / "home")
    assert found.unreachable == [tmp_path / "home/trips"] and found.note() is None
