"""Where downloads and computed arrays live between runs."""

import logging
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.atomic import atomic_path
from pipeline.home import cache_home
from pipeline.manifest import fingerprint

__all__ = ["FORMAT_VERSION", "ArrayCache", "Arrays", "cache_home"]
log = logging.getLogger("cutline")
FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]


class ArrayCache:
    """Named arrays filed under a digest of everything that they were computed from."""

    def __init__(self, name: str) -> None:
        self.folder = cache_home() / name / f"v{FORMAT_VERSION}"

    def path(self, key: Any) -> Path:
        return self.folder / f"{fingerprint(key)}.npz"

    def get(self, key: Any, compute: Callable[[], Arrays]) -> Arrays:
        """The stored arrays for `key`, computed and stored first if absent or damaged."""
        arrays = _read(self.path(key))
        if arrays is None:
            arrays = compute()
            self.put(key, arrays)
        return arrays

    def put(self, key: Any, arrays: Arrays) -> None:
        with atomic_path(self.path(key)) as draft:
            np.savez(draft, allow_pickle=False, **arrays)

    def entries(self) -> Iterator[Arrays]:
        for path in sorted(self.folder.glob("[0-9a-f]*.npz")):
            if arrays := _read(path):
                yield arrays


def _read(path: Path) -> Arrays | None:
    if not path.exists():
        return None
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            return dict(stored)  # Reading checks each member's CRC.
    except (ValueError, EOFError, RuntimeError, OSError, zipfile.BadZipFile):
        log.warning("warning: %s: damaged cache entry; computing it again", path)
        path.unlink(missing_ok=True)
        return None
