"""RapidOCR's two networks: one detects where lines are, and the other recognises one line."""

import difflib
import re
import unicodedata
from collections import deque
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from pipeline.errors import require
from pipeline.parallel import usable_cores
from tracks.scenes.screens import view_of
from tracks.text.lines import CODE, INK_CONTRAST, Box
from tracks.words import letters

_DETECTED_SIDE = 800  # Pixels. At this size, lines a fiftieth of the picture's height are found.
_SIDE_FOR_FINE_PRINT = 1120  # At this, so are those of an editor on a full HD screen, unzoomed.
_FINE_PRINT = 1 / 70  # Of the longer side: the median height below which lines are that small,
_LINES_TO_TELL = 5  # among this many or more.
_STRIDE = 32  # The detector takes multiples of this.
_LEVEL = 0.25  # A line whose ends differ by less than this share of its height is not tilted.
_CLOCK = re.compile(r"[\d\W]*\d:\d\d[\d\W]*([ap]m)?", re.IGNORECASE)
_BULLET = re.compile(r"^(?:[•·●○◦▪■□▶►‣➢✓]\s*|[-*>\u2013\u2014]\s+)+")
_LINE_HEIGHT = 48  # Pixels, at which the recogniser sees a line.
_DOTTED = "ij!?:;=%"  # Characters that have one shape above another, without any accent.
_SMALL_TYPE = 0.045  # Of the picture's height. A window's lines are lower.
_LEAST_ELONGATION = 1.1  # What is shorter is an icon,
_LEAST_SMALL_ELONGATION = 1.45  # or in small type a line's number.
_REMEMBERED_LINES = 400  # Some ten screens of an editor.
_VAIN_REREADINGS = 8  # After so many in a row, the specks over small type are taken for blurs.
_MAX_STRAY_PIXELS = 3  # By which two pictures of one line differ. A full stop has more.
Quad = np.ndarray
"""[4, 2]: the corners of a line, clockwise from its top left, in shares of the picture."""


class _Known(NamedTuple):
    """A line that has been read. `ink` is its `_ink`."""

    ink: np.ndarray
    text: str
    confidence: float


