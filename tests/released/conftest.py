import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def unpack(tmp_path, monkeypatch, cache):
    """`unpack(release)`: makes what that release stored the current folder, with its own cache."""

    def unpacked(release):
        with tarfile.open(Path(__file__).parent / release / "stored.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("CUTLINE_DATA", str(tmp_path / "data"))
        (cache / "converted").mkdir(parents=True, exist_ok=True)
        Path("cache/converted").symlink_to(cache / "converted")

    return unpacked
