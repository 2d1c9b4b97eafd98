"""The soundtrack that a user means, who counts them from 1."""

from pathlib import Path

from pipeline.errors import VideoError
from preprocessing.video.soundtrack import Soundtrack, soundtracks


def chosen_soundtrack(video: Path, number: int | None) -> Soundtrack | None:
    """Soundtrack `number`, or the one that a player would choose. None if there is no sound."""
    found = soundtracks(video)
    if number is None:
        return next(iter(found), None)
    for track in found:
        if track.number + 1 == number:
            return track
    names = sorted(f"{own.number + 1} ({own.title or own.language or 'unnamed'})" for own in found)
    raise VideoError(f"{video}: has no soundtrack {number}; it has {', '.join(names) or 'none'}")
