"""Finds the subtitles that a video has, beside it or in it, and tells whether they are of speech.

A file of the right name may instead hold a camera's log, or Cutline's own output.
"""

import bisect
import functools
import itertools
import logging
import math
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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
from tracks.speech.languages import language_code
from tracks.store import cached_tracks
from tracks.words import letters

log = logging.getLogger("cutline")
_TEXT_CODECS = {"ass", "mov_text", "srt", "ssa", "subrip", "text", "webvtt"}
_FLAGS = av.stream.Disposition
# Forced subtitles translate only signs and a few lines.
_NOT_THE_SPEECH = _FLAGS.forced | _FLAGS.descriptions | _FLAGS.metadata | _FLAGS.comment
_TITLED_AS_SUCH = re.compile(r"(?<!non.)(?<!not )\b(forc|forz|signs\b|commentary)", re.IGNORECASE)
_TITLED_AS_FULL = re.compile(r"\b(full|dialog)", re.IGNORECASE)
# In a file's name, any other word but a language means another video or another kind of track.
_PLAIN_TAGS = {"auto", "captions", "cc", "default", "full", "sdh", "speech", "subs", "subtitles"}
_PLAIN_TAGS |= {"transcript"}
_WEBVTT_OF_ANOTHER_KIND = re.compile(
    rb"^(NOTE Made by Cutline: track (?!speech)|Kind: *(descriptions|chapters|metadata))", re.M
)
_CAPTION_TRACKS = ("scenes", "summary", "caption", "descriptions")
_TIME_SLACK = 0.06  # Seconds. Times are rounded, and a container may move them by a frame.
_FOLDER_SETTLES = 3  # Seconds. A folder may change again within one tick of its disk's clock.
_FULL_TRACK_SHARE = 1 / 3  # Of the text of the fullest track in the language. Signs have less.
_TELEMETRY_SHARE = 0.8  # Of a file's cues.
_NUMBERS_IN_A_FORM, _NUMBERS_IN_A_RECORD = 2, 8  # In a cue whose letters recur, and in any other.


@dataclass(frozen=True)
class Subtitles:
    """One file or embedded track.

    Attributes:
        language: What its name or its tag says.
        fault: Why a file with a line that cannot be read has no cues.
    """

    name: str
    language: str | None
    cues: tuple[Cue, ...]
    fault: str | None = None


def subtitles_of(video: Path, wanted: str | None, spoken: str | None) -> Iterator[Subtitles]:
    """Yields the subtitles of speech, the likeliest first: a file before an embedded track.

    Args:
        wanted: The user's language. Subtitles that are marked as in another are left out.
        spoken: The language that the soundtrack is marked as. Such marks are often wrong, so
            subtitles in another language only come last.

    Raises:
        SubtitleError: On coming to a file with a line that cannot be read.
    """
    file, span = split_excerpt(video)
    first, last = span or (0.0, math.inf)
    embedded = functools.cache(lambda: list(_embedded(file)))  # That reads the whole file.
    for is_preferred in (True,) if wanted else (True, False):
        for source in (lambda: sidecars(file), embedded):
            for found in source():
                if (found.language in (wanted or spoken, None)) != is_preferred:
                    continue
                if found.fault:
                    raise SubtitleError(found.fault)
                details = {"source": found.name, "language": found.language}
                cues = tuple(
                    Cue(max(cue.start, first), min(cue.end, last), cue.text, details=details)
                    for cue in found.cues
                    if cue.end > first and cue.start < last
                )
                yield replace(found, cues=cues)


