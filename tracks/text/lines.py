"""A line of text on the screen, and the log of readings in which lines come and go."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from tracks.cues import Cue
from tracks.words import letters

CROWDED_LINES = 15  # A screen with this many is a program's window or a document, not a slide.
_EDITOR_LINES = 4  # With as many lines of code, it is an editor, of which a menu may hide most.
LASTING_SECONDS = 10.0  # In such a window, text that goes sooner is a menu, a hint or half typed.
CODE = re.compile(r"[{}=]|\w\(|(?<!:)//|</|\W;|^[@$#]\w")
"""Finds the punctuation that program code has and prose has not."""
SCREEN_CAPTION = "a screen full of text"  # For a scene that no describer is asked about.
_COPIED_SHARE = 0.75  # Of a caption's words. With fewer on the screen, it says something more.
INK_CONTRAST = 70  # Of 255. Indent guides and the current line's highlight are fainter.
_MIN_CODE_LINES = 2  # With code's punctuation. One alone may be prose that names a function.
_MAX_GAP_ROWS = 4  # Between two such lines of one listing. Further apart, they are in two panes.
_SAME_PLACE = 0.6  # The overlap beyond which two boxes are readings of one place.


class Box(NamedTuple):
    """A rectangle, in shares of the picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def joined(self, other: "Box") -> "Box":
        left, top, right, bottom = zip(self, other, strict=True)
        return Box(min(left), min(top), max(right), max(bottom))

    def shares_place_with(self, other: "Box") -> bool:
        return self.overlap(other) > _SAME_PLACE

    def overlap(self, other: "Box") -> float:
        """The share of the smaller one that lies in both."""
        across = min(self.right, other.right) - max(self.left, other.left)
        down = min(self.bottom, other.bottom) - max(self.top, other.top)
        smaller = min(self.width * self.height, other.width * other.height)
        return across * down / smaller if across > 0 and down > 0 else 0.0


@dataclass(frozen=True)
class Line:
    """Text as it was read once.

    Attributes:
        start: When it appeared, in the player's seconds.
        is_still: False for text that was moving, such as credits or a sign in the street.
    """

    text: str
    confidence: float
    box: Box
    start: float = 0.0
    is_still: bool = True


@dataclass(frozen=True)
class Reading:
    """How the screen's text has changed by `time`.

    Attributes:
        new: A video's lines are numbered from 0, in the order that its readings give them.
        gone: The number of each line that is no longer as it was read, and since when.
        is_covered: Only part of the screen was read, or a menu is open over its code.
    """

    time: float
    new: tuple[Line, ...] = ()
    gone: tuple[tuple[int, float], ...] = ()
    is_covered: bool = False


class Pane(NamedTuple):
    """Where code is, and how high its lines are."""

    box: Box
    row_height: float


def panes(lines: Iterable[Line]) -> list[Pane]:
    """Returns each cluster of lines that look like code or are indented under it."""
    clusters: list[tuple[Box, list[float]]] = []  # With the heights of the lines of code.
    for line in sorted(lines, key=lambda line: line.box.top):
        box, is_code = line.box, bool(CODE.search(line.text))
        for n, (pane, heights) in enumerate(clusters):
            rows_below = (box.top - pane.bottom) / box.height
            is_under = box.left < pane.right + box.height and box.right > pane.left
            is_indented = rows_below < 0.5 and pane.left + box.height / 4 < box.left < pane.right
            if is_indented or (is_code and is_under and rows_below < _MAX_GAP_ROWS):
                clusters[n] = pane.joined(box), heights + [box.height] * is_code
                break
        else:
            clusters += [(box, [box.height])] * is_code
    return [Pane(box, median(rows)) for box, rows in clusters if len(rows) >= _MIN_CODE_LINES]


def is_window(staying: int, code: int) -> bool:
    """Whether the screen is a program's, by how many lines stay as others change and are code."""
    return staying >= CROWDED_LINES or min(staying, code) >= _EDITOR_LINES


def is_lettering(scene: Cue, written: Iterable[Cue]) -> bool:
    """Whether a model's caption only repeats the text on the screen.

    Of a slide titled "The night sky", a model may say just that, as if the sky were shown.
    """
    if scene.edited:
        return False
    beside = (line.text for line in written if line.start < scene.end and scene.start < line.end)
    on_screen, said = {*_words(" ".join(beside))}, _words(scene.text)
    return bool(said) and sum(word in on_screen for word in said) >= _COPIED_SHARE * len(said)


def _words(text: str) -> list[str]:
    return [word for word in map(letters, text.split()) if word]
