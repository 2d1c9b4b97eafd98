"""Files that the user names as outputs. Naming one by mistake destroys nothing."""

import argparse
import errno
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.atomic import atomic_path, is_ours, keep_receipt, sweep_if_idle
from pipeline.errors import CutlineError

__all__ = ["add_overwrite_flag", "check_output", "is_ours", "output_path"]
# A folder is not listed again for each of the thousands of files that one run may write there.
_sweep_once = functools.lru_cache(maxsize=1)(sweep_if_idle)


def add_overwrite_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace even a file that Cutline did not write"
    )


def check_output(target: Path, overwrite: bool = False) -> None:
    """Raises the CutlineError that `output_path` would, so that it comes before slow work."""
    try:
        target.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise CutlineError(f"{target}: its links lead round in a loop; name another") from error
        if error.errno not in (errno.ENOENT, errno.ENOTDIR):
            raise CutlineError(f"{target}: {error.strerror}") from error
    if target.is_dir():
        raise CutlineError(f"{target}: is a folder; name a file to write")
    if target.exists() and not target.is_file():
        raise CutlineError(f"{target}: is a device or a pipe; name a file to write")
    if target.exists() and not (overwrite or is_ours(target)):
        raise CutlineError(
            f"{target}: exists, and is not as Cutline wrote it; "
            "choose another name, or replace it with --overwrite"
        )
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not folder.is_dir():
        raise CutlineError(f"{target}: {folder} is a file, not a folder")
    if not os.access(folder, os.W_OK):
        raise CutlineError(f"{target}: no permission to write in {folder}")


@contextmanager
def output_path(target: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yields a hidden path; the file made there becomes `target` when the block ends.

    An earlier output of Cutline's that nobody has edited is replaced. Any other file is replaced
    only with `overwrite`, and a folder never. A link stays, and the file it leads to is written.
    Drafts that killed runs left in that folder are removed.
    """
    check_output(target, overwrite)
    real = target.resolve() if target.is_symlink() else target
    _sweep_once(real.absolute().parent)
    with atomic_path(real, overwrite=True) as draft:
        yield draft
        check_output(target, overwrite)
        keep_receipt(draft, real.name)  # The user may have named a place in the cache.