def sidecars(video: Path) -> Iterator[Subtitles]:
    """Yields the files of speech beside a video: talk.srt, talk.en.vtt, talk.mp4.Greek.sdh.srt."""
    stem, listed = _folded(video.stem), _subtitle_files(video.parent)
    for name, path in listed[bisect.bisect_left(listed, (f"{stem}.",)) :]:
        if not name.startswith(f"{stem}."):
            break
        plain = _PLAIN_TAGS | {video.suffix[1:].lower()}
        tags = [tag for tag in name[len(stem) :].split(".")[1:-1] if tag not in plain]
        if len(tags) > 1:  # Beside a language, "hi" means "hearing impaired", and not Hindi.
            tags = [tag for tag in tags if tag != "hi"] or ["hi"]
        languages = [None if _TITLED_AS_SUCH.search(tag) else language_code(tag) for tag in tags]
        if not (all(languages) and path.is_file() and (status := path.stat()).st_size):
            continue
        if found := _read_sidecar(path, video, status.st_size, status.st_ctime_ns):
            yield replace(found, language=next(iter(languages), None))


def is_telemetry(texts: Sequence[str]) -> bool:
    """Whether the cues with these texts are a camera's log, such as a drone's positions.

    Nearly every one then holds coordinates, or fills numbers into a form that others have too.
    """
    forms = ["".join(filter(str.isalpha, text)) for text in texts]
    counts = Counter(forms)
    records = sum(
        len(re.findall(r"\d[.,]\d{4}", text)) >= 2
        or len(re.findall(r"\d+", text))
        >= (_NUMBERS_IN_A_FORM if counts[form] > 1 else _NUMBERS_IN_A_RECORD)
        for text, form in zip(texts, forms, strict=True)
    )
    return records > _TELEMETRY_SHARE * len(texts)


def fills_the_video(cues: Sequence[Cue], video: Path) -> bool:
    """Whether cues run from the first frame to the last with no gap, as captions of scenes do."""
    has_gaps = any(abs(b.start - a.end) > _TIME_SLACK for a, b in itertools.pairwise(cues))
    if not cues or has_gaps or not probe(video).has_pictures:
        return False
    pictures = open_video(video)
    ends_with_it = abs(cues[-1].end - pictures.start - pictures.duration) < _TIME_SLACK
    return ends_with_it and cues[0].start < pictures.start + _TIME_SLACK


def read_streams(file: Path) -> dict[int, list[Cue]]:
    """Returns the cues of each embedded track of text, by its stream's index."""
    with blamed_on(file), open_container(file) as container:
        streams = [s for s in container.streams.subtitles if _is_text(s)]
        events: dict[int, list[Event]] = {stream.index: [] for stream in streams}
        zero = player_zero(file) if streams else 0.0
        with suppress(av.FFmpegError, IndexError):  # IndexError: a stream appeared midway.
            for packet in container.demux(streams) if streams else ():
                with suppress(av.FFmpegError):  # One damaged cue does not cost the rest.
                    events[packet.stream.index] += _events(packet, zero)
    return {index: cues_of(found) for index, found in events.items()}


def _is_text(stream: av.stream.Stream) -> bool:
    return stream.codec_context is not None and stream.codec_context.name in _TEXT_CODECS


def _events(packet: "av.Packet[Any]", zero: float) -> Iterator[Event]:
    if packet.size and packet.pts is not None and packet.time_base:
        start = float(packet.pts * packet.time_base) - zero
        end = start + float((packet.duration or 0) * packet.time_base)
        for part in packet.decode():
            # FFmpeg gives every format as a SubStation event, whose ninth field is the text.
            styled = getattr(part, "ass", b"").decode(errors="replace").split(",", 8)[-1]
            yield substation_event(round(start, 3), round(end, 3), styled)


