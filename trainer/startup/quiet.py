"""Keeps the start-up messages of native libraries off the terminal."""

import importlib.abc
import importlib.machinery
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

from preprocessing.runtime.quick_import import UNUSED, quick_import


def quieten_tensorflow(own_process: bool = False) -> None:
    """Takes effect whenever TensorFlow is first imported, and costs nothing if it never is.

    Setting TF_CPP_MIN_LOG_LEVEL to 0 brings its messages back. In a process that is Cutline's
    own, Keras also goes without the optional packages that Cutline does not need it to have.
    """
    # oneDNN is on by default only with AVX-512, but is a third faster with AVX2 too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if not any(isinstance(finder, _QuietImport) for finder in sys.meta_path):
        sys.meta_path.insert(0, _QuietImport(UNUSED if own_process else ()))


class _QuietImport(importlib.abc.MetaPathFinder):
    """TensorFlow writes to file descriptor 2 before it reads its log level."""

    def __init__(self, hidden: Sequence[str]) -> None:
        self._hidden = hidden

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        is_slow = name in ("tensorflow", "keras")  # Whichever comes first imports the other.
        spec = importlib.machinery.PathFinder.find_spec(name) if is_slow else None
        if spec and spec.origin:
            spec.loader = loader = _QuietLoader(name, spec.origin)
            loader.hidden = self._hidden
        return spec


class _QuietLoader(importlib.machinery.SourceFileLoader):
    hidden: Sequence[str] = ()

    def exec_module(self, module: ModuleType) -> None:
        with _held_stderr(), quick_import(self.hidden):
            super().exec_module(module)
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).setLevel(logging.ERROR)


@contextmanager
def _held_stderr() -> Iterator[None]:
    """Drops what is written to stderr, unless the block fails."""
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except BaseException:
            held.seek(0)
            os.write(saved, held.read())
            raise
        finally:
            os.dup2(saved, 2)
            os.close(saved)
