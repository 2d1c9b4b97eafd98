import errno
import os
import shutil

import pytest

from pipeline.atomic import atomic_path, discard, locked, make_way, sweep, write_text
from pipeline.errors import CutlineError
from pipeline.manifest import Format
from pipeline.outputs import check_output, is_ours, output_path

FORMAT = Format("thing", 1)


def write(target, text, overwrite=False):
    with output_path(target, overwrite) as draft:
        draft.write_text(text)


def store(folder):
    with FORMAT.write(folder, {}) as draft:
        (draft / "data").write_text("ours")
    return folder


@pytest.mark.parametrize("writer", [write, write_text])
def test_an_output_is_replaced_until_it_is_edited(writer, tmp_path):
    target = tmp_path / "new" / "out.txt"
    writer(target, "first")
    writer(target, "second")
    assert is_ours(target) and target.read_text() == "second"
    target.write_text("Second")
    with pytest.raises(CutlineError, match=r"out\.txt"):
        writer(target, "third")
    assert target.read_text() == "Second" and list(target.parent.iterdir()) == [target]
    writer(target, "third", overwrite=True)
    assert is_ours(target) and target.read_text() == "third"


def test_a_copy_under_another_name_is_the_users(tmp_path):
    write(tmp_path / "report.html", "page")
    assert not is_ours(shutil.copy(tmp_path / "report.html", tmp_path / "keep.html"))


@pytest.mark.parametrize("kind", ["empty folder", "our folder", "pipe", "under a file"])
def test_only_a_file_can_be_an_output(kind, tmp_path):
    target = tmp_path / "target"
    make = {"empty folder": os.mkdir, "our folder": store, "pipe": os.mkfifo}
    make.get(kind, type(target).touch)(target)
    before = target.stat()
    with pytest.raises(CutlineError, match="target"):
        write(target / "x" if kind == "under a file" else target, "text", overwrite=True)
    assert target.stat() == before


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(CutlineError, match="--overwrite"), output_path(tmp_path / "a") as draft:
        draft.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_link_and_a_files_permissions_stay(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    link.symlink_to(real)
    write(link, "first")
    real.chmod(0o600)
    write(link, "second")
    assert link.is_symlink() and real.read_text() == "second"
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_named_output_is_safe_even_inside_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path))
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(CutlineError):
        check_output(tmp_path / "notes")
    write(tmp_path / "out", "first")
    write(tmp_path / "out", "second")
    assert (tmp_path / "out").read_text() == "second"


def test_an_unusable_cache_stops_no_write(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "file"))
    write(tmp_path / "out", "text")
    assert (tmp_path / "out").read_text() == "text"


def test_a_stored_folder_is_known_without_the_cache(tmp_path, monkeypatch):
    folder = store(tmp_path / "thing")
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "another"))
    assert is_ours(store(folder))
    discard(folder)
    assert not folder.exists()


@pytest.mark.parametrize("name", ["data", "notes.txt", "manifest.json"])
def test_a_stored_folder_that_was_changed_is_never_removed(name, tmp_path):
    folder = store(tmp_path / "thing")
    (folder / name).write_text("mine")
    with pytest.raises(CutlineError, match="thing"):
        store(folder)
    with pytest.raises(CutlineError), atomic_path(folder, overwrite=True):
        pass
    discard(folder)
    assert (folder / name).read_text() == "mine"
    make_way(folder)
    assert is_ours(store(folder)) and (tmp_path / "kept-1-thing" / name).read_text() == "mine"


def test_only_our_own_drafts_and_locks_are_touched(tmp_path):
    for name in ".partial-0123456789ab.npz", ".partial-download", ".lock":
        (tmp_path / name).write_text("x")
    with pytest.raises(CutlineError, match="another program"), locked(tmp_path):
        pass
    sweep(tmp_path)
    kept = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert kept == {".partial-download": "x", ".lock": "x"}


def test_a_copy_to_a_full_disk_names_its_target(tmp_path):
    with pytest.raises(OSError) as caught, atomic_path(tmp_path / "7"):
        raise shutil.Error([("from", "to", f"[Errno 27] {os.strerror(errno.EFBIG)}")])
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(tmp_path / "7"))


def test_an_output_clears_dead_drafts_but_not_one_that_is_being_written(tmp_path):
    dead = tmp_path / ".partial-0123456789ab.mp4"
    with atomic_path(tmp_path / "slow.txt") as live:
        live.write_text("slow")
        dead.write_text("half")
        write(tmp_path / "quick.txt", "quick")
    assert (tmp_path / "slow.txt").read_text() == "slow"
    write(tmp_path / "elsewhere" / "a.txt", "a")
    write(tmp_path / "quick.txt", "again")
    assert not dead.exists()
