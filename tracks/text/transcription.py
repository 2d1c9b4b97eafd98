"""Writes out a listing of code from its picture, with every bracket and space.

The recogniser drops brackets and spaces, and the detector misses a row with only a bracket. But
code is monospaced, so the picture tells which cells of each row hold a character. A reading that
fills just those is complete, and they give its spaces and its indentation.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from tracks.text.code import Listing, Row, letter_width, rows_of
from tracks.text.lines import CODE, INK_CONTRAST, Box, Line
from tracks.words import letters

_CLOSING_ROWS = 3  # Below the last line, in which closing brackets are looked for.
_PITCHES = 201  # Tried for the type: fine enough to keep in step along a row of 100 characters.
_CELL_CORE = 0.5  # Of a character's width. The cursor and its neighbours' ink lie outside it.
_BOX_MARGIN = 0.3  # Of a character's width: what the detector leaves before a line.
_MAX_GAP_CELLS = 4  # Between a line and the brackets that go on after it.
_MAX_BRACKETS = 3  # Alone in a row, as in "});". An icon is no wider.
_MIN_ROW_CONFIDENCE = 0.9  # Icons and half-hidden rows get less.
_BRACKETS = tuple("()[]{};,")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
Read = Callable[[Image.Image], tuple[str, float]]
"""Returns the text in a picture of one line, and its confidence."""


def transcribed(listing: Listing, picture: Image.Image, read: Read) -> str:
    """Returns the listing's rows as `picture` shows them."""
    rows, letter = rows_of(listing.lines), letter_width(listing.lines)
    height = _row_height(rows)
    left, right = listing.box.left - letter, listing.box.right + 3 * letter
    area = Box(left, rows[0].middle - height / 2, right, rows[-1].middle + height / 2)
    grid, written = _Grid(picture, area, letter, read), []
    opened: list[tuple[str, int]] = []  # The bracket that each open block needs, and its column.
    for middle, lines in _with_gaps_filled(rows, height):
        text, column = grid.row(Box(left, middle - height / 2, right, middle + height / 2), lines)
        if opened and text and column <= opened[-1][1] + 1:
            text, column = _closing(text, column, *opened.pop())
        opened += [(_CLOSERS[text[-1]], column)] if text[-1:] in _CLOSERS else []
        if middle > rows[-1].middle and not text.startswith(tuple(")]}")):
            break
        written.append((text, column))
    margin = min(column for text, column in written if text)
    indented = (" " * (column - margin) + text if text else "" for text, column in written)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(indented)).strip("\n")


def _closing(text: str, column: int, bracket: str, block_column: int) -> tuple[str, int]:
    """Mends the row that ends a block. An editor frames its bracket, which is then misread."""
    if found := re.match(r"[^\s)\]}]?(?=[,;](\s|$))", text):
        return bracket + text[found.end() :], block_column
    return text, column


def _row_height(rows: list[Row]) -> float:
    line_height = float(np.median([line.box.height for row in rows for line in row.lines]))
    gaps = [gap for gap in np.diff([row.middle for row in rows]) if gap < 1.4 * line_height]
    return float(np.median(gaps)) if gaps else line_height


def _with_gaps_filled(rows: list[Row], height: float) -> Iterator[Row]:
    """Adds the rows between and just below those in which a line was read."""
    ends = [*(row.middle for row in rows[1:]), rows[-1].middle + (_CLOSING_ROWS + 1) * height]
    for row, end in zip(rows, ends, strict=True):
        yield row
        count = max(1, round((end - row.middle) / height))
        yield from (Row(row.middle + (end - row.middle) * n / count, []) for n in range(1, count))


