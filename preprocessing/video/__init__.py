"""Pictures out of video files, still images and folders of frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL.Image import Image

from pipeline.errors import VideoError
from preprocessing.video.movie import Movie
from preprocessing.video.stills import Stills, is_still


class Video(Protocol):
    timestamps: np.ndarray
    """When each frame appears, in seconds from the first, ascending."""
    duration: float

    def pictures(self, times: Iterable[float]) -> Iterator[Image]:
        """What a player shows at each of the ascending `times`: RGB, upright, square pixels."""


def open_video(path: Path) -> Video:
    """Raises VideoError, naming the file and the cause, for anything without pictures."""
    try:
        if path.is_dir():
            return Stills.in_folder(path)
        if not path.exists():
            raise VideoError(f"{path}: no such file")
        if not path.is_file():
            raise VideoError(f"{path}: not a regular file; save the video to a file first")
        if not path.stat().st_size:
            raise VideoError(f"{path}: the file is empty (0 bytes)")
        return Stills([path]) if is_still(path) else Movie(path)
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror or error}") from error
