"""Where Cutline keeps things between runs."""

import os
from pathlib import Path

import platformdirs


def cache_home() -> Path:
    """`$CUTLINE_CACHE`, else `cutline` in the user's cache folder."""
    if chosen := os.environ.get("CUTLINE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cutline"


def data_home() -> Path:
    """`$CUTLINE_DATA`, else `cutline` in the user's data folder: for what cannot be made again."""
    if chosen := os.environ.get("CUTLINE_DATA"):
        return Path(chosen)
    return platformdirs.user_data_path("cutline", appauthor=False)
