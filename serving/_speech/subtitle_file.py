"""Reads a file of subtitles as plain cues."""

import html
import re
from collections.abc import Iterable
from pathlib import Path

import pysubs2

from pipeline.errors import CutlineError
from pipeline.text_files import read_text
from tracks.cues import Cue

SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
_MAX_BYTES = 50 << 20
_TIME = r"(?:\d{1,2}:)?[0-5]?\d:[0-5]?\d[.,]\d{1,3}"
_TIMING = re.compile(rf"\s*({_TIME})\d*\s*-->\s*({_TIME})")  # Further decimals are dropped.
_MEANT_AS_TIMING = re.compile(r"\s*-?\d[\d:.,;\s]*(-+ ?>|[\u2013\u2014]>|\u2192)")
_WEBVTT_COMMENT = re.compile(r"(?<=\n\n)(NOTE|STYLE|REGION)(?!\S).*?(?=\n\n|\Z)", re.DOTALL)
_WEBVTT_IDENTIFIER = re.compile(r"(?<=\n\n)(?!.*-->).+\n(?=.*-->)")
_WORD_TIME = re.compile(rf"<{_TIME}>")
_MARKUP = re.compile(r"</?(b|c|i|s|u|v|font|lang|ruby|rt|span)([ .][^<>]*)?>|\{\\[^{}]*\}", re.I)
_FLASH = 0.05  # Seconds.


def read_subtitles(path: Path) -> list[Cue]:
    """The cues of a SubRip, WebVTT or SubStation file, in order and without markup.

    Raises CutlineError for a file that is none of these, or has times that cannot be read.
    """
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise CutlineError(f"{path}: larger than the limit of 50 MiB for subtitles")
    text = read_text(path)
    if re.search(r"^\[Events\]", text, re.MULTILINE | re.IGNORECASE):
        return tidied(_substation_cues(path, text))
    is_webvtt = text.lstrip().startswith("WEBVTT")
    text = "\n".join(_canonical(path, n, line) for n, line in enumerate(text.split("\n"), 1))
    if is_webvtt:
        text = _WEBVTT_IDENTIFIER.sub("", _WEBVTT_COMMENT.sub("", text))
    events = pysubs2.SSAFile.from_string(text, "srt", keep_html_tags=True)
    if text.strip() and not (events or is_webvtt):
        raise CutlineError(f"{path}: not subtitles; expected SubRip, WebVTT or SubStation")
    return tidied(
        Cue(
            e.start / 1000,
            e.end / 1000,
            html.unescape(_MARKUP.sub("", e.text.replace(r"\N", "\n"))),
        )
        for e in events
    )


def tidied(cues: Iterable[Cue]) -> list[Cue]:
    """In order, each on one line, and without the lines that roll-up captions show again."""
    kept: list[Cue] = []
    last_line, last_end = None, 0.0
    for cue in sorted(cues, key=lambda cue: cue.start):
        lines = [" ".join(line.split()) for line in cue.text.split("\n") if line.strip()]
        may_roll = cue.start - last_end < _FLASH and (lines[1:] or cue.end - cue.start < _FLASH)
        fresh = lines[1:] if may_roll and lines[:1] == [last_line] else lines
        new = Cue(cue.start, max(cue.start, cue.end), " ".join(fresh))
        if fresh and [new] != kept[-1:]:
            kept.append(new)
        last_line, last_end = lines[-1] if lines else None, cue.end
    return kept


def _canonical(path: Path, number: int, line: str) -> str:
    """A line of times in SubRip's own form. pysubs2 would take any other for the cue's text."""
    if found := _TIMING.match(line):
        times = (time if time.count(":") == 2 else f"0:{time}" for time in found.groups())
        return " --> ".join(times)
    if _MEANT_AS_TIMING.match(line) and ":" in line.partition(">")[0]:
        raise CutlineError(
            f"{path}, line {number}: cannot read the times {line.strip()[:60]!r}; "
            "write them as 00:01:02.500 --> 00:01:05.000"
        )
    # It would also take two times in a sentence for a cue's, so their colons are escaped.
    return _WORD_TIME.sub("", line).strip().replace(":", "&#58;")


def _substation_cues(path: Path, text: str) -> list[Cue]:
    try:
        events = pysubs2.SSAFile.from_string(text).get_text_events()
    except (pysubs2.Pysubs2Error, ValueError, IndexError) as error:
        raise CutlineError(f"{path}: not SubStation subtitles that can be read") from error
    return [Cue(event.start / 1000, event.end / 1000, event.plaintext) for event in events]
