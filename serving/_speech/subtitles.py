"""Chooses among the subtitles that a video has, beside it or embedded in it."""

import functools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import av

from pipeline.errors import one_line
from preprocessing.video.container import blamed_on, open_container
from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.soundtrack import player_zero
from preprocessing.video.stills import is_still
from serving._speech.languages import language_code
from serving._speech.own_captions import are_readings, are_scene_captions
from serving._speech.sidecars import sidecars
from serving._speech.subtitle_file import Event, cues_of, substation_event
from tracks.cues import Cue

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
