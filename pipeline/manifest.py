"""Versioned directories: a manifest says what a folder holds and what it was made from."""

import functools
import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.atomic import MANIFEST, atomic_path, is_sealed, make_way, write_json
from pipeline.digests import file_digest, fingerprint, folder_digests
from pipeline.errors import CorruptError, CutlineError
from pipeline.home import cache_home

__all__ = [
    "MANIFEST",
    "Format",
    "file_digest",
    "fingerprint",
    "is_sealed",
    "joint_digest",
    "remembered_digest",
]
log = logging.getLogger("cutline")
_WORTH_STORING = 1 << 24  # Bytes.


def remembered_digest(path: Path) -> str:
    """`file_digest`, computed again only if the file has changed. Large ones' are stored."""
    status = path.stat()
    # A copy may keep the modification time, but no program can keep the time of the last change.
    return _digest_as_of(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _digest_as_of(path: Path, size: int, modified: int, changed: int) -> str:
    if size < _WORTH_STORING:
        return file_digest(path)
    entry = cache_home() / "digests" / "v1" / f"{fingerprint(str(path))}.json"
    with suppress(CutlineError, OSError):
        stored = _DIGEST.read_file(entry)
        if stored["state"] == [size, modified, changed]:
            return str(stored["sha256"])
    digest = file_digest(path)
    with suppress(OSError):  # A cache that cannot be written costs the next run time, no more.
        entry.unlink(missing_ok=True)
        _DIGEST.write_file(entry, {"state": [size, modified, changed], "sha256": digest})
    return digest


def joint_digest(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Format:
    """One kind of stored directory, at the version that this release writes."""

    kind: str
    version: int

    @contextmanager
    def write(self, folder: Path, manifest: dict[str, Any]) -> Iterator[Path]:
        """Yields an empty draft of `folder`; seals it with `manifest` and its files' checksums."""
        with atomic_path(folder) as draft:
            draft.mkdir()
            yield draft
            self.write_file(draft / MANIFEST, {**manifest, "files": folder_digests(draft)})

    def read(self, folder: Path) -> dict[str, Any]:
        """The manifest of `folder`, once every file has matched its checksum."""
        manifest = self.read_file(folder / MANIFEST)
        for name, digest in manifest["files"].items():
            if not (folder / name).is_file():
                raise CorruptError(f"{folder / name}: this part of the {self.kind} is missing")
            if file_digest(folder / name) != digest:
                raise CorruptError(f"{folder / name}: damaged (its checksum has changed)")
        return manifest

    def current(self, folder: Path, inputs: str) -> dict[str, Any] | None:
        """The manifest if `folder` is whole and was made from `inputs`; None if it needs making."""
        if not folder.exists():
            return None
        try:
            manifest = self.read(folder)
        except CorruptError as error:
            log.warning("warning: %s; rebuilding it", error)
            return None
        return manifest if manifest.get("inputs") == inputs else None

    def write_file(self, path: Path, content: dict[str, Any]) -> None:
        """Writes one JSON file that names its format and carries its own checksum."""
        content = {"format": self.kind, "format_version": self.version, **content}
        if not is_sealed(path):
            make_way(path)
        write_json(path, {**content, "checksum": fingerprint(content)}, overwrite=True)

    def read_file(self, path: Path) -> dict[str, Any]:
        try:
            content: dict[str, Any] = json.loads(path.read_bytes())
            kind, version = content["format"], int(content["format_version"])
        except FileNotFoundError:
            raise CorruptError(f"{path}: missing, so this is no whole {self.kind}") from None
        except (ValueError, KeyError, TypeError):
            raise CorruptError(f"{path}: damaged (not the JSON of a {self.kind})") from None
        if version > self.version:
            raise CutlineError(
                f"{path}: {kind} format {version} is newer than this release's {self.version}; "
                "upgrade Cutline"
            )
        if content.pop("checksum", None) != fingerprint(content):
            raise CorruptError(f"{path}: damaged or edited (its checksum has changed)")
        if kind != self.kind:
            raise CutlineError(f"{path}: describes a {kind}, not a {self.kind}")
        return content


_DIGEST = Format("digest", 1)
