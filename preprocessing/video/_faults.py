"""Keeps whatever goes wrong in one file that file's error or warning."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import VideoError, one_line

log = logging.getLogger("cutline")


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Decoders raise errors of every type on odd files, and a batch must outlive them all."""
    try:
        yield
    except VideoError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"cannot be decoded ({error!r})"
        raise VideoError(f"{path}: {cause}") from error


def warn_of_damage(path: Path, sign: str) -> str:
    """Logs the warning, and returns its words."""
    words = f"truncated or damaged ({sign}); using what decodes"
    log.warning("warning: %s: %s", one_line(path), words)
    return words
