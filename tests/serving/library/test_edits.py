"""Nothing that a person has typed is lost."""

# ruff: noqa: F811
import csv
import io
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest

import cutline as api
from pipeline.errors import CutlineError
from preprocessing.backbones import BACKBONES
from serving.library import opening, store
from serving.library.database import FILE_NAME, JOURNAL_NAME
from serving.library.results import ConflictError
from serving.library.searching import Catalogue
from tests.conftest import ROOT
from tests.serving.colours import WIDTH, Towers, film
from tests.serving.indexes import index, model, put, videos  # noqa: F401

TYPED = "Zoë's kite"


@pytest.fixture
def corrected(videos, index):
    """The video whose second scene has been corrected."""
    with Catalogue(index) as catalogue:
        catalogue.correct(catalogue.search("green")[0].scene, TYPED)
    return videos / "red-green.mp4"


def found(index):
    moments = api.search(TYPED, index, top=99)
    return [(moment.video, moment.start) for moment in moments if moment.caption == TYPED]


def exported(index):
    with Catalogue(index) as catalogue:
        return catalogue.corrections()


def remux(source, target, **tags):
    content = source.read_bytes()
    source.unlink()
    with av.open(io.BytesIO(content)) as old, av.open(str(target), "w") as new:
        new.metadata.update(tags)
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in (packet for packet in old.demux() if packet.size):
            packet.stream = stream
            new.mux(packet)
    return target


@pytest.mark.parametrize("name", ["red-green.mp4", "red-green.mkv", "trip/other.mov", "late.ts"])
def test_a_remux_or_a_new_tag_gets_a_copy_of_the_corrections(
    cutline, videos, index, corrected, name
):
    original = corrected.read_bytes()
    new = remux(corrected, videos / name, title="Holiday")
    result = cutline("index", videos, "--index", index)
    assert "1 added" in result.out and "1 of its edits are copied" in result.err
    ((path, start),) = found(index)
    assert path == new and {*exported(index)} == {
        (corrected, 4, 8, TYPED),
        (new, start, start + 4, TYPED),
    }
    assert len(exported(index)) == len({corrected, new})
    with Catalogue(index) as catalogue:
        catalogue.undo(catalogue.search(TYPED)[0].scene)
    corrected.write_bytes(original)
    api.index(videos, index)
    assert found(index) == [(corrected, 4)]


@pytest.mark.parametrize("comes", ["before", "after"])
@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_like_video_from_before_or_after_gets_no_correction(
    videos, index, corrected, tmp_path, comes, is_rebuilt
):
    """As two clips from one fixed camera, they show the same and are as long."""
    twin = remux(shutil.copy(corrected, tmp_path / "x.mp4"), tmp_path / "twin.mkv")
    steps = [lambda: twin.rename(videos / twin.name), corrected.unlink]
    for step in steps if comes == "before" else steps[::-1]:
        step()
        api.index(videos, index)
        if is_rebuilt:
            opening._rebuild(index / FILE_NAME, index / FILE_NAME)
    api.index(videos, index)
    assert not found(index) and exported(index) == [(corrected, 4, 8, TYPED)]


def subtitles(*cues):
    lines = (f"00:00:{start:06.3f} --> 00:00:{start + 1:06.3f}\n{text}" for start, text in cues)
    return "WEBVTT\n\n" + "\n\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("retimed", "place"),
    [
        ([(1.5, "Yes."), (3.5, "Dock tar who"), (5.5, "Yes.")], 1),
        ([(2, "Yes."), (4, "Dock tar who"), (6, "Yes.")], 1),  # Another line is now at its time.
        ([(0, "Yes."), (4, "Yes."), (6, "Dock tar who")], 2),
        ([(0, "Yes."), (5, "Dock tar who?"), (6.5, "Yes.")], 1),
        ([(0, "Yes."), (5, "Dr Wu"), (6.5, "Yes.")], 1),
    ],
)
def test_an_edit_follows_its_subtitle_to_another_time(videos, index, retimed, place):
    def said():
        api.index(videos, index)
        with Catalogue(index) as catalogue:
            return catalogue.tracks(catalogue.video_at(videos / "red-green.mp4"))["speech"]

    file = videos / "red-green.vtt"
    file.write_text(subtitles((0, "Yes."), (2, "Dock tar who"), (4, "Yes.")))
    with Catalogue(index) as catalogue:
        catalogue.edit(said()[1].id, "Dr Wu")
    file.write_text(subtitles(*retimed))
    expected = [(start, "Dr Wu" if n == place else text) for n, (start, text) in enumerate(retimed)]
    assert [(cue.start, cue.text) for cue in said()] == expected
    (index / FILE_NAME).unlink()  # The journal has the new time too.
    assert [(cue.start, cue.text) for cue in said()] == expected


