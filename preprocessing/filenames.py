"""Which files are videos, and the clip ids that their names give."""

import os
import unicodedata
from pathlib import Path

from pipeline.errors import CutlineError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif"})
MEDIA_SUFFIXES = IMAGE_SUFFIXES | {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".gif", ".ogv"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv", ".wmv", ".mxf"),
}


def clip_id(name: str) -> str:
    """`name` without a video's or picture's extension. Other dots are part of the id."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and (dot + suffix).lower() in MEDIA_SUFFIXES else name


def find_videos(folder: Path) -> dict[str, Path]:
    """The videos, stills and folders of frames at any depth under `folder`, by clip id."""
    found: dict[str, Path] = {}
    for parent, _, names in sorted(os.walk(folder, followlinks=True)):
        place = Path(parent)
        if any(part.startswith((".", "__")) for part in place.relative_to(folder).parts):
            continue
        media = sorted(place / n for n in names if n != clip_id(n) and not n.startswith("."))
        movies = [path for path in media if path.suffix.lower() not in IMAGE_SUFFIXES]
        if media and not movies and place != folder:
            media = [place]
        thumbnails = {path.stem for path in movies}
        for path in media:
            if path.suffix.lower() in IMAGE_SUFFIXES and path.stem in thumbnails:
                continue
            clip = unicodedata.normalize("NFC", clip_id(path.name))
            if clip in found:
                raise CutlineError(f"{found[clip]} and {path} have the same id; rename one")
            found[clip] = path
    return found
