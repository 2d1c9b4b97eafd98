"""Puts the tracks' cues in the order in which a reader meets them."""

import bisect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tracks.cues import Cue
from tracks.formats.wording import clean, sentence
from tracks.text.lines import is_lettering

SHOWN, WRITTEN, SAID = "Shown", "Written", "Said"
_VIEW_TRACKS = ("scenes", "descriptions", "shots")
_NEAR = 0.6  # Seconds by which two tracks may tell one moment apart.
_LEADS = {SHOWN: 2 * _NEAR, WRITTEN: _NEAR, SAID: 0.0}  # At one moment, they come in this order.
_PAUSE = 2.5  # Seconds of silence that end a paragraph.
_PARAGRAPH = 400  # Characters, after which a paragraph ends with its sentence.
_OVERDUE = 10.0  # Seconds for which something on the screen waits for the sentence to end.
_REMEMBERED = 300.0  # Seconds for which text that comes back is not written out again.
_FULL_STOP = re.compile("[.!?…。\uff01\uff1f।؟][\"'\u2019”»)]*$")


@dataclass(frozen=True)
class Entry:
    """A paragraph that is said, a scene that is shown, or the lines that are written at once.

    Attributes:
        picture: For a scene, the second at which to take its picture.
        language: That of speech, if it is known.
    """

    start: float
    kind: str
    lines: tuple[str, ...]
    picture: float | None = None
    language: str | None = None
    is_unsure: bool = False

    @property
    def label(self) -> str:
        return f"{self.kind} (unsure)" if self.is_unsure else self.kind


@dataclass(frozen=True)
class Section:
    """A chapter. Without the track of chapters there is one section, which has no title."""

    start: float
    title: str
    entries: list[Entry] = field(default_factory=list)


def outline(tracks: Mapping[str, Sequence[Cue]]) -> list[Section]:
    chapters = tracks.get("chapters", ())
    sections = [Section(cue.start, clean(cue.text)) for cue in chapters] or [Section(0.0, "")]
    starts = [section.start for section in sections]
    text = tracks.get("text", ())
    seen = sorted([*_shown(_views(tracks), text), *_written(text)], key=lambda entry: entry.start)
    said = _said(tracks.get("speech", ()), [entry.start for entry in seen], starts)
    entries = sorted([*seen, *said], key=lambda entry: entry.start - _LEADS[entry.kind])
    earliest = [*itertools.accumulate((entry.start for entry in reversed(entries)), min)][::-1]
    for entry, start in zip(entries, earliest, strict=True):  # The times shown never go back.
        section = sections[_chapter_at(entry.start, starts)]
        section.entries.append(replace(entry, start=max(start, section.start)))
    return sections


def _chapter_at(time: float, starts: list[float]) -> int:
    """What just precedes a chapter belongs to it."""
    return max(0, bisect.bisect(starts, time + _NEAR) - 1)


def _views(tracks: Mapping[str, Sequence[Cue]]) -> list[Cue]:
    """The cues of the best track of what is shown, and whatever people wrote in the others."""
    best, *others = [tracks[name] for name in _VIEW_TRACKS if tracks.get(name)] or [()]
    edits = (cue for cues in others for cue in cues if cue.edited)
    return sorted([*best, *edits], key=lambda cue: cue.start)


def _shown(cues: Sequence[Cue], written: Sequence[Cue]) -> Iterator[Entry]:
    """Scenes in a row that a model gave the same sentence are one entry."""
    previous = None
    for number, cue in enumerate(cues, 1):
        text = clean(cue.text) if cue.edited else sentence(cue.text) or f"Shot {number}."
        if cue.edited or text != previous:
            # What lettering says is told as it was read, which is surer.
            lines = ("Text." if is_lettering(cue, written) else text,)
            yield Entry(cue.start, SHOWN, lines, (cue.start + cue.end) / 2, is_unsure=cue.is_unsure)
        previous = text


def _written(cues: Sequence[Cue]) -> Iterator[Entry]:
    """A slide that the camera comes back to is named by its heading, and not written out again."""
    until: dict[str, float] = {}
    for start, group in itertools.groupby(cues, key=lambda cue: cue.start):
        lines = []
        for cue in sorted(group, key=lambda cue: bool(cue.details.get("standing"))):
            text = clean(cue.text)
            is_new = text not in until or start - until[text] > _REMEMBERED
            if is_new or cue.edited or cue.details.get("heading"):
                lines.append(text)
            until[text] = cue.end
        if lines:
            yield Entry(start, WRITTEN, tuple(lines))


def _said(cues: Sequence[Cue], seen: list[float], chapters: list[float]) -> Iterator[Entry]:
    """Joins subtitles into paragraphs, which give way to what is seen when a sentence ends."""
    paragraph: list[Cue] = []
    for cue, following in itertools.zip_longest(cues, cues[1:]):
        paragraph.append(cue)
        if not following or _ends(paragraph, following, seen, chapters):
            language = paragraph[0].details.get("language")
            text = clean(" ".join(part.text for part in paragraph))
            yield Entry(paragraph[0].start, SAID, (text,), language=language)
            paragraph = []


def _ends(paragraph: list[Cue], following: Cue, seen: list[float], chapters: list[float]) -> bool:
    first, last = paragraph[0], paragraph[-1]
    if (
        following.start - last.end > _PAUSE
        or following.details.get("language") != first.details.get("language")
        or _chapter_at(following.start, chapters) != _chapter_at(first.start, chapters)
    ):
        return True
    later = bisect.bisect(seen, first.start + _NEAR)
    waited = following.start + _NEAR - seen[later] if later < len(seen) else -1.0
    length = sum(len(cue.text) for cue in paragraph)
    if _FULL_STOP.search(last.text.rstrip()):
        return waited >= 0 or length > _PARAGRAPH
    return waited > _OVERDUE or length > 2 * _PARAGRAPH
