"""Program code on the screen, as a block for each step in which it is written.

The log of readings says where code is and when it changes. It lacks lone brackets, which the
detector does not find, so each step's rows are then read from its picture.
"""

import bisect
import difflib
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from tracks.text.lines import CODE, LASTING_SECONDS, Box, Line, Reading
from tracks.words import letters

_STEP_SECONDS = 30.0  # Edits this close together are one step: about a paragraph of speech.
_RETURN_SECONDS = 60.0  # A line that is back within this time was only scrolled away or covered.
_MIN_CODE_LINES = 2  # With code's punctuation. One alone may be prose that names a function.
_MAX_GAP_ROWS = 4  # Between two such lines of one listing. Further apart, they are in two panes.
_MAX_FLEETING_LINES = 2  # Being typed or under the pointer. More of them are an open menu.
_CONTEXT_LINES = 2  # Given above and below what is new, to show where it goes.
_CLOSING_ROWS = 3  # Below the last line, in which closing brackets are looked for.
_INK_CONTRAST = 70  # Of 255. Indent guides and the current line's highlight are fainter.
_MIN_ROW_CONFIDENCE = 0.9  # Icons and half-hidden rows get less.
Read = Callable[[Image.Image], tuple[str, float]]
"""Returns the text in a picture of one line, and its confidence."""


@dataclass(frozen=True)
class Listing:
    """The lines of code that one pane shows at `time`, from the top down.

    Attributes:
        start: When the newest of them appeared, or for a step, its first new line.
        end: When the screen is next read.
        box: The part of the pane that holds them.
    """

    time: float
    start: float
    end: float
    lines: tuple[Line, ...]
    box: Box

    @functools.cached_property
    def texts(self) -> set[str]:
        return {letters(line.text) for line in self.lines}


def listings(readings: Sequence[Reading]) -> list[Listing]:
    """Returns the code in each reading at which nothing unread covers the screen."""
    lasting = _lasting(readings)
    shown: dict[int, Line] = {}
    found, numbers = [], itertools.count()
    for reading, following in itertools.pairwise(readings):
        for number, _ in reading.gone:
            del shown[number]
        shown |= {next(numbers): line for line in reading.new}
        if reading.is_covered:
            continue
        for box in _panes(shown[n] for n in shown.keys() & lasting):
            inside = {n for n, line in shown.items() if line.box.shares_place_with(box)}
            lines = sorted((shown[n] for n in inside & lasting), key=lambda line: line.box.middle)
            if len(inside - lasting) <= _MAX_FLEETING_LINES:
                start = max(line.start for line in lines)
                whole = functools.reduce(Box.joined, (shown[n].box for n in inside), box)
                found.append(Listing(reading.time, start, following.time, (*lines,), whole))
    return found


def steps(listings: Sequence[Listing]) -> list[Listing]:
    """Returns the listings that best show each run of edits, cut down to what is new in them."""
    seen: set[str] = set()
    found: list[Listing] = []
    for n, first in enumerate(listings):
        if (found and first.time < found[-1].time) or not _new_lines(first, seen):
            continue
        last = bisect.bisect(listings, first.time + _STEP_SECONDS, key=lambda other: other.time)
        same_view = (
            o for o in listings[n:last] if len(o.texts & first.texts) >= len(first.texts) / 2
        )
        best = max(same_view, key=lambda other: (len(_new_lines(other, seen)), other.time))
        new = _new_lines(best, seen)
        start = min(first.start, *(best.lines[k].start for k in new))
        lines = best.lines[max(0, new[0] - _CONTEXT_LINES) : new[-1] + 1 + _CONTEXT_LINES]
        found.append(replace(best, start=start, lines=lines))
        seen |= best.texts
    return found


def transcribed(listing: Listing, picture: Image.Image, read: Read) -> str:
    """Returns the listing's rows as `picture` shows them, with their brackets and indentation."""
    longest = max(listing.lines, key=lambda line: len(line.text))
    letter = longest.box.width / (len(longest.text) + 0.5)  # A box has a margin at its ends.
    rows = _rows(listing.lines)
    height = _row_height([middle for middle, _ in rows], longest.box.height)
    left, right = listing.box.left - letter, listing.box.right + 3 * letter
    written = []
    for middle, lines in _with_gaps_filled(rows, height):
        box = Box(left, middle - height / 2, right, middle + height / 2)
        text, start = _read_row(picture, box, lines, letter, read)
        if middle > rows[-1][0] and not text.startswith(tuple(")]}")):
            break
        written.append((text, start))
    margin = min(start for text, start in written if text)
    indented = (
        " " * round((start - margin) / letter) + text if text else "" for text, start in written
    )
    return re.sub(r"\n{3,}", "\n\n", "\n".join(indented)).strip("\n")


