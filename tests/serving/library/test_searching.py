# ruff: noqa: F811
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import cutline as api
from pipeline.atomic import locked
from pipeline.errors import CutlineError
from preprocessing.vectors import unit
from serving.library import pictures
from serving.library.database import FILE_NAME
from serving.library.searching import Catalogue
from tests.conftest import ROOT
from tests.serving.colours import COLOURS, WIDTH, Model, Towers, film
from tests.serving.indexes import files, index, model, put, videos  # noqa: F401


def best(text, index):
    (moment,) = api.search(text, index, top=1)
    return moment.video.name, moment.start, moment.end, moment.caption


def test_each_text_gets_its_best_moments(cutline, videos, tmp_path):
    made = cutline("index", videos, "--index", tmp_path / "index")
    assert (made.status, made.out) == (0, f"{tmp_path / 'index'}: 2 added\n")
    flags = "--index", tmp_path / "index", "--top=2"
    out = cutline("search", "green", "blue", *flags, "--format=json").out
    lines = [json.loads(line) for line in out.splitlines()]
    assert [line["query"] for line in lines] == ["green", "green", "blue", "blue"]
    assert lines[0].pop("score") > lines[1]["score"]
    assert lines[0] == {
        "query": "green",
        "video": str(videos / "red-green.mp4"),
        "start": 4.0,
        "end": 8.0,
        "caption": "a green wall",
        "fits": True,
        "matched": ["picture", "name", "caption"],
        "quote": "red-green.mp4",
    }
    first = cutline("search", "blue", *flags).out.splitlines()[0].split("\t")
    assert first[1:] == [f"{videos}/trip/blue.MKV", "00:00:00.000", "00:00:04.000", "a blue wall"]


def test_a_picture_is_a_query(cutline, index, tmp_path):
    Image.new("RGB", (50, 40), COLOURS["green"]).save(picture := tmp_path / "like.png")
    assert api.search(like=picture, index=index)[0].start == 4.0
    out = cutline("search", "--like", picture, "--index", index, "--top=1", "--format=json").out
    assert json.loads(out).items() >= {"query": str(picture), "caption": "a green wall"}.items()


def test_the_default_index_holds_several_folders(cutline, videos, tmp_path):
    for folder in videos, film(tmp_path / "more/white.mp4").parent:
        assert cutline("index", folder).status == 0
    assert len(files(None)) == 3 and "white.mp4" in cutline("search", "white", "--top=1").out


def test_a_model_of_another_backbone_gets_vectors_of_the_index_s_own(videos, tmp_path):
    class Swapped(Model):
        def segment(self, frames):
            seen, probabilities = super().segment(frames)
            return seen[:, [1, 0, *range(2, WIDTH)]], probabilities

    api.index(videos, tmp_path / "index", model=Swapped("resnet50"))
    with Catalogue(tmp_path / "index") as catalogue:
        catalogue.correct(2, "a wall")
        catalogue.correct(1, "a wall")
    assert best("green", tmp_path / "index")[1] == 4.0


def test_a_server_can_do_the_watching(cutline, server, clips, tmp_path, model):
    (tmp_path / "videos").mkdir()
    video = shutil.copy(clips[0], tmp_path / "videos")
    flags = "--index", tmp_path / "index", "--target", server.target
    assert cutline("index", tmp_path / "videos", *flags).status == 0
    assert {str(path) for path in files(tmp_path / "index")} == {str(video)} and not model.calls


def test_moved_copied_and_deleted_files_are_followed_without_the_model(videos, index, model):
    model.calls.clear()
    assert len(api.index(videos, index).unchanged) == 2
    moved = (videos / "red-green.mp4").rename(videos / "trip" / os.fsdecode(b"caf\xe9.mp4"))
    copy = videos / "copy.mp4"
    shutil.copy(moved, copy)
    (videos / "trip/blue.MKV").unlink()
    report = api.index(videos, index)
    assert set(report.recognised) == files(index) == {moved, copy}
    assert report.removed == [videos / "trip/blue.MKV"]

    elsewhere = videos.rename(videos.with_name("elsewhere"))
    api.index(elsewhere, index)
    assert files(index) == {elsewhere / "copy.mp4", elsewhere / "trip" / moved.name}
    assert not model.calls


def test_a_changed_file_is_watched_again(videos, index, tmp_path):
    film(tmp_path / "white.mp4").replace(videos / "red-green.mp4")
    assert api.index(videos, index).added == [videos / "red-green.mp4"]
    captions = {moment.caption for moment in api.search("red", index)}
    assert captions == {"a white wall", "a blue wall"}


def test_a_drive_that_was_not_mounted_costs_no_work(videos, index, model):
    away = videos.rename(videos.with_name("away"))
    videos.mkdir()
    api.index(videos, index)
    assert not files(index)
    away.replace(videos)
    assert len(api.index(videos, index).recognised) == len(files(index)) == 2


def test_a_bad_file_stops_no_other(cutline, videos, index):
    (videos / "a.mp4").write_text("words")
    (videos / "red-green.mp4").write_bytes(b"")
    film(videos / "white.mp4")
    result = cutline("index", videos, "--index", index)
    assert result.status == 1 and "1 added, 1 unchanged, 2 failed" in result.out
    assert "a.mp4: not a video" in result.err and "red-green.mp4: the file is empty" in result.err
    assert {path.name for path in files(index)} == {"white.mp4", "blue.MKV"}


