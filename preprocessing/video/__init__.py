"""Pictures out of video files, still images and folders of frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL.Image import Image

from pipeline.errors import VideoError
from preprocessing.video._animation import Animation
from preprocessing.video._faults import blamed_on
from preprocessing.video._glimpses import Glimpse
from preprocessing.video._picture_files import is_animated, is_motion_jpeg
from preprocessing.video.excerpts import Excerpt, split_excerpt
from preprocessing.video.movie import Movie
from preprocessing.video.stills import Stills, is_still


class Video(Protocol):
    timestamps: np.ndarray
    """When each frame appears, in seconds from the first, ascending."""
    duration: float
    start: float
    """The player's time of the first frame, if the sound starts before it. Otherwise 0.0."""
    damage: str | None
    """The words of the warning, if the file is truncated or damaged. Decoding may yet set it."""

    def pictures(self, times: Iterable[float]) -> Iterator[Image]:
        """What a player shows at each of the ascending `times`: RGB, upright, square pixels."""

    def glimpses(self, side: int) -> Iterator[Glimpse]:
        """For every frame, a rough thumbnail [side, side, 3] and a function giving its picture."""


def open_video(path: Path) -> Video:
    """Opens a video, a picture, a folder of frames, or a part of one such as `talk.mp4#t=5,9.5`.

    Raises VideoError, naming the file and the cause, for anything without pictures.
    """
    with blamed_on(path):
        source, span = split_excerpt(path)
        whole = _whole(source)
        return Excerpt(path, whole, span) if span else whole


def _whole(path: Path) -> Video:
    if path.is_dir():
        return Stills.in_folder(path)
    if not path.exists():
        raise VideoError(f"{path}: no such file")
    if not path.is_file():
        raise VideoError(f"{path}: not a regular file; save the video to a file first")
    if not path.stat().st_size:
        raise VideoError(f"{path}: the file is empty (0 bytes)")
    if not is_still(path) or is_motion_jpeg(path):
        return Movie(path)
    return Animation(path) if is_animated(path) else Stills([path])
