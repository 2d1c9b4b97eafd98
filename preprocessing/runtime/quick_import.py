"""Imports Keras and TensorFlow in about half the time."""

import gc
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager

UNUSED = ("scipy.signal", "matplotlib", "pandas", "sklearn", "cv2")
"""Keras loads these if it can, for its sound files, galleries and wrappers."""


@contextmanager
def quick_import(hidden: Collection[str] = ()) -> Iterator[None]:
    """Inside, the `hidden` modules seem not to be installed, and garbage is not collected.

    The import makes a million objects that all stay, so they are not searched afterwards either.
    """
    absent, collecting = [name for name in hidden if name not in sys.modules], gc.isenabled()
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
        gc.freeze()
        if collecting:
            gc.enable()
