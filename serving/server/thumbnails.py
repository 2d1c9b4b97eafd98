"""Small JPEGs of what a player shows at given times."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
from PIL.Image import Image

from preprocessing.video import Video, open_video
from preprocessing.video.container import blamed_on, picture_stream
from preprocessing.video.display import Display
from preprocessing.video.sampling import jpeg

_SIDE = 480  # Pixels: twice the width of a card, for dense screens.
_QUALITY = 70
_INDEXED = (".mp4", ".m4v", ".mov", ".mkv", ".webm")  # These say where their key frames are.


def thumbnails(video: Video, times: Iterable[float]) -> Iterator[bytes]:
    """Yields a JPEG for each of the ascending `times`, in one pass over the video."""
    return map(_small, _pictures(video, times, reduced=True))


@functools.lru_cache(maxsize=2048)
def thumbnail(path: Path, stamp: str, time: float) -> bytes:
    """Returns a JPEG, which is cached for as long as the file has that `stamp`."""
    return _small(picture_at(path, stamp, time, reduced=True))


def picture_at(path: Path, stamp: str, time: float, reduced: bool = False) -> Image:
    """Returns the picture at `time`, at its full size unless it may be `reduced`.

    `open_video` reads every packet of a file, which a page of large videos cannot wait for.
    """
    if path.suffix.lower() in _INDEXED and (picture := _picture_by_seeking(path, time)):
        return picture
    return next(_pictures(_opened(path, stamp), [time], reduced))


def _pictures(video: Video, times: Iterable[float], reduced: bool) -> Iterator[Image]:
    within = (min(max(time - video.start, 0), video.duration) for time in times)
    return video.pictures(within, reduced=reduced)


def _picture_by_seeking(path: Path, time: float) -> Image | None:
    """Decodes from the key frame before `time`. Returns None if the file's index is wrong."""
    with blamed_on(path), picture_stream(path) as (container, stream):
        due, shown = max(container.start_time or 0, 0) / av.time_base + time, None
        try:
            container.seek(int(due / (stream.time_base or 1)), stream=stream)
            for frame in container.decode(stream):
                if frame.time is None or frame.time > due + 1e-3:
                    break
                shown = frame
        except av.FFmpegError:
            return None
        display = Display(float(stream.sample_aspect_ratio or 1), reduced=True)
        return None if shown is None else display.picture(shown)


@functools.lru_cache(maxsize=4)
def _opened(path: Path, stamp: str) -> Video:
    return open_video(path)


def _small(picture: Image) -> bytes:
    small = picture.copy()
    small.thumbnail((_SIDE, _SIDE))
    return jpeg(small, _QUALITY)
