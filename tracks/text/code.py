"""Finds the steps in which program code is written, in the log of readings."""

import bisect
import difflib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tracks.text.lines import CODE, LASTING_SECONDS, Box, Line, Reading, panes
from tracks.words import letters

_STEP_SECONDS = 30.0  # Edits this close together are one step: about a paragraph of speech.
_RETURN_SECONDS = 60.0  # A line that is back within this time was only scrolled away or covered.
_GLIMPSE_SECONDS = 4.0  # What is shown for less, and never again, was still being typed.
_CONTEXT_LINES = 2  # Given above and below what is new, to show where it goes.
_OTHER_TYPE = 0.85  # Of the code's width of a character. An editor's own words are narrower.
_STATUS_BAR = 0.92  # Of the height. Words further down are a window's, whatever their type.


class Row(NamedTuple):
    """Lines that stand side by side, from the left."""

    middle: float
    lines: list[Line]


@dataclass(frozen=True)
class Listing:
    """The lines of code that one pane shows at `time`, from the top down.

    Attributes:
        start: When the newest of them appeared, or for a step, its first new line.
        end: When the screen is next read.
        box: The part of the pane that holds them.
        is_covered: A menu is open over them.
        seconds: For how long each text is on show, here or wherever it is scrolled to.
    """

    time: float
    start: float
    end: float
    lines: tuple[Line, ...]
    box: Box
    is_covered: bool
    seconds: Mapping[str, float]

    @functools.cached_property
    def texts(self) -> set[str]:
        return {letters(line.text) for line in self.lines}


def listings(readings: Sequence[Reading]) -> list[Listing]:
    """Returns the code in each reading."""
    seconds = _seconds_shown(readings)
    shown: dict[int, Line] = {}
    found, numbers = [], itertools.count()
    changes = [reading for reading in readings[:-1] if reading.new or reading.gone]
    for reading, following in itertools.pairwise([*changes, *readings[-1:]]):
        for number, _ in reading.gone:
            del shown[number]
        shown |= {next(numbers): line for line in reading.new}
        # A line may have been read just before it moved for the last time.
        staying = (n for n in shown if shown[n].is_still or seconds[n] >= _GLIMPSE_SECONDS)
        for box, _ in panes(shown[n] for n in staying):
            inside = {n: line for n, line in shown.items() if line.box.shares_place_with(box)}
            lines = _without_other_type(sorted(inside.values(), key=lambda line: line.box.middle))
            by_text = {letters(line.text): seconds[n] for n, line in inside.items()}
            whole = functools.reduce(Box.joined, (line.box for line in lines), box)
            times = reading.time, max(line.start for line in lines), following.time
            found.append(Listing(*times, lines, whole, reading.is_covered, by_text))
    return found


def steps(listings: Sequence[Listing]) -> list[Listing]:
    """Returns the listings that best show each run of edits, cut down to what is new in them."""
    clear = _uncovered(listings)
    seen: set[str] = set()
    found: list[Listing] = []
    for n, first in enumerate(clear):
        if (found and first.time < found[-1].time) or not _new_lines(first, seen):
            continue
        view = _same_view(clear, n)
        # The latest has the finished lines, unless it has scrolled past some or has a menu in it.
        kept = set[str]().union(*(listing.texts - _undone(listing, view) for listing in view))
        best = max(
            (listing for listing in view if listing.time <= first.time + _STEP_SECONDS),
            key=lambda other: (
                len(other.texts & kept - seen) - len(other.texts - kept),
                other.time,
            ),
        )
        kept -= {text for text in best.texts if best.seconds[text] < _GLIMPSE_SECONDS}
        if not (new := _new_lines(best, seen) & kept):
            continue
        start = min(n.start for other in view for n in other.lines if letters(n.text) in new)
        # An edit of punctuation alone adds no text, and may come later.
        best = [other for other in view if other.texts - seen == best.texts - seen][-1]
        places = [k for k, line in enumerate(best.lines) if letters(line.text) in new]
        lines = best.lines[max(0, places[0] - _CONTEXT_LINES) : places[-1] + 1 + _CONTEXT_LINES]
        found.append(replace(best, start=max([start, *(n.start for n in found[-1:])]), lines=lines))
        rows = ("".join(line.text for line in row) for _, row in rows_of(best.lines))
        seen |= best.texts | {*map(letters, rows)}
    return found


