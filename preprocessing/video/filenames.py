"""Finds the videos and annotations in a folder, and the clip ids that their names give."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.errors import VideoError, one_line
from preprocessing.video.container import blamed_on, is_text, picture_stream

log = logging.getLogger("cutline")
IMAGE_SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif")
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".mpe", ".vob", ".vro", ".tod"),
    *(".flv", ".wmv", ".asf", ".mxf", ".ogv", ".ogm", ".nut", ".dv", ".gif", ".apng", ".heics"),
    *(".h264", ".h265", ".hevc", ".m1v", ".m2v", ".mjpeg", ".mjpg", ".ivf", ".obu", ".y4m"),
    *(".3gpp", ".3gpp2", ".3gp2", ".insv", ".osv", ".mqv", ".ismv", ".mp4v", ".mpg4", ".mpeg4"),
    *(".mod", ".m2p", ".mpv", ".mp2v", ".mpeg1", ".mpeg2", ".evo", ".tp", ".trp", ".wtv", ".gxf"),
    *(".ogg", ".ogx", ".mk3d", ".xvid", ".amv", ".dvr-ms", ".rm", ".rmvb", ".dif", ".avc", ".av1"),
}
# Raw streams and GoPro's spherical videos end in digits, but so may an id that holds a time.
_VIDEO_SUFFIXES = (MEDIA_SUFFIXES - IMAGE_SUFFIXES) | {".264", ".265", ".360"}
_ALSO_OF_TEXT = (".ts", ".mts")  # TypeScript, and Qt's translations.
_ALSO_OF_OTHER_FILES = (".mod", ".ogg", ".ogx", ".rm", ".tp", ".trp", ".dif", ".avc", ".evo")
# Previews, recycle bins and snapshots: Synology's, QNAP's, other servers', and desktops'. A name
# that merely starts with "@" or "#" is the user's: downloaders name folders after "@channel".
_SYSTEM_FOLDER = re.compile(
    r"@eaDir|@tmp|@sharebin|@sharesnap|@Syno\w+|#SynoRecycle|[#@]recycle|[#@~]snapshots?"
    r"|@Recently-Snapshot|@__thumb|@Transcode|@GMT-[\d.-]+|trashbox|Recycle Bin|Plex Versions"
    r"|\$RECYCLE\.BIN|(?-i:RECYCLE[RD])|System Volume Information|FOUND\.\d{3}|lost\+found"
    r"|Network Trash Folder|Temporary Items|__MACOSX.*",
    re.IGNORECASE,
)

_SUFFIXES_LISTED = 8


def clip_id(name: str) -> str:
    """Returns `name` without a video's or picture's extension. Other dots are part of the id."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and (dot + suffix).lower() in MEDIA_SUFFIXES else name


def video_id(name: str) -> str:
    """Returns `clip_id` in the one Unicode form that annotations are read in too."""
    return unicodedata.normalize("NFC", clip_id(name))


def in_utf8(name: str) -> str:
    """Returns `name` with each byte that is not UTF-8 as %XX, so that a text file can hold it."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", name)


def is_hidden(name: str) -> bool:
    """Returns whether a file or folder is one that archives, desktops and file servers add."""
    return name.startswith(".") or is_system_folder(name)


def is_system_folder(name: str) -> bool:
    return bool(_SYSTEM_FOLDER.fullmatch(name))


def is_video(path: Path) -> bool:
    """Judges by the suffix, or by its content if other kinds of file have that suffix too."""
    suffix = _suffix(path.name)
    if suffix not in (*_ALSO_OF_TEXT, *_ALSO_OF_OTHER_FILES):
        return suffix in _VIDEO_SUFFIXES
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return True  # Opening it will tell the user what is wrong.
    try:
        with blamed_on(path):
            if is_text(path):
                return False
            if suffix in _ALSO_OF_TEXT:
                return True
            with picture_stream(path):
                return True
    except VideoError:
        return False


def walk(folder: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Yields each folder with its folders and files, in order, less the hidden ones.

    Links are followed, except those that lead back to a folder on the way down.
    """
    above: dict[str, set[str]] = {}
    for parent, children, names in os.walk(folder, onerror=_warn_of_folder, followlinks=True):
        trail = above.pop(parent, set()) | {os.path.realpath(parent)}
        places = {name: os.path.join(parent, name) for name in children if not is_hidden(name)}
        children[:] = sorted(name for name in places if not _leads_back(places[name], trail))
        above.update((places[name], trail) for name in children)
        yield Path(parent), children, sorted(name for name in names if not is_hidden(name))


