"""One writer for each directory. The system frees a lock when its process dies."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.atomic import sweep
from pipeline.errors import CutlineError

log = logging.getLogger("cutline")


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
