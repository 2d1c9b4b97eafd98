import errno
import json
import os

import numpy as np
import pytest

from pipeline.atomic import atomic_path, locked, write_text
from pipeline.cache import ArrayCache
from pipeline.errors import CorruptError, CutlineError
from pipeline.manifest import Format

FORMAT = Format("thing", 1)


@pytest.fixture
def stored(tmp_path):
    with FORMAT.write(tmp_path / "thing", {"inputs": "a"}) as draft:
        (draft / "data").write_bytes(b"123")
    return tmp_path / "thing"


def test_a_failed_write_leaves_the_old_file_and_names_it(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(OSError) as caught, atomic_path(tmp_path / "a") as draft:
        draft.write_text("ne")
        raise RuntimeError(f"a library says: {os.strerror(errno.ENOSPC)}")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(tmp_path / "a"))
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a", "old")]


def test_a_directory_is_current_only_for_its_inputs(stored):
    assert FORMAT.current(stored, "a")
    assert FORMAT.current(stored, "b") is None


@pytest.mark.parametrize("name", ["data", "manifest.json"])
@pytest.mark.parametrize("harm", ["edit", "cut", "delete"])
def test_damage_is_named(stored, name, harm):
    content = (stored / name).read_bytes()
    (stored / name).write_bytes(content.replace(b"1", b"0") if harm == "edit" else content[:2])
    if harm == "delete":
        (stored / name).unlink()
    with pytest.raises(CorruptError, match=name):
        FORMAT.read(stored)
    assert FORMAT.current(stored, "a") is None


def test_a_newer_format_is_refused_and_not_rebuilt(stored):
    manifest = json.loads((stored / "manifest.json").read_text())
    (stored / "manifest.json").write_text(json.dumps({**manifest, "format_version": 2}))
    with pytest.raises(CutlineError, match="upgrade"):
        FORMAT.current(stored, "a")


def test_a_second_writer_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(CutlineError, match="another run"), locked(tmp_path):
        pass


@pytest.mark.parametrize("harm", ["flip", "cut", "empty", "pickle"])
def test_a_damaged_cache_entry_is_named_and_computed_again(harm, caplog):
    cache, value = ArrayCache(f"test-{harm}"), np.arange(100.0)
    cache.get("key", lambda: {"x": value})
    path = cache.path("key")
    data = bytearray(path.read_bytes())
    data[400] ^= 1
    path.write_bytes({"flip": data, "cut": data[:300]}.get(harm, b""))
    if harm == "pickle":
        np.savez(path, x=np.array([{}], object))
    assert cache.get("key", lambda: {"x": value + 1})["x"][0] == 1
    assert cache.get("key", lambda: {"x": value + 2})["x"][0] == 1
    assert str(path) in caplog.text
