"""The one place that writes. A write appears whole or not at all, and costs the user no file.

Only what Cutline wrote, and nobody has changed since, is replaced. A folder with a manifest vouches
for itself, on any machine. Anything else has a receipt in the cache: an empty file named by a
digest of the output's name and content. A lock gives a folder one writer at a time.
"""

import fcntl
import itertools
import json
import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pipeline.digests import file_digest, fingerprint, folder_digests
from pipeline.errors import CutlineError, naming_a_full_disk
from pipeline.home import cache_home

log = logging.getLogger("cutline")
_PARTIAL = ".partial-"
_DRAFT_DIGITS = 12
MANIFEST = "manifest.json"
_RECEIPTS = Path("receipts") / "v1"


@contextmanager
def atomic_path(target: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yields a hidden path beside `target`; the file or folder made there then takes its place.

    What is at `target` must be Cutline's own, unchanged, or an entry of its cache. `overwrite`
    also gives up another file, but never a folder. For a path that the user named, see
    `pipeline.outputs`.
    """
    check_replaceable(target, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft, claim = _hidden(target), ExitStack()
    try:
        claim.enter_context(_flocked(target.parent, fcntl.LOCK_SH))
        with naming_a_full_disk(target):
            yield draft
            _flush(draft)
        check_replaceable(target, overwrite)  # Making the draft may have taken hours.
        if not _is_cached(target):
            keep_receipt(draft, target.name)
        if target.is_dir() and draft.is_dir():
            _remove_whole(target)  # No portable call renames over a folder that holds files.
        elif target.is_file() and draft.is_file():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        if error.errno and str(error.filename or draft).startswith(str(draft)):
            error.filename = str(target)
        raise
    finally:
        with claim:
            _remove(draft)


def write_text(target: Path, text: str, *, overwrite: bool = False) -> None:
    with atomic_path(target, overwrite=overwrite) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any, *, overwrite: bool = False) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    write_text(target, text, overwrite=overwrite)


def make_way(path: Path) -> None:
    """Frees a name that Cutline needs in a folder of its own, such as a job's.

    What is there and was changed, by damage or by hand, is kept under another name.
    """
    if not os.path.lexists(path) or is_ours(path):
        return
    names = (path.with_name(f"kept-{n}-{path.name}") for n in itertools.count(1))
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    log.warning("warning: %s: not as Cutline wrote it, so it is kept as %s", path, kept.name)


def discard(path: Path) -> None:
    """Removes what Cutline wrote, so that no reader sees it half gone. Anything else is left."""
    if is_ours(path):
        _remove_whole(path)


def sweep(folder: Path) -> None:
    """Removes the drafts that killed runs left in `folder`. The caller holds its lock."""
    for draft in folder.glob(f"{_PARTIAL}{'[0-9a-f]' * _DRAFT_DIGITS}*"):
        _remove(draft)


def sweep_if_idle(folder: Path) -> None:
    """`sweep`, for a folder of the user's, which has no lock file.

    While it has a draft there, every writer holds a shared lock on the folder itself.
    """
    with suppress(OSError), _flocked(folder, fcntl.LOCK_EX) as is_alone:
        if is_alone:
            sweep(folder)


@contextmanager
def _flocked(folder: Path, mode: int) -> Iterator[bool]:
    """Yields whether the lock is held. Some network disks have none to give."""
    with ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            is_held = True
        except OSError:
            is_held = False
        yield is_held


def check_replaceable(target: Path, overwrite: bool = False) -> None:
    """Raises the CutlineError that `atomic_path` would, so that it comes before slow work."""
    if not target.exists() or _is_cached(target) or (overwrite and target.is_file()):
        return
    is_empty = target.is_dir() and not any(target.iterdir())
    if not (is_empty or is_ours(target)):
        raise CutlineError(
            f"{target}: {'holds files that' if target.is_dir() else 'is a file that'} Cutline did "
            "not write, or that were changed since; move it away, or choose another place"
        )


def _is_cached(target: Path) -> bool:
    return cache_home().resolve() in target.resolve().parents


def _hidden(target: Path) -> Path:
    return target.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:_DRAFT_DIGITS]}{target.suffix}")


def _remove_whole(path: Path) -> None:
    hidden = _hidden(path)
    os.replace(path, hidden)
    _remove(hidden)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())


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


@contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Holds `folder` for this process. A second one is refused, or with `wait` takes its turn."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ".lock"
    if path.is_file() and path.stat().st_size:  # Taking the lock would empty it.
        raise CutlineError(f"{path}: belongs to another program; choose another folder")
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise CutlineError(
                f"{folder}: another run is using it; wait for that run or choose another folder"
            ) from None
        log.info("Waiting for another run that is writing %s", folder)
        lock.acquire()
    try:
        sweep(folder)
        yield
    finally:
        lock.release()
