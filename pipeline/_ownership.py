"""Tells what Cutline wrote, and nobody has changed since, from everything else.

A folder with a manifest vouches for itself, on any machine. For anything else there is a receipt
in the cache: an empty file named by a digest of the output's name and content.
"""

import json
from contextlib import suppress
from pathlib import Path

from pipeline._digests import file_digest, fingerprint, folder_digests
from pipeline._home import cache_home

MANIFEST = "manifest.json"
_RECEIPTS = Path("receipts") / "v1"


def is_ours(path: Path) -> bool:
    """Whether Cutline wrote this file or folder, and it holds nothing else to this day."""
    try:
        if path.is_dir():
            return _matches_its_manifest(path) or _receipt(path, path.name).exists()
        return path.is_file() and _receipt(path, path.resolve().name).exists()
    except OSError:  # What cannot be read cannot be vouched for.
        return False


def keep_receipt(draft: Path, name: str) -> None:
    """Notes that Cutline wrote `draft`, which is about to be called `name`."""
    if is_sealed(draft / MANIFEST):
        return
    with suppress(OSError):  # Without a receipt the output is only safer from a later run.
        receipt = _receipt(draft, name)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def is_sealed(path: Path) -> bool:
    """Whether this is JSON that carries its own checksum, as manifests do."""
    try:
        content = json.loads(path.read_bytes())
        return bool(content.pop("checksum") == fingerprint(content))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def _matches_its_manifest(folder: Path) -> bool:
    if not is_sealed(folder / MANIFEST) or any(path.is_symlink() for path in folder.rglob("*")):
        return False
    listed = json.loads((folder / MANIFEST).read_bytes()).get("files", {})
    found = folder_digests(folder)
    return all(listed.get(name) == found[name] for name in found.keys() - {MANIFEST})


def _receipt(path: Path, name: str) -> Path:
    content = folder_digests(path) if path.is_dir() else file_digest(path)
    return cache_home() / _RECEIPTS / fingerprint([name, content])