class Recogniser:
    """Finds and reads lines. Raises MissingError without the `text` extra."""

    def __init__(self) -> None:
        self._known: deque[_Known] = deque(maxlen=_REMEMBERED_LINES)
        self._side: int
        self.forget()
        # The networks are small, so further threads would mostly wait for each other.
        threads = min(4, usable_cores() // 2) or 1
        self._ocr = require("rapidocr", "text").RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.use_cls": False,  # It turns over lines that were scanned upside down.
                "Global.use_preprocess_img": False,
                "Global.use_vertical_padding": False,
                "Det.limit_type": "max",
                "Det.limit_side_len": 2 * _DETECTED_SIDE,
                "Rec.rec_img_shape": [3, _LINE_HEIGHT, _LINE_HEIGHT],  # No padding to a long line.
                "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            }
        )

    def detect(self, picture: Image.Image, top: float, bottom: float) -> list[Quad]:
        """The lines between two heights, which are shares of the picture's. Some may be cut off."""
        side = self._side
        quads = self._detect(picture, top, bottom)
        if len(quads) >= _LINES_TO_TELL:
            height = np.median([box_of(quad).height for quad in quads]) * picture.height
            is_fine = height < _FINE_PRINT * max(picture.size)
            self._side = _SIDE_FOR_FINE_PRINT if is_fine else _DETECTED_SIDE
        elif side == _DETECTED_SIDE and bottom - top > 0.5 and view_of(picture) == "text":
            self._side = _SIDE_FOR_FINE_PRINT  # It is full of words, and hardly any were found.
        return self._detect(picture, top, bottom) if self._side > side else quads

    def _detect(self, picture: Image.Image, top: float, bottom: float) -> list[Quad]:
        scale = min(self._side / max(picture.size), 1.5)
        band = (0, top * picture.height, picture.width, bottom * picture.height)
        sides = picture.width * scale, (band[3] - band[1]) * scale
        width, height = (max(1, round(side / _STRIDE)) * _STRIDE for side in sides)
        small = picture.resize((width, height), Image.Resampling.BILINEAR, band)
        found = self._ocr(small, use_det=True, use_rec=False)
        quads = [
            quad / (width, height) * (1, bottom - top) + (0, top)
            for quad in (found.boxes if len(found) else ())
        ]
        rows = _joined_in_rows(quads, picture.width / picture.height)
        return [
            quad
            for quad in rows
            if elongation(quad, picture)
            > (_LEAST_SMALL_ELONGATION if box_of(quad).height < _SMALL_TYPE else _LEAST_ELONGATION)
        ]

    def recognise(self, picture: Image.Image, quad: Quad) -> tuple[str, float] | None:
        """The line's text, without a bullet, and its confidence. None if it is not legible text."""
        corners = quad * picture.size
        size = tuple(max(1, round(side)) for side in _sides(corners))
        outline = corners[[0, 3, 2, 1]].ravel().tolist()
        line = picture.transform(size, Image.Transform.QUAD, outline, Image.Resampling.BILINEAR)  # type: ignore[arg-type]
        text, confidence = self.read(line)
        text = _BULLET.sub("", text)
        return (text, confidence) if is_text(text, confidence, box_of(quad)) else None

    def forget(self) -> None:
        """Starts a video afresh, so that what is read of it does not depend on the one before."""
        self._known.clear()
        self._vain_rereadings, self._side = 0, _DETECTED_SIDE

    def read(self, line: Image.Image) -> tuple[str, float]:
        """Returns the text in a picture of one line, and its confidence.

        A line that was only scrolled or uncovered is known by its pixels, and not read again.
        """
        ink = _ink(line)
        known = next((known for known in self._known if _is_same_ink(known.ink, ink)), None)
        if not known:
            self._known.appendleft(known := _Known(ink, *self._read_anew(line)))
        return known.text, known.confidence

    def _read_anew(self, line: Image.Image) -> tuple[str, float]:
        """A line with more accents than were read is read again without them.

        The network skips a letter that its alphabet lacks, such as most of Vietnamese's vowels.
        """
        text, confidence = self._read_once(line)
        if CODE.search(text) or not any("a" <= letter <= "z" for letter in letters(text)):
            return text, confidence
        is_small_and_bare = line.height < _LINE_HEIGHT and _unaccented(text) == text
        if is_small_and_bare and self._vain_rereadings >= _VAIN_REREADINGS:
            return text, confidence
        bare, accents = _without_accents(line)
        decomposed = unicodedata.normalize("NFD", text)
        if accents <= sum(c in _DOTTED or unicodedata.combining(c) > 0 for c in decomposed):
            return text, confidence
        second, second_confidence = self._read_once(bare)
        if len(letters(second)) <= len(letters(text)):
            self._vain_rereadings += 1
            return text, confidence
        self._vain_rereadings = 0
        return _merged(
            _unaccented(text), _unaccented(second.replace("\u0131", "i"))
        ), second_confidence

    def _read_once(self, line: Image.Image) -> tuple[str, float]:
        found = self._ocr(line, use_det=False, use_rec=True)
        if not found.txts:
            return "", 0.0
        return " ".join(found.txts[0].split()), round(float(found.scores[0]), 3)


def _ink(line: Image.Image) -> np.ndarray:
    """Returns each pixel's contrast with the ground, within the box of the letters."""
    grey = np.asarray(line.convert("L"), np.int16)
    contrast = np.abs(grey - np.median(grey[::2, ::4])).astype(np.uint8)
    is_ink = contrast > INK_CONTRAST
    # Strokes of the lines above and below reach into the margins, beyond a row without any ink.
    runs = ndimage.find_objects(ndimage.label(is_ink.any(1))[0])
    if not runs:
        return contrast[:0]
    inner = [run for (run,) in runs if run.start > 0 and run.stop < len(grey)] or [slice(0, None)]
    rows = slice(inner[0].start, inner[-1].stop)
    columns = np.flatnonzero(is_ink[rows].any(0))
    return contrast[rows, columns[0] : columns[-1] + 1]


