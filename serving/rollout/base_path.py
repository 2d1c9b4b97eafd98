"""A model base path: folders named by version number, which servers poll."""

import shutil
from pathlib import Path

from pipeline.atomic import atomic_path
from pipeline.errors import CutlineError
from pipeline.locks import locked

_WITHDRAWN = "withdrawn"


def versions(base: Path) -> dict[int, Path]:
    """Newest first."""
    folders = [path for path in base.glob("[0-9]*") if path.name.isdecimal() and path.is_dir()]
    return {int(path.name): path for path in sorted(folders, key=lambda p: -int(p.name))}


def publish(export: Path, base: Path) -> int:
    """Copies `export` in as the next version, visible only once whole. The caller locks `base`."""
    version = 1 + max([0, *versions(base), *versions(base / _WITHDRAWN)])
    with atomic_path(base / str(version)) as draft:
        shutil.copytree(export, draft)
    return version


def rollback(base: Path) -> tuple[int, int]:
    """Moves the newest version aside. Returns its number, and that of the one now served."""
    if not base.is_dir():
        raise CutlineError(f"{base}: no such folder")
    with locked(base):
        found = versions(base)
        if len(found) < 2:
            raise CutlineError(f"{base}: holds {len(found)} version(s), so none to go back to")
        newest, previous, *_ = found
        (base / _WITHDRAWN).mkdir(exist_ok=True)
        found[newest].rename(base / _WITHDRAWN / str(newest))
    return newest, previous
