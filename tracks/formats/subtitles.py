"""Reads SubRip, WebVTT and SubStation files as plain cues, and writes the first two."""

import html
import io
import itertools
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pysubs2
from pysubs2.formats.subrip import SubripFormat
from pysubs2.formats.substation import parse_tags
from pysubs2.time import timestamp_to_ms

from pipeline.errors import CutlineError, VideoError
from pipeline.text_files import read_text
from tracks.cues import Cue, clock
from tracks.formats.wording import clean

SUBTITLES = ("srt", "vtt")  # The formats that are written.
LINE_LENGTH, LINES_IN_CUE = 42, 2  # The limits of broadcasters' style guides.
_UNSURE_MARK = "(?)"
_TOUCHING = 1e-3  # Seconds: a subtitle's clock shows no less.
_Block = tuple[float, float, str]  # A start, an end, and the lines of a subtitle.

SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")  # Of the files that are read.
_MAX_BYTES = 50 << 20
_UNSEEN_GAP = 0.05  # Seconds between two cues, or of one, that a viewer does not notice.
_GAP_BETWEEN_WORDS = 0.5  # Seconds. A longer silence is a pause.
_LONGEST_WORD = 1.0  # Seconds that it takes to say one.

_TIME = r"(?:(\d{1,3}):)?([0-5]?\d):([0-5]?\d)[.,](\d{1,3})\d*"
_ARROW = r"[ \t]*(?:[-=\u2013\u2014]+ ?>+|\u2192)[ \t]*"
_SETTINGS = r"(?:[ \t]+(?:align|line|position|region|size|vertical|[XYxy][12]):\S+)*"
_TIMING = re.compile(rf"^[ \t]*{_TIME}{_ARROW}{_TIME}{_SETTINGS}(?P<text>.*)", re.MULTILINE)
_MEANT_AS_TIMING = re.compile(
    r".*(\d:\d\d[\d.,;: ]{0,12}-->|--> *\d+:\d)"  # A time beside a cue's arrow.
    rf"|\s*-?\d+:[\d.,:;]+{_ARROW}\d+:\d"  # Rough times around any arrow.
    r"|\s*\d+:[\d:]+[.,]\d+(\W+|\s+\w+\s+)\d+:\d"  # Exact times with no arrow.
    r"|\s*(\d+:)?\d\d:\d\d[.,]\d{3}\b"  # A start with no end.
)
_WEBVTT_COMMENT = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(?!\S)")
_MARKUP = re.compile(
    rf"</?(b|c|i|s|u|v|font|lang|ruby|rt|span)([ .][^<>]*)?>|<{_TIME}>|\{{\\[^{{}}]*\}}", re.I
)
_SUBSTATION_LINE = re.compile(
    r"(Dialogue|Comment):[^,]*(, *-?\d+:\d\d:\d\d([.,]\d+)? *){2}(,[^,]*){6},"
    r"|(Format|Picture|Sound|Movie|Command):|;|$"
)


class SubtitleError(VideoError):
    """A file of subtitles has a line that cannot be read, so a cue would be lost."""


class Event(NamedTuple):
    """What a player shows for a while: `text`, which is `styled` without its markup."""

    start: float
    end: float
    text: str
    styled: str


class _TimedText(SubripFormat):
    """SubRip and WebVTT. pysubs2's own patterns take any two times in a sentence for a cue's."""

    TIMESTAMP = re.compile(rf"(?:^[ \t]*|(?<=\d){_ARROW}){_TIME}")

    @staticmethod
    def timestamp_to_ms(groups: Sequence[str]) -> int:
        return timestamp_to_ms([groups[0] or "0", *groups[1:]])


def read_subtitles(path: Path) -> list[Cue]:
    """Returns the cues of a SubRip, WebVTT or SubStation file, in order and without markup.

    Raises:
        SubtitleError: If a line belongs to no cue. The message names it.
        CutlineError: If the file is not subtitles.
    """
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise CutlineError(f"{path}: larger than the limit of 50 MiB for subtitles")
    text = read_text(path)
    is_substation = re.search(r"^\[Events\]", text, re.MULTILINE | re.IGNORECASE)
    return cues_of((_substation_events if is_substation else _timed_text_events)(path, text))


def cues_of(events: Iterable[Event]) -> list[Cue]:
    """Returns the cues in order, each on one line, with what is said once written once.

    Roll-up captions show a line again above the next. Others show a sentence again for each word,
    to light it up or to add it.
    """
    cues: list[Cue] = []
    first = last = Event(0.0, 0.0, "", "")  # Of the events that made the last cue.
    for event in sorted((e for e in events if e.text.strip()), key=lambda event: event.start):
        lines = _lines(event)
        if cues and _shows_again(first, last, event):
            text = cues[-1].text + " ".join(lines)[len(" ".join(_lines(last))) :]
            cues[-1] = replace(cues[-1], end=max(cues[-1].end, event.end), text=text)
        elif fresh := lines[1:] if _rolls_up(last, event) else lines:
            cues.append(Cue(event.start, max(event.start, event.end), " ".join(fresh)))
            first = event
        last = event
    return cues


