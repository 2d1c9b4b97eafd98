"""Three ways to tell whether a video is the one that was seen before, from quick to certain."""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple, Self

from pipeline.errors import VideoError
from pipeline.manifest import file_digest, fingerprint, remembered_digest
from preprocessing.video.excerpts import split_excerpt

_SAMPLE_BYTES = 1 << 16


class Stamp(NamedTuple):
    """While these two stay the same, a file is taken to be unchanged. It need not be opened."""

    size: int
    modified: int  # Nanoseconds since 1970.

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns)

    def matches(self, path: Path) -> bool:
        try:
            return self == self.of(path)
        except OSError:
            return False


def sampled_digest(file: Path) -> str:
    """Returns a digest of a file's start, middle and end, so that a large one is not read whole."""
    size, digest = file.stat().st_size, hashlib.sha256()
    with file.open("rb") as stream:
        for offset in (0, size // 2, max(0, size - _SAMPLE_BYTES)):
            stream.seek(offset)
            digest.update(stream.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def quick_key(video: Path) -> str | None:
    """Returns a key that changes with a video's stamp or samples, but not with its path.

    It is None if the video cannot be read.
    """
    source, span = split_excerpt(video)
    try:
        if source.is_dir():
            return fingerprint([[[file.name, _state(file)] for file in _files(source)], span])
        return fingerprint([_state(source), span]) if source.is_file() else None
    except OSError:
        return None


def video_digest(video: Path) -> str:
    """Returns a digest of all of a file's or a folder's bytes, and of an excerpt's times."""
    source, span = split_excerpt(video)
    try:
        if source.is_dir():
            whole = fingerprint(
                [[os.fsencode(f.name).hex(), file_digest(f)] for f in _files(source)]
            )
        else:  # A long video may have hundreds of excerpts.
            whole = remembered_digest(source) if span else file_digest(source)
    except OSError as error:
        raise VideoError(f"{video}: {error.strerror}") from error
    return fingerprint([whole, span]) if span else whole


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file())


def _state(file: Path) -> list[Any]:
    return [*Stamp.of(file), sampled_digest(file)]
