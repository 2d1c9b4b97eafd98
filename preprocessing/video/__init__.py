"""Opens video files, still pictures and folders of frames, from a path or from bytes."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pipeline.errors import CutlineError, VideoError, naming_a_full_disk
from preprocessing.video.container import blamed_on
from preprocessing.video.excerpts import Excerpt, split_excerpt
from preprocessing.video.movie import Movie
from preprocessing.video.protocol import Video
from preprocessing.video.stills import Animation, Stills, is_animated, is_motion_jpeg, is_still

__all__ = ["Video", "VideoInput", "as_path", "name_of", "open_video"]

VideoInput = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
_UNNAMED = "the video's bytes"


def open_video(path: str | os.PathLike[str]) -> Video:
    """Opens a video, a picture, a folder of frames, or a part of one such as `talk.mp4#t=5,9.5`.

    Raises VideoError, naming the file and the cause, for anything without pictures.
    """
    path = Path(path)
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


@contextmanager
def as_path(video: VideoInput) -> Iterator[Path]:
    """Yields the path that `video` is, or that of a temporary copy which lasts for the block.

    A file that can seek is read whole, and left where it was. An error about the copy names what
    the caller passed.
    """
    if isinstance(video, str | os.PathLike):
        yield Path(video)
        return
    file = io.BytesIO(video) if isinstance(video, bytes | bytearray | memoryview) else video
    name = name_of(file)
    with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
        path = Path(folder, "video")
        with naming_a_full_disk(folder), path.open("wb") as copy:
            _copy(file, copy, name)
        try:
            yield path
        except CutlineError as error:
            error.args = (str(error).replace(str(path), name),)
            raise


def name_of(video: VideoInput) -> str:
    """Returns what messages call `video`."""
    name = video if isinstance(video, str | os.PathLike) else getattr(video, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else _UNNAMED


def _copy(file: Any, copy: IO[bytes], name: str) -> None:
    if not hasattr(file, "read"):
        raise CutlineError(
            f"a video is a path, bytes or a file opened with 'rb', not {type(file).__name__}"
        )
    try:
        if isinstance(file.read(0), str):
            raise VideoError(f"{name}: is open as text; open it with 'rb'")
    except ValueError as error:
        raise VideoError(f"{name}: is closed, or not open for reading ({error})") from error
    if not (hasattr(file, "seekable") and file.seekable()):
        shutil.copyfileobj(file, copy)
        return
    position = file.tell()
    file.seek(0)
    shutil.copyfileobj(file, copy)
    file.seek(position)
