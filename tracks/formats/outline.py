"""Puts the tracks' cues in the order in which a reader meets them, and chooses the pictures."""

import bisect
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tracks.cues import Cue
from tracks.formats.wording import clean, indented, sentence
from tracks.text.lines import SCREEN_CAPTION, is_lettering

SHOWN, WRITTEN, CODE, SAID = "Shown", "Written", "Code", "Said"
_VIEW_TRACKS = ("scenes", "descriptions", "shots")  # Of what is shown, the best first.
_NEAR_SECONDS = 0.6  # By which two tracks may differ about one moment.
# Seconds by which each kind is put earlier, so that at one moment they come in this order.
_LEADS = {SHOWN: 2 * _NEAR_SECONDS, WRITTEN: _NEAR_SECONDS, CODE: _NEAR_SECONDS, SAID: 0.0}
_PAUSE_SECONDS = 2.5  # Of silence, which end a paragraph.
_PARAGRAPH_CHARACTERS = 400  # After so many, a paragraph ends with its sentence.
_OVERDUE_SECONDS = 10.0  # For which something on the screen waits for the sentence to end.
_REMEMBERED_SECONDS = 300.0  # For which text that comes back is not written out again.
_PICTURE_SECONDS = 20.0  # Between the pictures of scenes that nothing else tells apart.
_FULL_STOP = re.compile("[.!?…。\uff01\uff1f।؟][\"'\u2019”»)]*$")


@dataclass(frozen=True)
class Entry:
    """A paragraph that is said, a scene, the lines that are written at once, or a block of code.

    Attributes:
        lines: Empty for a scene that has only a picture, as its caption is the last one's.
        picture: The second at which to take its picture, if it has one.
        has_text: The picture must be large enough to read.
        language: That of speech, if it is known.
    """

    start: float
    kind: str
    lines: tuple[str, ...]
    picture: float | None = None
    language: str | None = None
    is_unsure: bool = False
    has_text: bool = False

    @property
    def label(self) -> str:
        return f"{self.kind} (unsure)" if self.is_unsure else self.kind


@dataclass(frozen=True)
class Section:
    """A chapter. Without the track of chapters there is one section, which has no title."""

    start: float
    title: str
    summary: str = ""
    entries: list[Entry] = field(default_factory=list)


def outline(tracks: Mapping[str, Sequence[Cue]]) -> list[Section]:
    chapters = tracks.get("chapters", ())
    sections = [
        Section(cue.start, clean(cue.text), clean(cue.details.get("summary", "")))
        for cue in chapters
    ] or [Section(0.0, "")]
    starts = [section.start for section in sections]
    text = [cue for cue in tracks.get("text", ()) if cue.edited or not cue.details.get("window")]
    shown = [*_shown(_views(tracks), text), *map(_code, filter(_is_code, text))]
    written = _written([cue for cue in text if not _is_code(cue)], shown)
    seen = sorted([*shown, *written], key=lambda entry: entry.start)
    breaks = [entry.start for entry in seen if entry.lines]
    said = _said(tracks.get("speech", ()), breaks, starts)
    entries = sorted([*seen, *said], key=lambda entry: entry.start - _LEADS[entry.kind])
    earliest = [*itertools.accumulate((entry.start for entry in reversed(entries)), min)][::-1]
    for entry, start in zip(entries, earliest, strict=True):  # The times shown never go back.
        section = sections[_chapter_at(entry.start, starts)]
        section.entries.append(replace(entry, start=max(start, section.start)))
    return sections


def _chapter_at(time: float, starts: list[float]) -> int:
    """What just precedes a chapter belongs to it."""
    return max(0, bisect.bisect(starts, time + _NEAR_SECONDS) - 1)


def _views(tracks: Mapping[str, Sequence[Cue]]) -> list[Cue]:
    """The cues of the best track of what is shown, and whatever people wrote in the others."""
    best, *others = [tracks[name] for name in _VIEW_TRACKS if tracks.get(name)] or [()]
    edits = (cue for cues in others for cue in cues if cue.edited)
    return sorted([*best, *edits], key=lambda cue: cue.start)


