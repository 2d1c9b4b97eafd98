"""`cutline label` goes on with its file, whatever a person and a spreadsheet have done to it."""

import csv
import io
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from preprocessing.datasets import load_dataset
from preprocessing.datasets.annotations import read_rows
from serving.captioning.describer.local import LocalDescriber
from tests.cutline import test_describing
from tests.filming import write_video
from tracks.cues import Cue
from tracks.scenes.maker import SceneMaker

asked, folder, videos = test_describing.asked, test_describing.folder, test_describing.videos
SCENES = ("--captions=1", "--scenes")


@pytest.fixture
def label(cutline, folder, videos, asked, monkeypatch):
    """Labels two videos of four seconds, whose scenes meet at 1.5."""
    monkeypatch.setenv("CUTLINE_CACHE", str(videos.with_name("cache")))
    monkeypatch.setattr(SceneMaker, "provenance", lambda *_: {})
    monkeypatch.setattr(SceneMaker, "make", lambda *_: iter([Cue(0.0, 1.5), Cue(1.5, 4.0)]))
    os.utime(videos / "a.mp4", (0, 0))  # The store takes a copy of the same age for the same video.
    output = videos.with_name("captions.csv")
    flags = ("label", videos, "--output", output, "--describer", folder)
    return SimpleNamespace(run=lambda *more: cutline(*flags, *more), output=output)


def rows_of(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))[1:]


def resave(
    path, columns=range(5), delimiter=",", encoding="utf-8", heading=str, end="\r\n", rows=9
):
    """As a spreadsheet does after a correction, with decimal commas if it uses semicolons."""
    header, *body = csv.reader(path.read_text("utf-8-sig").splitlines())
    body[0][3] = "un garçon boit un café; il est très bon, mais déjà froid"
    for row in body if delimiter == ";" else ():
        row[1:3] = (time.removesuffix(".0").replace(".", ",") for time in row[1:3])
    table, text = [[*map(heading, header), "notes"], *([*r, "ok"] for r in body)], io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end)
    writer.writerows([row[n] for n in columns] for row in table[: rows + 1])
    path.write_bytes(text.getvalue().encode(encoding))
    return path.read_bytes()


def read(path):
    return [(row.clip, row.span, row.caption) for row in read_rows(path)]


@pytest.mark.parametrize("flags", [[], ["--scenes"]])
def test_labels_are_a_dataset(label, videos, flags):
    assert label.run("--captions=3", *flags).status == 0
    first = ["0.0", "1.5", "frames 2 6 10"] if flags else ["", "", "frames 5 16 26"]
    rows = rows_of(label.output)
    assert rows[0] == ["a.mp4", *first, "model:tiny"]
    assert [row[3] for row in rows[1:3]] == ["likely", "'=rare"]
    clips = load_dataset("folder", videos.parent).clips
    assert len(clips) == (4 if flags else 2)
    assert all(clip.video and len(clip.captions) == 3 for clip in clips)


def test_a_rerun_keeps_corrections_and_labels_only_what_is_new(label, videos, asked):
    label.run("--captions=1")
    corrected = label.output.read_bytes().replace(b"frames", "café".encode()).rstrip()
    label.output.write_bytes(corrected)
    shutil.copy(videos / "a.mp4", videos / "c.mp4")
    (videos / "broken.mp4").write_bytes(b"not a video")
    result = label.run("--captions=1")
    assert result.status == 1 and "broken.mp4" in result.err.splitlines()[-1]
    assert label.output.read_bytes() == corrected + b"\nc.mp4,,,frames 5 16 26,model:tiny\n"
    assert len(asked) == 3


def test_a_run_that_stopped_within_a_video_goes_on_from_that_scene(label, asked):
    label.run("--captions=1", "--scenes")
    whole = label.output.read_bytes()
    label.output.write_bytes(b"".join(whole.splitlines(keepends=True)[:-1]))
    assert label.run("--captions=1", "--scenes").status == 0
    assert label.output.read_bytes() == whole and len(asked) == 4  # The store had it.


@pytest.mark.parametrize("content", [b"id,caption\na,mine\n", b"", b"\xff\xfe"])
def test_a_file_of_the_users_is_left_alone(label, content):
    label.output.write_bytes(content)
    label.run().refused(label.output, "--overwrite")
    assert label.output.read_bytes() == content
    assert label.run("--overwrite").status == 0 and len(rows_of(label.output)) == 6


def test_label_refuses_what_it_cannot_do_before_it_loads_a_model(cutline, videos, tmp_path):
    output = tmp_path / "captions.csv"
    cutline("label", videos / "a.mp4", "--output", output).refused("not a folder")
    cutline("label", Path(__file__).parent, "--output", output).refused("no videos")
    cutline("label", videos, "--output", videos / "a.mp4").refused("end the name in .csv")
    assert not output.exists()


