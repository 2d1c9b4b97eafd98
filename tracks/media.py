"""A file's duration, whether it has pictures, and the soundtrack that a user chose."""

import functools
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import VideoError
from preprocessing.video import open_video
from preprocessing.video.container import blamed_on, open_container, picture_streams
from preprocessing.video.soundtrack import Soundtrack, soundtracks


@dataclass(frozen=True)
class Media:
    """`duration` is in the player's seconds, until the file is over."""

    duration: float
    has_pictures: bool


def probe(video: Path) -> Media:
    """Reads the file's packets, and decodes none. Raises VideoError if it cannot be played."""
    try:
        status = video.stat()
    except OSError:  # An excerpt, or a fault that `open_video` puts into words.
        return _probe(video)
    return _remembered(video, status.st_ino, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=16)
def _remembered(video: Path, *state: int) -> Media:
    return _probe(video)


def _probe(video: Path) -> Media:
    try:
        pictures = open_video(video)
    except VideoError:
        if seconds := _sound_only_seconds(video):
            return Media(seconds, has_pictures=False)
        raise
    return Media(pictures.start + pictures.duration, has_pictures=True)


def _sound_only_seconds(video: Path) -> float:
    """Zero unless it is a file with sound and no pictures. Headers may guess, so packets count."""
    seconds = 0.0
    if not os.path.isfile(video):
        return seconds
    with suppress(VideoError), blamed_on(video), open_container(video) as container:
        for stream in [] if picture_streams(container) else container.streams.audio[:1]:
            for packet in container.demux(stream):
                if packet.duration and packet.time_base and not packet.is_discard:
                    seconds += packet.duration * float(packet.time_base)
    return seconds


def chosen_soundtrack(video: Path, number: int | None) -> Soundtrack | None:
    """Soundtrack `number`, or the one that a player would choose. None if there is no sound."""
    found = soundtracks(video)
    if number is None:
        return next(iter(found), None)
    for track in found:
        if track.number + 1 == number:
            return track
    names = sorted(
        f"{track.number + 1} ({track.title or track.language or 'unnamed'})" for track in found
    )
    raise VideoError(f"{video}: has no soundtrack {number}; it has {', '.join(names) or 'none'}")