@pytest.mark.parametrize("has_database", [True, False])
def test_a_damaged_line_of_the_journal_is_named_once_and_kept(
    cutline, videos, index, corrected, has_database
):
    damaged = (index / JOURNAL_NAME).read_bytes().replace(b"kite", b"bite")
    (index / JOURNAL_NAME).write_bytes(damaged)
    if not has_database:
        (index / FILE_NAME).unlink()
    assert f"{JOURNAL_NAME}: line 2 is damaged" in cutline("index", videos, "--index", index).err
    assert (index / f"damaged-1-{JOURNAL_NAME}").read_bytes() == damaged
    (index / FILE_NAME).unlink()
    assert "damaged" not in cutline("index", videos, "--index", index).err
    assert len(found(index)) == has_database


@pytest.mark.parametrize("command", ["search", "index"])
def test_other_users_can_read_nothing_of_an_index(cutline, videos, index, corrected, command):
    def open_to_others():
        return {path.name for path in [index, *index.iterdir()] if path.stat().st_mode & 0o077}

    with Catalogue(index) as catalogue, catalogue._using(to_write=True) as database:
        database.run("UPDATE about SET checked = 1")
        assert (index / f"{FILE_NAME}-journal").exists() and not open_to_others()
    for other in None, "mine.txt":  # A folder that holds more than the index is left as it is.
        (index / (other or f"damaged-1-{FILE_NAME}")).touch()
        for path in index, *index.iterdir():
            path.chmod(0o755)
        assert cutline(command, videos, "--index", index).status == 0
        assert open_to_others() == ({index.name, other} if other else set())


def test_other_footage_does_not_get_them_and_they_are_still_exported(
    cutline, videos, index, corrected, tmp_path
):
    original = corrected.read_bytes()
    film(tmp_path / "red-white.mp4").replace(corrected)
    said = cutline("index", videos, "--index", index).err
    assert "red-green.mp4: its footage has changed, so 1 of its edits" in said
    assert not found(index) and exported(index) == [(corrected, 4, 8, TYPED)]
    corrected.write_bytes(original)
    api.index(videos, index)
    assert found(index) == [(corrected, 4)]


def test_the_scenes_that_are_the_same_keep_theirs(videos, index, corrected, tmp_path):
    film(tmp_path / "white-green-blue.mp4").replace(corrected)
    api.index(videos, index)
    assert found(index) == [(corrected, 4)]


def test_a_video_that_is_long_gone_is_dropped_unless_it_was_corrected(
    videos, index, corrected, monkeypatch
):
    monkeypatch.setattr(store, "DAYS_KEPT", -1)
    gone = shutil.copytree(videos, videos.with_name("gone"))
    corrected.unlink()
    film(videos / "white.mp4")
    (videos / "trip/blue.MKV").rename(videos / "trip/blue.txt")
    api.index(videos, index)
    assert exported(index) == [(corrected, 4, 8, TYPED)]
    report = api.index(gone, index)
    assert (report.recognised, report.added) == ([gone / corrected.name], [gone / "trip/blue.MKV"])


def test_the_training_file_suits_excel_and_any_name(cutline, videos, index, corrected):
    corrected.rename(videos / os.fsdecode(b"caf\xe9.mp4"))
    api.index(videos, index)
    shutil.rmtree(videos)
    videos.mkdir()  # The drive is away.
    api.index(videos, index)
    text = cutline("catalogue", "--corrections", "--index", index).out
    assert text.startswith("\ufeffvideo,start,end,caption\n")
    assert [*csv.reader(text.splitlines())][1:] == [[f"{videos}/caf%E9.mp4", "4.0", "8.0", TYPED]]


def test_an_edit_keeps_the_original_and_can_be_undone(index):
    with Catalogue(index) as catalogue:
        scene = catalogue.search("blue")[0].scene
        assert catalogue.edit(scene, " a blue  wall").original is None and not exported(index)
        catalogue.edit(scene, "the sea")
        with pytest.raises(ConflictError, match="the sea"):
            catalogue.edit(scene, "the sky", expected="a blue wall")
        cue = catalogue.edit(scene, "the sky", expected="the sea")
        assert (cue.text, cue.original) == ("the sky", "a blue wall")
        with pytest.raises(ConflictError) as conflict:
            catalogue.undo(scene, expected="the sea")
        assert conflict.value.current == "the sky"
        assert catalogue.undo(scene, expected="the sky").text == "the sea"
        assert catalogue.undo(scene).original is None
        assert not any(moment.quote for moment in catalogue.search("sea"))
        with pytest.raises(CutlineError, match="no longer in the index"):
            catalogue.edit(999, "nothing")
    assert not exported(index)


def test_an_edit_outlives_a_track_that_is_made_again(tmp_path):
    wall = np.eye(1, WIDTH)
    video = put(tmp_path, "talk", wall, 9, speech=[(0, 2, "dock tar who"), (5, 6, "good buy")])
    with Catalogue(tmp_path) as catalogue:
        for cue, text in zip(catalogue.tracks(video)["speech"], ["Dr Wu", "goodbye"], strict=True):
            catalogue.edit(cue.id, text)
        put(tmp_path, "talk", wall, 9, speech=[(0.1, 2, "doctor who"), (3, 4, "well")])
        said = [(cue.start, cue.text) for cue in catalogue.tracks(video)["speech"]]
        assert said == [(0.1, "Dr Wu"), (3, "well"), (5, "goodbye")]
        assert catalogue.search("goodbye")[0].start == 5


