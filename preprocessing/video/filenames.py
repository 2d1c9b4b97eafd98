"""Finds videos and annotations in a folder, and the clip ids that their names give."""

import os
import unicodedata
from collections.abc import Iterator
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


def video_id(name: str) -> str:
    """`clip_id`, in the one Unicode form that annotations are read in too."""
    return unicodedata.normalize("NFC", clip_id(name))


def is_hidden(name: str) -> bool:
    """Whether a file or folder is of those that archives and desktops bring along."""
    return name.startswith((".", "__MACOSX"))


def walk(folder: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Each folder with its folders and files, in order, less the hidden ones."""
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = sorted(name for name in children if not is_hidden(name))
        yield Path(parent), children, sorted(name for name in names if not is_hidden(name))


def text_files(folder: Path) -> list[Path]:
    """The files that may hold annotations, at any depth: each release nests them differently."""
    files = (parent / name for parent, _, names in walk(folder) for name in names)
    return sorted(path for path in files if path.suffix.lower() in (".txt", ".csv", ".srt"))


def find_videos(folder: Path) -> dict[str, Path]:
    """The videos, stills and folders of frames at any depth under `folder`, by clip id."""
    found: dict[str, Path] = {}
    for place, _, names in walk(folder):
        media = [place / name for name in names if name != clip_id(name)]
        movies = [path for path in media if path.suffix.lower() not in IMAGE_SUFFIXES]
        if media and not movies and place != folder:
            media = [place]
        thumbnails = {path.stem for path in movies}
        for path in media:
            if path.suffix.lower() in IMAGE_SUFFIXES and path.stem in thumbnails:
                continue
            clip = video_id(path.name)
            if clip in found:
                raise CutlineError(f"{found[clip]} and {path} have the same id; rename one")
            found[clip] = path
    return found