def _shown(cues: Sequence[Cue], written: Sequence[Cue]) -> Iterator[Entry]:
    """Yields the scenes. One with the last one's caption gets just a picture, or nothing."""
    previous, pictured_at = None, -math.inf
    for number, (cue, beside) in enumerate(_with_overlapping(cues, written), 1):
        text = clean(cue.text) if cue.edited else sentence(cue.text) or f"Shot {number}."
        prose = [line for line in beside if not _is_code(line)]
        new = [line.start for line in prose if line.start >= cue.start - _NEAR_SECONDS]
        complete_at = max([cue.start, *(time for time in new if time < cue.end - _NEAR_SECONDS)])
        picture = (complete_at + cue.end) / 2  # A slide is taken once its last bullet is there.
        is_overdue = picture - pictured_at >= _PICTURE_SECONDS and len(prose) == len(beside)
        has_text = bool(beside) or cue.text == SCREEN_CAPTION
        entry = Entry(cue.start, SHOWN, (), picture, is_unsure=cue.is_unsure, has_text=has_text)
        if cue.text == SCREEN_CAPTION and len(prose) < len(beside):
            entry = replace(entry, picture=None)  # Its code has a picture for each step.
        if cue.edited or text != previous:
            # What lettering says is told as it was read, which is surer.
            yield replace(entry, lines=("Text." if is_lettering(cue, beside) else text,))
        elif entry.picture is not None and (new or not written or is_overdue):
            yield entry
        else:
            continue
        previous, pictured_at = text, picture


def _with_overlapping(
    cues: Sequence[Cue], others: Sequence[Cue]
) -> Iterator[tuple[Cue, list[Cue]]]:
    """Yields each cue with the others that share some of its time. Both are ordered by start."""
    current: list[Cue] = []
    taken = 0
    for cue in cues:
        until = bisect.bisect_left(others, cue.end, taken, key=lambda other: other.start)
        current = [other for other in (*current, *others[taken:until]) if other.end > cue.start]
        taken = until
        yield cue, [other for other in current if other.start < cue.end]


def _is_code(cue: Cue) -> bool:
    return "code" in cue.details or "\n" in cue.text.strip()


def _code(cue: Cue) -> Entry:
    lines = tuple(map(indented, cue.text.splitlines()))
    return Entry(cue.start, CODE, lines, cue.details.get("code"), has_text=True)


def _written(cues: Sequence[Cue], shown: Sequence[Entry]) -> Iterator[Entry]:
    """Yields the lines that appear together, with a picture if they head a slide that has none.

    A slide that the camera comes back to is named by its heading, and not written out again.
    """
    pictures = sorted(entry.picture for entry in shown if entry.picture is not None)
    until: dict[str, float] = {}
    for start, group in itertools.groupby(cues, key=lambda cue: cue.start):
        lines, picture = [], None
        for cue in sorted(group, key=lambda cue: bool(cue.details.get("standing"))):
            text, is_heading = clean(cue.text), cue.details.get("heading")
            is_new = text not in until or start - until[text] > _REMEMBERED_SECONDS
            if is_new or cue.edited or is_heading:
                lines.append(text)
            is_pictured = bisect.bisect(pictures, start) < bisect.bisect(pictures, cue.end)
            if is_heading and is_new and not is_pictured:
                picture = max((start + cue.end) / 2, cue.end - 1)
            until[text] = cue.end
        if lines:
            yield Entry(start, WRITTEN, tuple(lines), picture, has_text=True)


def _said(cues: Sequence[Cue], seen: list[float], chapters: list[float]) -> Iterator[Entry]:
    """Joins subtitles into paragraphs, which give way to what is seen when a sentence ends."""
    paragraph: list[Cue] = []
    for cue, following in itertools.zip_longest(cues, cues[1:]):
        paragraph.append(cue)
        if not following or _ends_paragraph(paragraph, following, seen, chapters):
            language = paragraph[0].details.get("language")
            text = clean(" ".join(part.text for part in paragraph))
            yield Entry(paragraph[0].start, SAID, (text,), language=language)
            paragraph = []


def _ends_paragraph(
    paragraph: list[Cue], following: Cue, seen: list[float], chapters: list[float]
) -> bool:
    first, last = paragraph[0], paragraph[-1]
    if (
        following.start - last.end > _PAUSE_SECONDS
        or following.details.get("language") != first.details.get("language")
        or _chapter_at(following.start, chapters) != _chapter_at(first.start, chapters)
    ):
        return True
    later = bisect.bisect(seen, first.start + _NEAR_SECONDS)
    waited = following.start + _NEAR_SECONDS - seen[later] if later < len(seen) else -1.0
    length = sum(len(cue.text) for cue in paragraph)
    if _FULL_STOP.search(last.text.rstrip()):
        return waited >= 0 or length > _PARAGRAPH_CHARACTERS
    return waited > _OVERDUE_SECONDS or length > 2 * _PARAGRAPH_CHARACTERS