def substation_event(start: float, end: float, styled: str) -> Event:
    """Returns the event for a text in SubStation's markup. Shapes that it draws are no text."""
    words = "".join(part for part, style in parse_tags(styled) if not style.drawing)
    return Event(start, end, pysubs2.SSAEvent(text=words).plaintext, styled)


def _lines(event: Event) -> list[str]:
    return [" ".join(line.split()) for line in event.text.split("\n") if line.strip()]


def _rolls_up(last: Event, event: Event) -> bool:
    lines, is_flash = _lines(event), event.end - event.start < _UNSEEN_GAP
    follows = event.start - last.end < _UNSEEN_GAP
    return follows and (len(lines) > 1 or is_flash) and lines[:1] == _lines(last)[-1:]


def _shows_again(first: Event, last: Event, event: Event) -> bool:
    """Whether `event` goes on showing the sentence that the events `first` to `last` showed."""
    gap, words, before = event.start - last.end, event.text.split(), last.text.split()
    if words == before:
        is_restyled = event.styled != last.styled
        starts_over = event.styled == first.styled != first.text
        return gap < -_UNSEEN_GAP or (is_restyled and not starts_over and gap < _GAP_BETWEEN_WORDS)
    adds_a_word = words[:-1] == before and len(_lines(event)) == len(_lines(last))
    return adds_a_word and gap < _UNSEEN_GAP and last.end - last.start < _LONGEST_WORD


def _timed_text_events(path: Path, text: str) -> Iterator[Event]:
    is_webvtt, timings = text.lstrip().startswith("WEBVTT"), list(_TIMING.finditer(text))
    lines = [line.strip(" \t") for line in text.split("\n")]
    if any(lines) and not (timings or is_webvtt or any(map(_MEANT_AS_TIMING.match, lines))):
        raise CutlineError(f"{path}: not subtitles; expected SubRip, WebVTT or SubStation")
    _check_timed_text(path, lines, is_webvtt)
    events = pysubs2.SSAFile()
    _TimedText.from_file(events, io.StringIO(text), "srt", keep_html_tags=True)
    is_numbered = bool(timings) and text[: timings[0].start()].rstrip()[-1:].isdigit()
    for event, timing, following in itertools.zip_longest(events, timings, timings[1:]):
        below = text[timing.end() : following.start() if following else None].split("\n")
        label = below[-2].strip() if following else ""  # The line above the next cue's times.
        styled = event.text.replace(r"\N", "\n")
        if not (label and is_numbered):
            styled += _final_number(below)
        if is_webvtt:  # pysubs2 adds the comments and the identifier that follow a cue's text.
            styled = re.split(r"\n\s*\n", styled)[0]
            if not "".join(below[1:2]) and (styled == label or _WEBVTT_COMMENT.match(styled)):
                styled = ""
        styled = f"{timing['text']}\n{styled}".strip()
        plain = html.unescape(_MARKUP.sub("", styled))
        yield Event(event.start / 1000, event.end / 1000, plain, styled)


def _final_number(lines: list[str]) -> str:
    """Returns a last line of digits, such as a year, which pysubs2 takes for a cue's number."""
    *above, last = "\n".join(lines).strip().split("\n")
    return f"\n{last}" if above and above[-1].strip() and last.strip().isdecimal() else ""


def _check_timed_text(path: Path, lines: list[str], is_webvtt: bool) -> None:
    """Raises SubtitleError for a line that pysubs2 would drop, or add to the cue before it."""
    written = [(number, line) for number, line in enumerate(lines, 1) if line]
    above, has_cues = "", False
    for (number, line), (_, below) in itertools.pairwise([*written, (0, "")]):
        is_timing, has_times = _TIMING.match(line), len(_TimedText.TIMESTAMP.findall(line)) == 2
        if not (is_timing and has_times) and (
            is_timing or has_times or _MEANT_AS_TIMING.match(line)
        ):
            raise SubtitleError(
                f"{path}, line {number}: cannot read the times {line[:60]!r}; "
                "write them as 00:01:02.500 --> 00:01:05.000"
            )
        starts_block = (number == 1 or not lines[number - 2]) and not _TIMING.match(above)
        if starts_block and not is_timing:
            is_before_times = bool(_TIMING.match(below) or _MEANT_AS_TIMING.match(below))
            if is_webvtt:
                # A sentence above times that have no text below is no identifier.
                names_a_cue = is_before_times and (
                    " " not in line or any(lines[number + 1 : number + 2])
                )
                belongs = bool(_WEBVTT_COMMENT.match(line) or (names_a_cue and lines[number]))
            elif line.isdecimal():
                belongs = is_before_times
            else:  # SubRip's text may have a blank line in it.
                belongs = has_cues and not (is_before_times or re.match(r"\d+:\d\d|NOTE\b", line))
            if not belongs:
                raise SubtitleError(
                    f"{path}, line {number}: {line[:60]!r} belongs to no cue; "
                    "give it a line of times, or remove the blank line above it"
                )
        above, has_cues = line, has_cues or bool(is_timing)