@pytest.mark.parametrize(
    "form",
    [
        {"delimiter": ";", "encoding": "cp1252"},
        {"delimiter": "\t", "encoding": "utf-16"},
        {"delimiter": ";", "encoding": "utf-8-sig", "heading": str.upper, "end": "\r"},
        {"columns": (3, 5, 2, 1, 0), "heading": str.title},
        {"columns": (4, 0, 1, 2, 3), "heading": lambda name: name.replace("video", "File name")},
    ],
)
def test_new_rows_take_the_form_that_a_spreadsheet_left(label, videos, form):
    label.run(*SCENES)
    saved = resave(label.output, rows=3, **form)
    before = read(label.output)
    write_video(videos / "né.mp4")
    assert label.run(*SCENES).status == 0 and label.output.read_bytes().startswith(saved)
    assert read(label.output) == [
        *before,
        ("né", (0, 1.5), "frames 2 6 10"),
        ("né", (1.5, 4), "frames 15 22 28"),
        ("day 2/-b", (1.5, 4), "frames 15 22 28"),
    ]
    added = label.output.read_bytes().decode(form.get("encoding", "utf-8")).splitlines(True)[-1]
    assert added.endswith(form.get("end", "\r\n")) and ("1,5" in added) == (";" in added)


def test_a_file_without_times(label, videos):
    label.run("--captions=1")
    saved = resave(label.output, columns=(3, 0))
    assert label.run(*SCENES).status == 0
    write_video(videos / "c.mp4")
    label.run(*SCENES).refused("no columns start and end")
    assert label.run("--captions=1").status == 0
    assert label.output.read_bytes() == saved + b"frames 5 16 26,c.mp4\r\n"


def test_a_name_that_the_code_page_lacks(label, videos):
    label.run("--captions=1")
    saved = resave(label.output, encoding="cp1252")
    before = read(label.output)
    for name in "犬.mp4", "caf\udce9.mp4":
        write_video(videos / name)
    assert "now in UTF-8" in label.run("--captions=1").err
    assert read(label.output)[:2] == before and label.run().err.startswith("0 new clips")
    assert all(clip.video for clip in load_dataset("folder", videos.parent).clips)
    assert label.output.with_name("captions.csv.1.bak").read_bytes().startswith(saved)


@pytest.mark.parametrize("span", ["1.5,3.2", "1.5,1.6", "2,3", "1.4,3.97", "0:01.5,0:03"])
def test_a_time_that_was_trimmed_adds_no_row(label, span):
    label.run(*SCENES)
    trimmed = label.output.read_bytes().replace(b"1.5,4.0", span.encode())
    label.output.write_bytes(trimmed.replace(b"0.0,1.5", b"0.5,1"))
    saved = label.output.read_bytes()
    assert label.run(*SCENES).status == label.run().status == 0
    assert label.output.read_bytes() == saved


def test_a_mistyped_cell_is_named_and_nothing_says_to_overwrite(label):
    label.run(*SCENES)
    label.output.write_bytes(label.output.read_bytes().replace(b"4.0", b"04. Apr", 1))
    result = label.run(*SCENES)
    result.refused("captions.csv: line 3", "is no time")
    assert "overwrite" not in result.err


@pytest.mark.parametrize(
    ("old", "new", "cell"),
    [
        ("a.mp4", "2024/a.mp4", "a.mp4"),
        ("a.mp4", "day 2/beach; sun.mov", '"day 2/beach; sun.mov"'),
        ("day 2/-b.mp4", "day 3/-b.mp4", "day 3/-b.mp4"),
    ],
)
def test_a_moved_video_keeps_its_rows(label, videos, asked, old, new, cell):
    write_video(videos / "day 2/other.mp4", 16)
    label.run("--captions=1")
    saved = resave(label.output, delimiter=";", encoding="cp1252")
    (videos / new).parent.mkdir(exist_ok=True)
    shutil.copy(videos / old, videos / new)
    (videos / old).unlink()
    assert label.run("--captions=1").status == 0 and len(asked) == 3
    assert label.output.read_bytes() == saved.replace(old.encode(), cell.encode())
    kept = [path.read_bytes() for path in label.output.parent.glob("*.bak")]
    assert kept == [saved] * (cell != old)
    assert all(clip.video for clip in load_dataset("folder", videos.parent).clips)


def test_a_file_that_is_saved_during_the_run(label, monkeypatch, asked):
    ask = LocalDescriber._ask

    def after_saving(*arguments):
        if len(asked) == 2:
            resave(label.output, columns=(3, 2, 1, 0), delimiter=";")
        return ask(*arguments)

    monkeypatch.setattr(LocalDescriber, "_ask", after_saving)
    assert label.run(*SCENES).status == 0
    assert [clip for clip, _, _ in read(label.output)] == ["a", "a", "day 2/-b", "day 2/-b"]
