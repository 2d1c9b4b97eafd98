"""The errors that a user can act on, and how a command reports them."""

import errno
import importlib
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType


class CutlineError(Exception):
    """A wrong call or unusable input. The message is one line: what was found and what to do."""


class VideoError(CutlineError):
    """One video cannot be read. A batch goes on without it."""


class CorruptError(CutlineError):
    """Something that Cutline stored is damaged."""


class MissingError(CutlineError):
    """A recipe needs weights, videos or a package that are not at hand."""


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingError(
            f"{module} is not installed: run pip install '.[{extra}]' in Cutline's checkout"
        ) from error


@contextmanager
def naming_a_full_disk(place: object) -> Iterator[None]:
    """A lack of room becomes an OSError about `place`, however a library has reported it."""
    try:
        yield
    except CutlineError:
        raise
    except Exception as error:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if os.strerror(code) in str(error):
                raise OSError(code, os.strerror(code), str(place)) from error
        raise


def one_line(error: object) -> str:
    """The error's text with line breaks and terminal controls spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(error).strip())


def run_command(command: Callable[[], int | None]) -> int:
    """Runs a command with logs on stderr and returns its exit status."""
    handler = logging.StreamHandler()
    logger = logging.getLogger("cutline")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        return command() or 0
    except BrokenPipeError:  # The reader, `head` for instance, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except CutlineError as error:
        logger.error("error: %s", one_line(error))
        return 2
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        logger.error("error: %s", one_line(f"{place}{error.strerror or error}"))
        return 2
    except KeyboardInterrupt:
        logger.error("interrupted")
        return 130
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
