"""Finds the subtitle files beside a video: talk.srt, talk.en.vtt, talk.mp4.English.sdh.srt."""

import bisect
import functools
import logging
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import CutlineError, one_line
from serving._speech.languages import language_code
from serving._speech.own_captions import are_readings, are_scene_captions, is_marked
from serving._speech.subtitle_file import SUFFIXES, SubtitleError, read_subtitles
from tracks.cues import Cue

log = logging.getLogger("cutline")
# Any other word in a name means another video, or another kind of track: "part2", "forced".
_NEUTRAL = {"auto", "captions", "cc", "default", "sdh", "speech", "subs", "subtitles", "transcript"}
_SETTLED = 3  # Seconds. A folder may change again within one tick of its file system's clock.


@dataclass(frozen=True)
class Sidecar:
    path: Path
    language: str | None
    cues: tuple[Cue, ...]


def sidecars(video: Path) -> Iterator[Sidecar]:
    """Yields those that hold speech, by name. One that cannot be read gets a warning."""
    stem, listed = _key(video.stem), _subtitle_files(video.parent)
    for name, path in listed[bisect.bisect_left(listed, (f"{stem}.",)) :]:
        if not name.startswith(f"{stem}."):
            break
        tags = set(name[len(stem) :].split(".")[1:-1]) - _NEUTRAL - {video.suffix[1:].lower()}
        languages = [language_code(tag) for tag in sorted(tags)]
        if not (all(languages) and path.is_file() and (status := path.stat()).st_size):
            continue
        if cues := _speech_in(path, video, status.st_size, status.st_ctime_ns):
            yield Sidecar(path, next(iter(languages), None), cues)


@functools.lru_cache(maxsize=16)
def _speech_in(path: Path, video: Path, *state: int) -> tuple[Cue, ...]:
    try:
        cues = [] if is_marked(path) else read_subtitles(path)
    except SubtitleError:
        raise
    except (CutlineError, OSError) as error:
        log.warning("warning: %s; these subtitles are not used", one_line(error))
        return ()
    if are_readings(cues):
        log.info("%s holds a camera's readings, so it is not taken for speech", one_line(path))
        return ()
    if are_scene_captions(cues, video):
        log.info(
            "%s reads like captions of the scenes, so it is not taken for speech", one_line(path)
        )
        return ()
    return tuple(cues)


def _subtitle_files(folder: Path) -> list[tuple[str, Path]]:
    """Sorted by name. A folder of thousands of videos is not listed again for each."""
    try:
        changed = folder.stat().st_ctime
        listing = _listing if time.time() - changed > _SETTLED else _listing.__wrapped__
        return listing(folder.absolute(), changed)
    except OSError:
        return []


@functools.lru_cache(maxsize=4)
def _listing(folder: Path, changed: float) -> list[tuple[str, Path]]:
    return sorted((_key(p.name), p) for p in folder.iterdir() if p.suffix.lower() in SUFFIXES)


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