def damages(whole):
    """Cut short, a page wiped, a page of noise, and a few changed bytes among a page's cells."""
    rng, page = np.random.default_rng(0), 16_384
    yield from (whole[:size] for size in (0, 50, len(whole) // 2, len(whole) - 1000))
    for n, start in enumerate(range(0, len(whole), page)):
        changed = bytearray(whole)
        if n % 3 < 2:
            changed[start : start + page] = rng.bytes(page) if n % 3 else bytes(page)
        else:
            for place in start + page - rng.integers(1, 120, 3):
                changed[place] ^= rng.integers(1, 256)
        yield bytes(changed)


@pytest.mark.slow
def test_any_damage_is_mended_and_costs_no_correction(cutline, videos, index, corrected, tmp_path):
    def shown(folder):
        return [(m.video, m.start, m.caption, m.score) for m in api.search(TYPED, folder)]

    expected = shown(index)
    for n, damaged in enumerate(damages((index / FILE_NAME).read_bytes())):
        copy = shutil.copytree(index, tmp_path / f"copy-{n}")
        (copy / FILE_NAME).write_bytes(damaged)
        if (searched := cutline("search", "red", "--index", copy)).status:
            searched.refused(FILE_NAME, "--repair")
        result = cutline("index", videos, "--index", copy, *["--repair"] * bool(searched.status))
        assert result.status == 0, (n, result)
        assert shown(copy) == expected and exported(copy) == [(corrected, 4, 8, TYPED)], n
        if "was damaged" in result.err:
            assert (copy / f"damaged-1-{FILE_NAME}").read_bytes() == damaged


def test_a_changed_value_is_noticed_and_only_its_video_is_done_again(
    cutline, videos, index, corrected
):
    file = index / FILE_NAME
    file.write_bytes(file.read_bytes().replace(b"a blue wall", b"a glue wall"))
    (index / JOURNAL_NAME).unlink()
    result = cutline("index", videos, "--index", index)
    assert "1 added, 1 unchanged" in result.out and "was damaged" in result.err
    assert api.search("blue", index)[0].caption == "a blue wall" and found(index)


def test_a_deleted_database_gets_its_corrections_back(videos, index, corrected):
    (index / FILE_NAME).unlink()
    api.index(videos, index)
    assert found(index) == [(corrected, 4)]


def test_a_new_revision_of_the_backbone_is_refused_until_repaired(
    cutline, videos, index, corrected, monkeypatch
):
    newer = replace(BACKBONES["siglip2"], revision=BACKBONES["siglip2"].revision + 1)
    monkeypatch.setitem(BACKBONES, "siglip2", newer)
    cutline("search", "red", "--index", index).refused("other weights", "--repair")
    assert "2 added" in cutline("index", videos, "--index", index, "--repair").out
    assert found(index) == [(corrected, 4)]


def test_a_second_reader_does_not_drop_a_writer_s_lock(index):
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"
    with Catalogue(index) as catalogue, catalogue._using(to_write=True):
        with Catalogue(index) as second:
            second.counts()
        other = subprocess.run([sys.executable, "-c", script, index / FILE_NAME], stderr=-1)
    assert b"database is locked" in other.stderr


@pytest.fixture
def released(tmp_path, monkeypatch):
    """An index of format 1 in the cache, with three scenes, of which two are corrected."""
    with tarfile.open(ROOT / "tests/released/8590f1e/stored.tar.xz") as archive:
        archive.extract(f"./cache/index/{FILE_NAME}", tmp_path, filter="data")
    with closing(sqlite3.connect(file := tmp_path / "cache/index" / FILE_NAME)) as database:
        (weights,) = database.execute("SELECT backbone FROM about").fetchone()
    monkeypatch.setattr(Towers, "name", weights)
    return file


def test_the_default_index_leaves_the_cache_whole(released, tmp_path):
    before = released.read_bytes()
    with Catalogue() as catalogue:
        assert catalogue.counts() == {"videos": 3, "scenes": 3, "corrections": 2}
    assert released.read_bytes() == before
    shutil.rmtree(tmp_path / "cache")
    assert api.search(TYPED)[0].matched[-1] == "caption" and len(exported(None)) == 2


def test_a_read_only_index_of_format_1_is_searched_as_it_is(released, monkeypatch):
    before = released.read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert len(api.search(TYPED, released.parent)) == 3 and released.read_bytes() == before


@pytest.mark.parametrize("is_default", [True, False])
def test_a_damaged_index_of_format_1_keeps_its_corrections(cutline, released, videos, is_default):
    with closing(sqlite3.connect(released)) as database:
        query = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size"
        (start,) = database.execute(f"{query} WHERE name = 'frames'").fetchone()
    with released.open("r+b") as stream:
        stream.seek(start)
        stream.write(bytes(100))
    place = None if is_default else released.parent
    result = cutline("index", videos, *(["--index", place] if place else []))
    assert result.status == 0 and "damaged" in result.err and len(exported(place)) == 2