def _warn_of_folder(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        log.warning("warning: %s: %s; passing it over", one_line(error.filename), error.strerror)


def _leads_back(place: str, trail: set[str]) -> bool:
    if not os.path.islink(place):
        return False
    target = os.path.realpath(place)
    return any(Path(passed).is_relative_to(target) for passed in trail)


def text_files(folder: Path) -> list[Path]:
    """Returns the files at any depth that may hold annotations. Releases nest them differently."""
    files = (parent / name for parent, _, names in walk(folder) for name in names)
    return sorted(path for path in files if path.suffix.lower() in (".txt", ".csv", ".srt"))


def videos_below(folder: Path) -> Iterator[Path]:
    """Yields every file at any depth that is a video, in order. Stills are left out."""
    for place, _, names in walk(folder):
        yield from (place / name for name in names if is_video(place / name))


def media_by_id(folder: Path) -> dict[str, list[Path]]:
    """Returns the videos, stills and folders of frames below `folder` by id, videos first."""
    videos, pictures = [], []
    for place, _, names in walk(folder):
        movies = [place / name for name in names if is_video(place / name)]
        stills = [name for name in names if _suffix(name) in IMAGE_SUFFIXES]
        videos += [(unicodedata.normalize("NFC", path.stem), path) for path in movies]
        if stills and not movies and place != folder:
            pictures.append((video_id(place.name), place))
        else:
            thumbnails = {path.stem for path in movies}
            pictures += [(video_id(n), place / n) for n in stills if clip_id(n) not in thumbnails]
    found: dict[str, list[Path]] = {}
    for clip, path in videos + pictures:
        found.setdefault(clip, []).append(path)
    return found


def find_videos(folder: Path) -> dict[str, Path]:
    """Returns one source for each clip id under `folder`. A video is preferred to its frames."""
    return {clip: paths[0] for clip, paths in media_by_id(folder).items()}


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


@dataclass
class Survey:
    """One walk through a folder. Hidden files and system folders appear nowhere in it.

    Attributes:
        videos: As `videos_below` gives them.
        passed_over: How many other files there are, by their suffix in lower case.
        unreachable: Links that lead nowhere, and folders that cannot be listed.
    """

    videos: list[Path] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    unreachable: list[Path] = field(default_factory=list)

    def note(self) -> str | None:
        """Returns a line such as "passed over 12 .jpg, 3 .pdf", or None if all are videos."""
        counts = sorted(self.passed_over.items(), key=lambda pair: (-pair[1], pair[0]))
        parts = [f"{n:,} {one_line(suffix) or 'without a suffix'}" for suffix, n in counts]
        if rest := sum(n for _, n in counts[_SUFFIXES_LISTED:]):
            parts[_SUFFIXES_LISTED:] = [f"{rest:,} with other suffixes"]
        return f"passed over {', '.join(parts)}" if parts else None


def survey(folder: Path) -> Survey:
    found, unlisted = Survey(), {folder}
    for place, children, names in walk(folder):
        unlisted.discard(place)
        unlisted.update(place / child for child in children)
        for path in (place / name for name in names):
            is_there = os.path.exists(path)
            if not is_there:
                found.unreachable.append(path)
            if is_video(path):
                found.videos.append(path)
            elif is_there:
                found.passed_over[path.suffix.lower()] += 1
    found.unreachable += sorted(unlisted)
    return found