def _substation_events(path: Path, text: str) -> Iterator[Event]:
    section = ""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("[") and line.endswith("]"):
            section = line.lower()
        elif section == "[events]" and not _SUBSTATION_LINE.match(line):
            raise SubtitleError(
                f"{path}, line {number}: cannot read {line[:60]!r}; "
                "write it as Dialogue: 0,0:01:02.50,0:01:05.00,Default,,0,0,0,,Text"
            )
    try:
        events = pysubs2.SSAFile.from_string(text)
    except (pysubs2.Pysubs2Error, ValueError, IndexError) as error:
        raise CutlineError(f"{path}: not SubStation subtitles that can be read") from error
    for event in (event for event in events if not event.is_comment):
        yield substation_event(event.start / 1000, event.end / 1000, event.text)


def subtitles(track: str, cues: Sequence[Cue], format: str) -> str:
    """Returns a track as a file's text. WebVTT notes any track but speech, to tell it from that."""
    laid_out: list[_Block] = []
    for is_model_caption, run in itertools.groupby(
        enumerate(cues, 1), lambda pair: track == "scenes" and not pair[1].edited
    ):
        if is_model_caption:  # As `cutline caption --timeline` writes them.
            laid_out += _caption_blocks([cue for _, cue in run])
        else:
            laid_out += [(c.start, c.end, text) for n, c in run if (text := _cue_text(track, c, n))]
    if format == "srt":
        return _srt(laid_out)
    return _vtt(laid_out, "" if track == "speech" else f"Made by Cutline: track {track}")


def srt(cues: Sequence[Cue]) -> str:
    """Returns a model's captions as SubRip."""
    return _srt(_caption_blocks(cues))


def vtt(cues: Sequence[Cue]) -> str:
    """Returns a model's captions as WebVTT."""
    return _vtt(_caption_blocks(cues))


def _srt(blocks: Iterable[_Block]) -> str:
    # SubRip has no escapes, so what players read as markup becomes look-alike characters.
    plain = str.maketrans("<>{}", "\u2039\u203a()")
    return "".join(
        f"{n}\n{clock(start, ',')} --> {clock(end, ',')}\n{text.translate(plain)}\n\n"
        for n, (start, end, text) in enumerate(blocks, 1)
    )


def _vtt(blocks: Iterable[_Block], note: str = "") -> str:
    cues = [f"{clock(a)} --> {clock(b)}\n{html.escape(text, quote=False)}" for a, b, text in blocks]
    return "\n\n".join(["WEBVTT", *([f"NOTE {note}"] if note else []), *cues, ""])


def _caption_blocks(cues: Sequence[Cue]) -> Iterator[_Block]:
    """Yields captions laid out. One that is too long for a cue shares its scene among several."""
    for scene in _merged(cues):
        words = scene.caption.split() + [_UNSURE_MARK] * scene.caption.is_unsure
        lines = _even_lines(" ".join(words))
        each = (scene.end - scene.start) / len(lines)
        for first in range(0, len(lines), LINES_IN_CUE):
            last = min(first + LINES_IN_CUE, len(lines))
            yield (
                scene.start + first * each,
                scene.start + last * each,
                "\n".join(lines[first:last]),
            )


def _merged(cues: Sequence[Cue]) -> list[Cue]:
    """Joins scenes that touch and say the same, and drops those that say nothing.

    A joined scene is unsure only if all of it is.
    """
    merged: list[Cue] = []
    for scene in (scene for scene in cues if scene.caption.strip()):
        last = merged[-1] if merged else None
        if last and last.caption == scene.caption and abs(scene.start - last.end) < _TOUCHING:
            caption = scene.caption if last.caption.is_unsure else last.caption
            merged[-1] = Cue.of(caption, last.start, scene.end)
        else:
            merged.append(scene)
    return merged


def _even_lines(text: str) -> list[str]:
    """Returns the fewest lines that fit, at the narrowest width that needs no more of them."""
    fewest = textwrap.wrap(text, LINE_LENGTH) or [""]
    for width in range(max(1, math.ceil(len(text) / len(fewest)) - 1), LINE_LENGTH):
        lines = textwrap.wrap(text, width, break_long_words=False)
        if len(lines) == len(fewest) and max(map(len, lines)) <= LINE_LENGTH:
            return lines
    return fewest


def _cue_text(track: str, cue: Cue, number: int) -> str:
    """A title stands in a menu and a description is spoken, so neither is broken into lines.

    A person's own line breaks are kept, and none of their words is divided.
    """
    text = clean(cue.text)
    if track in ("chapters", "descriptions"):
        return text
    if cue.edited:
        typed = [*filter(None, map(clean, cue.text.splitlines()))]
        even = _even_lines(text)
        return "\n".join(even if len(typed) == 1 and " ".join(even) == text else typed)
    return f"Shot {number}" if track == "shots" else "\n".join(_even_lines(text))
