"""Chooses among the subtitles that a video has, beside it or embedded in it."""

import bisect
import functools
import itertools
import logging
import math
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import av

from pipeline.errors import CutlineError, one_line
from pipeline.outputs import is_ours
from preprocessing.video import open_video
from preprocessing.video.container import blamed_on, open_container
from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.soundtrack import player_zero
from preprocessing.video.stills import is_still
from tracks.cues import Cue
from tracks.formats.subtitles import (
    SUFFIXES,
    Event,
    SubtitleError,
    cues_of,
    read_subtitles,
    substation_event,
)
from tracks.media import probe

log = logging.getLogger("cutline")
_TEXT_CODECS = {"ass", "mov_text", "srt", "ssa", "subrip", "text", "webvtt"}
_FLAGS = av.stream.Disposition
# Forced subtitles translate only a few lines.
_NOT_THE_SPEECH = _FLAGS.forced | _FLAGS.descriptions | _FLAGS.metadata | _FLAGS.comment


@dataclass(frozen=True)
class _Source:
    name: str
    language: str | None
    read: Callable[[], Sequence[Cue]]


def own_subtitles(video: Path, wanted: str | None, spoken: str | None) -> list[Cue]:
    """The cues of the best subtitles, or none. A file comes before an embedded track.

    Args:
        wanted: The user's language. Subtitles that are marked as in another are not used.
        spoken: The language that the soundtrack is marked as. Such marks are often wrong, so
            subtitles in another language only come last.
    """
    file, span = split_excerpt(video)
    first, last = span or (0.0, math.inf)
    sources = [
        _Source(beside.path.name, beside.language, functools.partial(list, beside.cues))
        for beside in sidecars(file)
    ]
    sources = [
        s for s in (*sources, *_embedded(file)) if not wanted or s.language in (wanted, None)
    ]
    for source in sorted(sources, key=lambda s: s.language not in (wanted or spoken, None)):
        if cues := source.read():
            others = sorted({s.language for s in sources if s.language} - {source.language})
            hint = f"; --language chooses {' or '.join(others)}" if others else ""
            log.info("%s", one_line(f"{file.name}: speech is read from {source.name}{hint}"))
            details = {"source": source.name, "language": source.language}
            return [
                replace(cue, start=max(cue.start, first), end=min(cue.end, last), details=details)
                for cue in cues
                if cue.end > first and cue.start < last
            ]
    return []


def _embedded(file: Path) -> Iterator[_Source]:
    """The tracks of text, the default one first. Subtitles that are pictures are not read."""
    if not file.is_file() or is_still(file):
        return
    with blamed_on(file), open_container(file) as container:
        streams = list(enumerate(container.streams.subtitles, 1))
        for number, stream in sorted(streams, key=lambda s: not s[1].disposition & _FLAGS.default):
            is_text = stream.codec_context is not None and stream.codec_context.name in _TEXT_CODECS
            if is_text and not stream.disposition & _NOT_THE_SPEECH:
                read = functools.partial(_read_stream, file, stream.index)
                yield _Source(f"subtitle track {number}", language_code(stream.language), read)


def _read_stream(file: Path, index: int) -> list[Cue]:
    found: list[Event] = []
    zero = player_zero(file)
    with blamed_on(file), open_container(file) as container, suppress(av.FFmpegError, IndexError):
        for packet in container.demux(container.streams[index]):
            if packet.size and packet.pts is not None and packet.time_base:
                start = float(packet.pts * packet.time_base) - zero
                end = start + float((packet.duration or 0) * packet.time_base)
                with suppress(av.FFmpegError):  # One damaged cue does not cost the rest.
                    for part in packet.decode():
                        styled = part.ass.decode(errors="replace").split(",", 8)[-1]
                        found.append(substation_event(round(start, 3), round(end, 3), styled))
    cues = cues_of(found)
    return [] if are_readings(cues) or are_scene_captions(cues, file) else cues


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


_NOTE = re.compile(
    rb"^(NOTE Made by Cutline: track (?!speech)|Kind: *(descriptions|chapters|metadata))", re.M
)
_CAPTION = re.compile(
    r"(an?|two|three|four|several|some|someone|people|there (is|are)|text reads)\b"
    r"|(the|this|in (the|this)) (video|image|scene|screen|picture|clip)\b"
    r"|(\w+ ){1,4}(is|are) \w+ing\b",
    re.IGNORECASE,
)
_SLACK = 0.06  # Seconds. Times are rounded, and a container may move them by a frame.
_ENOUGH_CUES = 5


def is_marked(path: Path) -> bool:
    """Whether a file is as Cutline wrote it, or says at its top that it is not of speech."""
    with path.open("rb") as file:
        return bool(_NOTE.search(file.read(512).replace(b"\0", b""))) or is_ours(path)


def are_readings(cues: Sequence[Cue]) -> bool:
    """Whether the cues are a camera's log, such as a drone's positions, and not what is said.

    Each holds coordinates, or fills several numbers into a form that other cues have too.
    """
    forms = ["".join(filter(str.isalpha, cue.text)) for cue in cues]
    counts = Counter(forms)
    readings = sum(
        len(re.findall(r"\d[.,]\d{4}", cue.text)) >= 2
        or len(re.findall(r"\d+", cue.text)) >= (2 if counts[form] > 1 else 8)
        for cue, form in zip(cues, forms, strict=True)
    )
    return readings > 0.8 * len(cues)


def are_scene_captions(cues: Sequence[Cue], video: Path) -> bool:
    """Whether nearly all cues read like captions, or many do and they cover the video exactly.

    A long caption is spread over several cues, and only the first of them reads like one.
    """
    share = sum(bool(_CAPTION.match(cue.text)) for cue in cues) / max(1, len(cues))
    if len(cues) >= _ENOUGH_CUES and share >= 0.8:
        return True
    has_gaps = any(abs(b.start - a.end) > _SLACK for a, b in itertools.pairwise(cues))
    if share < 0.25 or has_gaps or not probe(video).has_pictures:
        return False
    pictures = open_video(video)
    ends_with_it = abs(cues[-1].end - pictures.start - pictures.duration) < _SLACK
    return ends_with_it and cues[0].start < pictures.start + _SLACK


# Where Whisper's code is not ISO 639-1's, or that standard has none.
_WHISPERS = {"jv": "jw", "jw": "jw", "nb": "no", "fil": "tl", "haw": "haw", "yue": "yue"}


def language_code(name: str | None) -> str | None:
    """Whisper's code for a language's code or English name. None if it is neither.

    >>> [language_code(name) for name in ("de", "ger", "deu", "German", "de-AT", "und", "part2")]
    ['de', 'de', 'de', 'de', 'de', None, None]
    """
    import pycountry

    base = re.split(r"[-_]", name or "")[0].strip().lower()
    if base in _WHISPERS:
        return _WHISPERS[base]
    for field in ("alpha_2", "alpha_3", "bibliographic", "name"):
        if code := getattr(pycountry.languages.get(**{field: base}), "alpha_2", None):
            return _WHISPERS.get(code, str(code))
    return None
