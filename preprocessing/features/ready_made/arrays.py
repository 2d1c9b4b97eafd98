"""A store of one array for each clip, checked as it is read."""

import hashlib
import os
import uuid
from collections import Counter
from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.errors import CutlineError, VideoError, one_line
from preprocessing.features.ready_made.containers import DAMAGE, Entry, find_entries

_VOTERS = 15


class ArrayStore:
    labels: tuple[str, ...] = ()

    def __init__(self, path: Path, stream: str) -> None:
        self.path, self.stream = path, stream
        self._opening = uuid.uuid4()
        self.width = self._usual_width()

    def __contains__(self, clip_id: str) -> bool:
        return clip_id in self._entries

    def ids(self) -> list[str]:
        return sorted(self._entries)

    def read(self, clip_id: str, frames: int | None = None) -> np.ndarray:
        steps = self._steps(clip_id)
        if steps.shape[1] != self.width:
            raise self._error(clip_id, f"{steps.shape[1]} wide, where the others are {self.width}")
        if not np.isfinite(steps).all():
            raise self._error(clip_id, "holds values that are NaN or infinite")
        filled = np.flatnonzero(steps.any(axis=1))
        if len(filled):
            return steps[: filled[-1] + 1]
        if self.stream == "audio":  # Zeros are how extractors mark a video with no sound.
            return steps[:1]
        raise self._error(clip_id, "empty: it holds only zeros")

    def digest(self, clip_id: str) -> str:
        try:
            steps = self.read(clip_id)
        except VideoError as error:
            return hashlib.sha256(one_line(error).encode()).hexdigest()
        return hashlib.sha256(str(steps.shape).encode() + steps.tobytes()).hexdigest()

    @property
    def _entries(self) -> dict[str, Entry]:
        return _entries(self.path, self.stream, self._opening, os.getpid())

    def _usual_width(self) -> int:
        """By a vote, so that one odd clip is the one that gets reported."""
        widths: list[int] = []
        first_error = None
        for clip in self.ids():
            try:
                widths.append(self._steps(clip).shape[1])
            except VideoError as error:
                first_error = first_error or error
            if len(widths) == _VOTERS:
                break
        if not widths:
            raise CutlineError(f"{first_error}; no clip of {self.path} can be read")
        return Counter(widths).most_common(1)[0][0]

    def _steps(self, clip: str) -> np.ndarray:
        if clip not in self:
            raise VideoError(f"{self.path}: no features for clip {clip}")
        try:
            array = np.asarray(self._entries[clip].load())
        except CutlineError as error:
            raise self._error(clip, str(error)) from None
        except DAMAGE as error:
            raise self._error(clip, f"cannot be read ({one_line(error)})") from None
        if array.dtype.kind not in "fiub":
            raise self._error(clip, f"holds {array.dtype}, not real numbers")
        if not array.size:
            raise self._error(clip, "empty")
        shape = list(array.shape)
        while len(shape) > 2 and 1 in shape:  # A batch of one, or what pooling left of a map.
            del shape[max(axis for axis, size in enumerate(shape) if size == 1)]
        if len(shape) not in (1, 2):
            raise self._error(clip, f"has the shape {list(array.shape)}, not [steps, width]")
        with np.errstate(over="ignore"):
            return np.array(array, np.float32, order="C").reshape(-1, shape[-1])

    def _error(self, clip: str, cause: str) -> VideoError:
        return VideoError(f"{self._entries[clip].file}: clip {clip}: {cause}")


@lru_cache(maxsize=8)
def _entries(path: Path, stream: str, opening: uuid.UUID, process: int) -> dict[str, Entry]:
    """A new opening sees new files, and a forked process must not share an open one."""
    return find_entries(path, stream)
