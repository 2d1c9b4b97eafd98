"""What a video's cached features are filed under."""

import os
from pathlib import Path

from pipeline.errors import VideoError
from pipeline.manifest import file_digest, fingerprint, remembered_digest
from preprocessing.video.excerpts import split_excerpt


def video_digest(video: Path) -> str:
    """A digest of a file's or a folder's bytes, and for a part of a video, of its times too."""
    source, span = split_excerpt(video)
    try:
        if source.is_dir():
            files = sorted(path for path in source.iterdir() if path.is_file())
            whole = fingerprint([[os.fsencode(f.name).hex(), file_digest(f)] for f in files])
        else:  # A long video may have hundreds of parts.
            whole = remembered_digest(source) if span else file_digest(source)
    except OSError as error:
        raise VideoError(f"{video}: {error.strerror}") from error
    return fingerprint([whole, span]) if span else whole
