"""Writes that appear whole or not at all, whenever the process dies or the disk fills."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_PARTIAL = ".partial-"


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yields a hidden path beside `target`; the file or folder made there then takes its place."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _hidden(target)
    try:
        yield draft
        _flush(draft)
        if target.is_dir():
            discard(target)  # No portable call renames over a folder that holds files.
        os.replace(draft, target)
    except OSError as error:
        if error.filename is None or str(error.filename).startswith(str(draft)):
            error.filename = str(target)
        raise
    except Exception as error:
        # TensorFlow reports a full disk in an exception of its own.
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if os.strerror(code) in str(error):
                raise OSError(code, os.strerror(code), str(target)) from error
        raise
    finally:
        _remove(draft)


def write_text(target: Path, text: str) -> None:
    with atomic_path(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def discard(path: Path) -> None:
    """Removes a folder so that no reader sees it half gone."""
    hidden = _hidden(path)
    os.replace(path, hidden)
    _remove(hidden)


def sweep(folder: Path) -> None:
    """Removes the drafts that killed runs left in `folder`. The caller holds its lock."""
    for draft in folder.glob(f"{_PARTIAL}*"):
        _remove(draft)


def _hidden(target: Path) -> Path:
    return target.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:12]}{target.suffix}")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
