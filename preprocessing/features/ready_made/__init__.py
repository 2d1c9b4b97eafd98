"""Features that were extracted elsewhere, in the forms in which the field shares them."""

from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.features.ready_made.arrays import ArrayStore
from preprocessing.features.ready_made.store import Store
from preprocessing.features.ready_made.yolo import YoloStore

__all__ = ["STREAMS", "Store", "open_store"]
STREAMS = ("appearance", "motion", "audio", "objects")


def open_store(path: Path, stream: str) -> Store:
    """YOLO's label files for the stream "objects"; NumPy or HDF5 arrays for the others."""
    if stream not in STREAMS:
        raise CutlineError(f"no stream named {stream!r}; choose from {', '.join(STREAMS)}")
    if not path.exists():
        raise CutlineError(f"{path}: no such file or folder")
    path = path.absolute()  # A worker may have another working directory.
    return YoloStore(path) if stream == "objects" else ArrayStore(path, stream)
