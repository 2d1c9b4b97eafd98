"""Where the cache is."""

import os
from pathlib import Path


def cache_home() -> Path:
    """`$CUTLINE_CACHE`, else `cutline` in the user's cache folder."""
    if chosen := os.environ.get("CUTLINE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cutline"