def _lasting(readings: Sequence[Reading]) -> set[int]:
    """Returns the numbers of the lines whose text stays, here or wherever it is scrolled to."""
    lines = [line for reading in readings for line in reading.new]
    ends = {number: time for reading in readings for number, time in reading.gone}
    runs: dict[str, list[list[int]]] = defaultdict(list)
    for number, line in enumerate(lines):
        same = runs[letters(line.text)]
        if not same or line.start - ends[same[-1][-1]] > _RETURN_SECONDS:
            same.append([])
        same[-1].append(number)
    return {
        number
        for run in itertools.chain(*runs.values())
        if sum(ends[n] - lines[n].start for n in run) >= LASTING_SECONDS
        for number in run
    }


def _panes(lines: Iterable[Line]) -> list[Box]:
    """Returns a box around each cluster of lines that look like code or are indented under it."""
    clusters: list[tuple[Box, int]] = []
    for line in sorted((line for line in lines if line.is_still), key=lambda line: line.box.top):
        box, is_code = line.box, bool(CODE.search(line.text))
        for n, (pane, count) in enumerate(clusters):
            rows_below = (box.top - pane.bottom) / box.height
            is_under = box.left < pane.right + box.height and box.right > pane.left
            is_indented = rows_below < 0.5 and pane.left + box.height / 4 < box.left < pane.right
            if is_indented or (is_code and is_under and rows_below < _MAX_GAP_ROWS):
                clusters[n] = pane.joined(box), count + is_code
                break
        else:
            clusters += [(box, 1)] * is_code
    return [pane for pane, count in clusters if count >= _MIN_CODE_LINES]


def _new_lines(listing: Listing, seen: set[str]) -> list[int]:
    """Returns the places of the lines that are more than a piece of one that was given before.

    The first and the last may be half scrolled away and misread, so a near match counts for them.
    """
    new = []
    for n, line in enumerate(listing.lines):
        text, is_at_edge = letters(line.text), n in (0, len(listing.lines) - 1)
        is_old = text in seen or any(text in other for other in seen)
        if not (is_old or (is_at_edge and difflib.get_close_matches(text, seen, 1, 0.9))):
            new.append(n)
    return new


def _rows(lines: Sequence[Line]) -> list[tuple[float, list[Line]]]:
    """Groups lines that stand side by side, and gives each group's middle."""
    rows: list[tuple[float, list[Line]]] = []
    for line in lines:
        if not rows or line.box.middle - rows[-1][0] > line.box.height / 2:
            rows.append((line.box.middle, []))
        rows[-1][1].append(line)
    return [(middle, sorted(row, key=lambda line: line.box.left)) for middle, row in rows]


def _row_height(middles: list[float], line_height: float) -> float:
    gaps = [gap for gap in np.diff(middles) if gap < 1.4 * line_height]
    return float(np.median(gaps)) if gaps else line_height


def _with_gaps_filled(
    rows: list[tuple[float, list[Line]]], height: float
) -> Iterator[tuple[float, list[Line]]]:
    """Adds the rows between and just below those in which a line was read."""
    ends = [*(middle for middle, _ in rows[1:]), rows[-1][0] + (_CLOSING_ROWS + 1) * height]
    for (middle, lines), end in zip(rows, ends, strict=True):
        yield middle, lines
        count = max(1, round((end - middle) / height))
        yield from ((middle + (end - middle) * n / count, []) for n in range(1, count))


def _read_row(
    picture: Image.Image, box: Box, known: list[Line], letter: float, read: Read
) -> tuple[str, float]:
    """Returns a row's text and where it starts. It falls back on the `known` lines."""
    text = " ".join(line.text for line in known)
    known_start = known[0].box.left + letter / 2 if known else 0.0
    edges = (np.clip(box, 0, 1) * (picture.size * 2)).round().astype(int)
    row = picture.convert("RGB").crop(tuple(edges))
    pixels = np.asarray(row, np.int16)[row.height // 5 : -row.height // 5]
    if not pixels.size:
        return text, known_start
    is_ink = np.abs(pixels - np.median(pixels, (0, 1))).max(-1) > _INK_CONTRAST
    inked = np.flatnonzero(is_ink.any(0))
    margin = round(letter * picture.width)
    gaps = np.flatnonzero(np.diff(inked) > 2 * margin)
    if gaps.size and inked[gaps[0]] < 4 * margin:  # Ink by itself in the gutter is an icon.
        inked = inked[gaps[0] + 1 :]
    # An icon in the gutter spoils the first try, so the second starts where the known text does.
    for left in 0, *(line.box.left * picture.width - edges[0] for line in known[:1]):
        if not (columns := inked[inked >= left]).size:
            break
        span = max(left, columns[0] - margin), 0, min(row.width, columns[-1] + margin), row.height
        found, confidence = read(row.crop(span))
        is_expected = (
            not known or letters(found) == letters(text)
        ) and found.isascii() >= text.isascii()
        is_bracket = not known and bool(found) and not found.strip("()[]{};, ")
        if is_bracket or (is_expected and confidence >= _MIN_ROW_CONFIDENCE):
            starts = (edges[0] + columns) / picture.width
            if found[:1] == text[:1]:  # Then any ink further left is an icon.
                starts = np.append(starts[starts >= known[0].box.left - letter / 2], known_start)
            return found, float(starts[0])
    return text, known_start