def _embedded(file: Path) -> Iterator[Subtitles]:
    """Yields the embedded tracks of speech: full ones first, and of those the default one."""
    if not file.is_file() or is_still(file):
        return
    cues, found = read_streams(file), []
    with blamed_on(file), open_container(file) as container:
        streams = list(enumerate(container.streams.subtitles, 1))
        for number, stream in sorted(streams, key=lambda s: not s[1].disposition & _FLAGS.default):
            title = stream.metadata.get("title") or stream.metadata.get("name", "")
            is_titled = _TITLED_AS_SUCH.search(title) and not _TITLED_AS_FULL.search(title)
            if cues.get(stream.index) and not (is_titled or stream.disposition & _NOT_THE_SPEECH):
                name, language = f"subtitle track {number}", language_code(stream.language)
                found.append(Subtitles(name, language, tuple(cues[stream.index])))
    found = [track for track in found if not _why_not_speech(track.cues, file)]

    def is_sparse(track: Subtitles) -> bool:
        fullest = max(len(_letters(t.cues)) for t in found if t.language == track.language)
        return len(_letters(track.cues)) < _FULL_TRACK_SHARE * fullest

    yield from sorted(found, key=is_sparse)


@functools.lru_cache(maxsize=16)
def _read_sidecar(path: Path, video: Path, *state: int) -> Subtitles | None:
    """Returns None for a file that holds no speech. `state` changes when the file does."""
    try:
        with path.open("rb") as file:
            top = file.read(512).replace(b"\0", b"")
        if _WEBVTT_OF_ANOTHER_KIND.search(top) or is_ours(path):
            return None
        cues = tuple(read_subtitles(path))
    except SubtitleError as error:
        return Subtitles(path.name, None, (), str(error))
    except (CutlineError, OSError) as error:
        log.warning("warning: %s; these subtitles are not used", one_line(error))
        return None
    if cues and (reason := _why_not_speech(cues, video)):
        log.info("%s holds %s, so it is not taken for speech", one_line(path), reason)
        return None
    return Subtitles(path.name, None, cues) if cues else None


def _why_not_speech(cues: Sequence[Cue], video: Path) -> str | None:
    """Returns what the cues are, if they are not a person's record of what is said.

    Cutline's own output may have been saved by a shell's `>`, or renamed, and then has no
    receipt. It is known by the tracks that the cache holds of this video.
    """
    if is_telemetry([cue.text for cue in cues]):
        return "a camera's readings"
    letters = _letters(cues)
    captions: set[str] = set()
    for track in cached_tracks(video, (*_CAPTION_TRACKS, "speech", "text", "chapters")):
        is_made = not any("source" in cue.details for cue in track.cues)
        if track.name in _CAPTION_TRACKS:
            captions.update(_letters([cue]) for cue in track.cues)
        elif is_made and _timed_words(track.cues) == _timed_words(cues):
            return f"Cutline's own {track.name} track, unedited"
    is_copied = (
        sum(letters.count(caption) * len(caption) for caption in captions) > len(letters) / 2
    )
    # The trained models write no capitals and no punctuation.
    is_bare = all(re.fullmatch(r"[a-z0-9' -]+( \(\?\))?", cue.text) for cue in cues)
    if is_copied or (is_bare and fills_the_video(cues, video)):
        return "Cutline's captions of what is shown"
    return None


def _timed_words(cues: Sequence[Cue]) -> list[tuple[int, str]]:
    """Returns what a subtitle file keeps of each cue: its millisecond and its characters."""
    return [(round(cue.start * 1000), "".join(cue.text.split())) for cue in cues]


def _letters(cues: Sequence[Cue]) -> str:
    return letters("".join(cue.text for cue in cues))


def _subtitle_files(folder: Path) -> list[tuple[str, Path]]:
    """Sorted by name. A folder of thousands of videos is not listed again for each."""
    try:
        changed = folder.stat().st_ctime
        listing = _listing if time.time() - changed > _FOLDER_SETTLES else _listing.__wrapped__
        return listing(folder.absolute(), changed)
    except OSError:
        return []


@functools.lru_cache(maxsize=4)
def _listing(folder: Path, changed: float) -> list[tuple[str, Path]]:
    return sorted((_folded(p.name), p) for p in folder.iterdir() if p.suffix.lower() in SUFFIXES)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