class _Grid:
    """The cells of the type in an `area` of the picture, which are about `letter` wide."""

    def __init__(self, picture: Image.Image, area: Box, letter: float, read: Read) -> None:
        self._picture, self._read = picture, read
        # The ink in a column of pixels rises and falls with the cells: its strongest frequency.
        across, is_ink = self._ink(area)
        ink, pitches = is_ink.sum(0), letter * np.linspace(0.9, 1.1, _PITCHES)
        waves = np.exp(2j * np.pi * across / pitches[:, None]) @ (ink - ink.mean())
        best = np.abs(waves).argmax()
        self._pitch = pitches[best]
        self._origin = self._pitch * (np.angle(waves[best]) / (2 * np.pi) + 0.5)

    def row(self, box: Box, known: list[Line]) -> tuple[str, int]:
        """Returns a row's text and its first column. It falls back on the `known` lines."""
        text = " ".join(line.text for line in known)
        start = (
            round((known[0].box.left - self._origin) / self._pitch + _BOX_MARGIN) if known else 0
        )
        columns = self._inked(box, known)
        if not columns.size:
            return text, start
        first, last = int(columns[0]), int(columns[-1])
        if spaced := _spaced(text, columns):
            return spaced, first
        found, confidence = self._read(self._cells(box, first - 0.5, last + 1.5))
        if letters(text) in letters(found):
            for reading in self._with_brackets(found, box, columns):
                if spaced := _spaced(reading, columns):
                    return spaced, first
            is_code = bool(known or CODE.search(found)) or found.startswith(_BRACKETS)
            is_fuller = len(found) >= len(text) and found.isascii() >= text.isascii()
            if is_code and is_fuller and confidence >= _MIN_ROW_CONFIDENCE:
                return found, max(first, start) if found[:1] == text[:1] else first
        return text, max(first, start)

    def _with_brackets(self, text: str, box: Box, columns: np.ndarray) -> Iterator[str]:
        """Yields the text with any brackets that were missed at its ends, and then as it is."""
        are_brackets = len(text) == len(columns) and {*text} <= {*_BRACKETS}
        if len(columns) <= _MAX_BRACKETS and not are_brackets:
            yield "".join(self._bracket(box, column) for column in columns)
        elif 0 < len(columns) - len(text.replace(" ", "")) <= 2:
            first, last = (self._bracket(box, column) for column in columns[[0, -1]])
            yield first * (text[:1] != first) + text + last * (text[-1:] != last)
        yield text

    def _bracket(self, box: Box, column: int) -> str:
        """The bracket in a cell, or "". The recogniser tells one only in a row of them."""
        cell = np.asarray(self._cells(box, column, column + 1))
        found = self._read(Image.fromarray(np.tile(cell, (1, 5, 1))))[0].replace(" ", "")
        commonest = max(found, key=found.count, default="")
        return commonest if commonest in _BRACKETS else ""

    def _inked(self, box: Box, known: list[Line]) -> np.ndarray:
        """Returns the columns that hold a character of the row's code."""
        across, is_ink = self._ink(box)
        is_letter = is_ink[len(is_ink) // 8 :].any(0) & ~is_ink.all(0)  # A guide spans the row.
        places = (across[is_letter] - self._origin) / self._pitch
        columns = np.unique(places[np.abs(places % 1 - 0.5) < _CELL_CORE / 2] // 1).astype(int)
        middles = self._origin + (columns + 0.5) * self._pitch
        # The detector may miss brackets at a line's ends. Further out are a gutter and a minimap.
        left = known[0].box.left - 2 * self._pitch if known else box.left
        if not known or (middles < left).sum() > _MAX_BRACKETS:  # The row's start was not read.
            left = box.left + self._pitch
        right = known[-1].box.right if known else (box.left + box.right) / 2
        is_apart = (np.diff(columns, prepend=-np.inf) > _MAX_GAP_CELLS) & (middles > right)
        return np.asarray(columns[(middles > left) & ~np.logical_or.accumulate(is_apart)])

    def _cells(self, box: Box, first: float, stop: float) -> Image.Image:
        left, right = self._origin + self._pitch * np.array([first, stop])
        return self._picture.crop(self._pixels(box._replace(left=left, right=right)))

    def _ink(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Returns where each column of pixels is, and which pixels stand out from the ground."""
        left, _, right, _ = edges = self._pixels(box)
        pixels = np.asarray(self._picture.crop(edges), np.int16)
        ground = np.median(pixels[::2, ::4], (0, 1)).astype(np.int16)
        across = (np.arange(left, right) + 0.5) / self._picture.width
        return across, np.abs(pixels - ground).max(-1) > INK_CONTRAST

    def _pixels(self, box: Box) -> tuple[int, int, int, int]:
        edges = np.clip(box, 0, 1) * (self._picture.size * 2)
        left, top, right, bottom = edges.round().astype(int).tolist()
        return left, top, max(right, left + 1), max(bottom, top + 1)


def _spaced(text: str, columns: np.ndarray) -> str:
    """Returns the text with a character in each of the columns, or "" if it does not fit them."""
    characters = text.replace(" ", "")
    if len(characters) != len(columns):
        return ""
    gaps = np.diff(columns, prepend=columns[0] - 1) - 1
    spaced = "".join(" " * gap + one for gap, one in zip(gaps, characters, strict=True))
    joins = re.findall(r"\w \w", text)  # With one too many and one too few, words would shift.
    return spaced if all(join in " ".join(spaced.split()) for join in joins) else ""