def _uncovered(listings: Sequence[Listing]) -> list[Listing]:
    """Drops those with a menu over them. What never goes away is part of the pane, not a menu."""
    times = [listing.time for listing in listings if not listing.is_covered]
    return [
        listing
        for listing in listings
        if not listing.is_covered
        or bisect.bisect(times, listing.time - _RETURN_SECONDS)
        == bisect.bisect(times, listing.time + _RETURN_SECONDS)
    ]


def _same_view(listings: Sequence[Listing], n: int) -> list[Listing]:
    """Returns listing `n`, and those soon after it that show much the same code."""
    first = listings[n]
    last = bisect.bisect(listings, first.time + 2 * _STEP_SECONDS, key=lambda other: other.time)
    return [o for o in listings[n:last] if len(o.texts & first.texts) >= len(first.texts) / 2]


def _undone(listing: Listing, view: Sequence[Listing]) -> set[str]:
    """Returns the texts that were half typed or a menu's: soon gone, though not scrolled away."""
    following = next((other for other in view if other.time > listing.time), None)
    if not following:
        return set()
    places = {letters(line.text): line.box.middle for line in following.lines}
    texts = [(letters(line.text), line.box.middle) for line in listing.lines]
    shift = np.median([places[text] - middle for text, middle in texts if text in places] or [0])
    is_still = abs(shift) < listing.lines[0].box.height / 2
    return {
        text
        for text, middle in texts
        if text not in following.texts
        and listing.seconds[text] < LASTING_SECONDS
        and (is_still or following.box.top < middle + shift < following.box.bottom)
    }


def _seconds_shown(readings: Sequence[Reading]) -> dict[int, float]:
    """Returns for each line's number how long its text stays, wherever it is scrolled to."""
    lines = [line for reading in readings for line in reading.new]
    ends = {number: time for reading in readings for number, time in reading.gone}
    runs: dict[str, list[list[int]]] = defaultdict(list)
    for number, line in enumerate(lines):
        same = runs[letters(line.text)]
        if not same or line.start - ends[same[-1][-1]] > _RETURN_SECONDS:
            same.append([])
        same[-1].append(number)
    seconds: dict[int, float] = {}
    for run in itertools.chain(*runs.values()):
        seconds |= dict.fromkeys(run, sum(ends[n] - lines[n].start for n in run))
    return seconds


def _new_lines(listing: Listing, seen: set[str]) -> set[str]:
    """Returns the texts of the lines that are more than a piece of one that was given before.

    The first and the last may be half scrolled away and misread, so a near match counts for them.
    """
    new, top, bottom = set(), listing.lines[0].box.bottom, listing.lines[-1].box.top
    for line in listing.lines:
        text, is_at_edge = letters(line.text), not top < line.box.middle < bottom
        is_old = text in seen or any(text in other for other in seen)
        if not (is_old or (is_at_edge and difflib.get_close_matches(text, seen, 1, 0.85))):
            new.add(text)
    return new


def rows_of(lines: Sequence[Line]) -> list[Row]:
    """Groups lines, which are ordered from the top down."""
    rows: list[Row] = []
    for line in lines:
        if not rows or line.box.middle - rows[-1].middle > line.box.height / 2:
            rows.append(Row(line.box.middle, []))
        bisect.insort(rows[-1].lines, line, key=lambda line: line.box.left)
    return rows


def letter_width(lines: Iterable[Line]) -> float:
    """Returns that of the type of the lines, in which long lines of code count most."""
    ordered = sorted(lines, key=lambda line: (bool(CODE.search(line.text)), len(line.text)))
    # A box has a margin at its ends.
    return float(np.median([line.box.width / (len(line.text) + 0.5) for line in ordered[-5:]]))


def _without_other_type(lines: Sequence[Line]) -> tuple[Line, ...]:
    """Drops the rows of words in narrower type than the code's: an editor's hints and bars."""
    narrow = _OTHER_TYPE * letter_width(lines)
    return tuple(
        line
        for middle, row in rows_of(lines)
        if any(CODE.search(line.text) for line in row)
        or (middle < _STATUS_BAR and all(n.box.width >= narrow * len(n.text) for n in row))
        for line in row
    )