def _is_same_ink(one: np.ndarray, other: np.ndarray) -> bool:
    """Scrolling may move a line by part of a pixel, and compression add a column at either end."""
    if not (one.size and other.size) or np.abs(np.subtract(one.shape, other.shape)).max() > 1:
        return False
    height, width = np.minimum(one.shape, other.shape)

    def strays(a: np.ndarray, b: np.ndarray) -> int:
        return int((a > ndimage.maximum_filter1d(b, 3, 0).astype(np.int16) + INK_CONTRAST).sum())

    ends = (np.s_[:height, :width], np.s_[:height, -width:])
    return any(
        strays(one[at], other[at]) + strays(other[at], one[at]) <= _MAX_STRAY_PIXELS for at in ends
    )


def _without_accents(line: Image.Image) -> tuple[Image.Image, int]:
    """Returns the line without the small shapes above or below its letters, and their number."""
    size = max(1, round(2 * _LINE_HEIGHT * line.width / line.height)), 2 * _LINE_HEIGHT
    pixels = np.array(line.convert("RGB").resize(size, Image.Resampling.BICUBIC))
    grey = pixels.mean(-1)
    contrast = np.abs(grey - np.median(grey))
    is_ink = contrast > 0.6 * np.percentile(contrast, 99)
    shapes, _ = ndimage.label(is_ink, np.ones((3, 3)))
    edges = [(y.start, y.stop, x.start, x.stop) for y, x in ndimage.find_objects(shapes)]
    top, bottom, left, right = np.reshape(edges, (-1, 4)).T[:, :, None]  # Each is [shapes, 1].
    height = bottom - top
    is_stacked = (left < right.T) & (right > left.T) & ((bottom <= top.T) | (top >= bottom.T))
    is_whole = (top > 0) & (bottom < size[1])  # The rest belong to the next line.
    is_accent = (is_stacked & is_whole & (height < 0.6 * height.T)).any(1)
    erased = np.append(False, is_accent)[shapes]
    erased = ndimage.binary_dilation(erased, iterations=4) & (erased | ~is_ink)
    pixels[erased] = np.median(pixels[::4, ::4], (0, 1))
    return Image.fromarray(pixels), int(is_accent.sum())


def _unaccented(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", text)
    return "".join(letter for letter in decomposed if not unicodedata.combining(letter))


def _merged(first: str, second: str) -> str:
    """Adds to `first` what only `second` has. Elsewhere the first is surer, as it saw the dots."""
    edits = difflib.SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    return "".join(max(first[a:b], second[c:d], key=len) for _, a, b, c, d in edits)


def is_text(text: str, confidence: float, box: Box) -> bool:
    """Whether to keep a reading. Icons give a few doubtful characters, and clocks say nothing."""
    count = len(letters(text))
    if count < 2 or _CLOCK.fullmatch(text):
        return False
    if count >= 4:
        return confidence >= (0.85 if count >= 8 else 0.95)
    return confidence >= 0.97 and (box.height >= _SMALL_TYPE or sum(map(str.isalpha, text)) >= 3)


def box_of(quad: Quad) -> Box:
    return Box(*(round(float(edge), 4) for edge in (*quad.min(0), *quad.max(0))))


def elongation(quad: Quad, picture: Image.Image) -> float:
    """How many times as long as it is high a line is. The time to recognise it follows that."""
    length, height = _sides(quad * picture.size)
    return length / max(height, 1)


def _sides(corners: np.ndarray) -> tuple[float, float]:
    length, height = np.linalg.norm(corners[[1, 3]] - corners[0], axis=1)
    return float(length), float(height)


def _joined_in_rows(quads: list[Quad], aspect: float) -> list[Quad]:
    """Joins the pieces into which the detector splits a line at its wide spaces."""
    rows: list[Box] = []
    tilted = []
    for quad in sorted(quads, key=lambda quad: quad[0, 0]):
        box = box_of(quad)
        if abs(quad[1, 1] - quad[0, 1]) > _LEVEL * box.height:
            tilted.append(quad)
            continue
        for n, row in enumerate(rows):
            is_near = (box.left - row.right) * aspect < 0.4 * box.height
            if is_near and row.joined(box).height < 1.35 * min(row.height, box.height):
                rows[n] = row.joined(box)
                break
        else:
            rows.append(box)
    return tilted + [np.array(row)[[[0, 1], [2, 1], [2, 3], [0, 3]]] for row in rows]