def test_an_index_is_searched_while_it_grows(videos, tmp_path):
    found = []

    class Searching(Model):
        def segment(self, frames):
            found.append(len(api.search("red", tmp_path / "index")))
            return super().segment(frames)

    api.index(videos, tmp_path / "index", model=Searching())
    assert [*found, len(api.search("red", tmp_path / "index"))] == [0, 2, 3]
    shutil.rmtree(tmp_path / "index")
    api.index(videos / "trip", tmp_path / "index")
    assert [moment.caption for moment in api.search("red", tmp_path / "index")] == ["a blue wall"]


def test_a_kill_in_the_middle_of_a_write_loses_only_that_video(videos, index):
    script = """
import os, sys, numpy as np
from pathlib import Path
from serving.library import store
from serving.library.database import Database
from serving.library.store import Contents, Frames
from tracks.cues import Cue, Track
store._finish_track = lambda *_: os.kill(os.getpid(), 9)
database, frames = Database(Path(sys.argv[1])), Frames(np.zeros(8), np.ones((8, 768)))
with database.transaction(to_write=True):
    contents = Contents({"scenes": Track("scenes", [Cue(0, 1, "half")] * 400)}, [frames] * 400)
    store.put(database, store.add_video(database, "digest", Path("/x.mp4")), contents)
"""
    file = index / FILE_NAME
    size = file.stat().st_size
    assert subprocess.run([sys.executable, "-c", script, file], cwd=ROOT).returncode == -9
    assert file.stat().st_size > size
    assert len(api.search("half", index)) == 3 and len(api.index(videos, index).unchanged) == 2


def test_corrections_are_found_by_their_words_and_outlive_a_move(videos, index):
    with Catalogue(index) as catalogue:
        catalogue.correct(catalogue.search("blue")[0].scene, " Grandma's\nbirthdays ")
        assert catalogue.search("grandma's birthday")[0].caption == "Grandma's birthdays"
    away = (videos / "trip").rename(videos.with_name("away"))
    api.index(videos, index)
    api.index(away, index)
    with Catalogue(index) as catalogue:
        assert catalogue.corrections() == [(away / "blue.MKV", 0.0, 4.0, "Grandma's birthdays")]


@pytest.mark.parametrize("text", ['blue "NEAR(', "blue OR *'; DROP TABLE scenes", "blue \udcff\0"])
def test_a_query_stays_text(index, text):
    assert best(text, index)[0] == "blue.MKV"


def test_a_query_is_met_by_neighbouring_scenes_together(tmp_path, monkeypatch):
    """One video shows a dog and then a beach; the other, something more like both than either."""
    monkeypatch.setattr(pictures, "_bank", lambda: np.zeros((64, WIDTH), np.float32))
    dog, beach, other = np.eye(3, WIDTH, dtype=np.float32)
    monkeypatch.setattr("serving.library.pictures.text_vector", lambda _: unit(dog + 0.99 * beach))
    put(tmp_path, "both", [beach, dog])
    put(tmp_path, "neither", [unit(dog + beach + 1.35 * other)])
    found = [(moment.video.name, moment.start) for moment in api.search("x", tmp_path)]
    assert found == [("both", 1), ("neither", 0), ("both", 0)]


def test_wrong_calls_are_refused(cutline, videos, index, tmp_path):
    cutline("search", "--index", index).refused("what to look for")
    cutline("search", "red", " ", "--index", index).refused("empty")
    cutline("search", "x" * 2001, "--index", index).refused("2,001", "limit")
    cutline("search", "--like=none.png", "--index", index).refused("none.png", "no such file")
    cutline("search", "red", "--index", tmp_path / "none").refused("none", "no index")
    cutline("serve", "--index", tmp_path / "none").refused("none", "no index")
    cutline("index", tmp_path / "none").refused("none", "no such folder")
    cutline("index", videos / "red-green.mp4").refused("a file")
    cutline("index", index, "--index", tmp_path / "none").refused("no videos")
    assert not (tmp_path / "none").exists()
    with locked(index):
        cutline("index", videos, "--index", index).refused("another run")
    with pytest.raises(CutlineError, match="one of the two"):
        api.search()


def test_what_cutline_did_not_write_is_left_alone(cutline, videos, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    cutline("index", videos, "--index", notes).refused(notes, "a file")
    with closing(sqlite3.connect(theirs := tmp_path / FILE_NAME)) as database:
        database.execute("CREATE TABLE files (name)")
    before = theirs.read_bytes()
    cutline("index", videos, "--index", tmp_path).refused(theirs, "not an index")
    assert notes.read_text() == "mine" and theirs.read_bytes() == before


def test_other_weights_a_newer_format_and_damage_are_named(cutline, videos, index, monkeypatch):
    file = index / FILE_NAME
    whole = file.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Towers, "name", "retrained")
        cutline("search", "red", "--index", index).refused(file, "other weights")
        cutline("index", videos, "--index", index).refused(file, "other weights")
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    cutline("search", "red", "--index", index).refused(file, "format 99", "upgrade")
    file.write_bytes(whole[: len(whole) // 2])
    cutline("search", "red", "--index", index).refused(file, "damaged")


def test_searching_imports_no_framework():
    script = "import sys, cutline.commands.search; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "serving.library.searching" in modules and not {"tensorflow", "keras"} & {*modules}
