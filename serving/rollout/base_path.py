"""A model base path: folders named by version number, which servers poll."""

import json
import logging
import shutil
from contextlib import suppress
from pathlib import Path

from pipeline.atomic import atomic_path, locked, make_way
from pipeline.errors import CorruptError, CutlineError, one_line
from pipeline.manifest import MANIFEST
from trainer.export.saved_model import FORMAT, GRAPH, versions

log = logging.getLogger("cutline")
_WITHDRAWN = "withdrawn"


def check_base_path(base: Path) -> None:
    """Refuses a folder whose numbered folders are something else, such as years of photographs.

    Beside Cutline's exports there may be broken versions, since rollback is how they go.
    """
    if base.exists() and not base.is_dir():
        raise CutlineError(f"{base}: is a file, not a folder of model versions")
    found = list(versions(base).values())
    if any(map(_is_export, found)):
        found = [folder for folder in found if not _may_be_a_version(folder)]
    if found:
        raise CutlineError(
            f"{found[0]}: is no model that Cutline exported, so {base} is left alone; "
            "name a folder that push made, or a new one"
        )


def damage(version: Path) -> str | None:
    """What keeps a server from loading this version, as far as its files show."""
    try:
        FORMAT.read(version)
    except CorruptError as error:
        return one_line(error)
    return None


def publish(export: Path, base: Path) -> int:
    """Copies `export` in as the next version, visible only once whole. The caller locks `base`."""
    check_base_path(base)
    version = 1 + max([0, *versions(base), *versions(base / _WITHDRAWN)])
    with atomic_path(base / str(version)) as draft:
        shutil.copytree(export, draft)
        FORMAT.read(draft)  # TensorFlow Serving would not pass over a bad copy.
    return version


def rollback(base: Path) -> tuple[int, int]:
    """Moves the newest version aside. Returns its number, and that of the one now served.

    Broken versions right below it go too: TensorFlow Serving would stop at the first of them.
    """
    if not base.is_dir():
        raise CutlineError(f"{base}: no such folder")
    check_base_path(base)
    with locked(base):
        found = versions(base)
        if len(found) < 2:
            raise CutlineError(f"{base}: holds {len(found)} version(s), so none to go back to")
        newest, *older = found
        previous = next((version for version in older if not damage(found[version])), None)
        if previous is None:
            raise CutlineError(f"{base}: every older version is damaged, so none to go back to")
        (base / _WITHDRAWN).mkdir(exist_ok=True)
        for version in sorted(version for version in found if version > previous):
            if version != newest:
                log.warning("warning: version %d is damaged, so it is withdrawn too", version)
            make_way(base / _WITHDRAWN / str(version))
            found[version].rename(base / _WITHDRAWN / str(version))
    return newest, previous


def _is_export(folder: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return bool(json.loads((folder / MANIFEST).read_bytes())["format"] == FORMAT.kind)
    return (folder / MANIFEST).exists() and (folder / GRAPH).exists()


def _may_be_a_version(folder: Path) -> bool:
    parts = {MANIFEST, GRAPH, "fingerprint.pb", "variables", "assets", "assets.extra"}
    return _is_export(folder) or {path.name for path in folder.iterdir()} <= parts
