"""Reads a video's screen, and runs the networks only on what has changed.

Writing is sharp edges that stand still, whatever moves behind it. So pictures are compared by
their horizontal gradients, in a grid of cells. Other pictures change too, and reading them finds
nothing. Such wasted work is rationed with a token bucket, which fills as the video plays.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from preprocessing.video import Video
from tracks.text.lines import CODE, Box, Line, Pane, Reading, is_window, panes
from tracks.text.ocr import Quad, Recogniser, box_of, elongation
from tracks.words import letters

_STEP_SECONDS = 0.5  # Between samples. What stands for two samples is settled.
_CHECKPOINT_SECONDS = 30.0  # A reading is logged this often in any case, for a run to resume at.
_MOVING_STEP_SECONDS = 3.0  # The least between readings of what never settles, such as credits.
_QUIET_SECONDS = 3.0  # In a program's window, typing and most menus are over sooner.
_CLEAR_SECONDS = 1.0  # Code that no menu covers is read sooner, before it is scrolled away.
_SUBTITLE_SHARE = 0.15  # Of the height, at the bottom. Subtitles cannot wait to be quiet.
_OVERDUE_SECONDS = 15.0  # A window that is never quiet is read this often.
_BUSY_CELLS = 12  # A pointer or a cursor changes fewer from one sample to the next.
_VAIN_READINGS = 2  # After which what keeps moving beside a slide is taken for a speaker,
_SPEAKER_CELLS = 3  # with what moves this near to it,
_MAX_SPEAKER_SHARE = 0.2  # if no more of the picture moves.

_SIDE = 640  # Pixels, to which a picture's longer side is scaled for comparing.
_CELL = 8  # Pixels of that: about a small letter.
_EDGE = 32  # Of 255. Compression and sensor noise move a gradient by less.
_MIN_PIXELS = 3  # That must differ in a cell. Fewer are noise.
_FLAT = 2  # Of 255. Compression moves a plain ground by no more.
_MENU_ROWS = 1.6  # Lines' heights. The current line's highlight is lower,
_MENU_WIDTH = 3  # and a scroll bar narrower.
_WORD = np.ones((1, 3), bool)  # The fewest cells side by side that a new word covers.
_PADDING_ROWS = 2  # Of cells above and below a change, so that its line is seen whole.
_CUT_OFF_DISTANCE = 0.004  # Of the height. A line this near to its band's edge goes on beyond it.
_WIDENING = 0.12  # Of the height: how far that edge then moves, enough for a title.

# Tokens are about CPU seconds. No clock is read, so that every machine reads alike.
_PICTURE_TOKENS = 0.3  # To detect lines in a whole picture.
_LINE_TOKENS = 0.005  # To recognise a line, for each unit of its elongation.
_TOKENS_A_SECOND = 0.05  # So a film costs a twentieth of a core.
_MAX_TOKENS = 2.0  # Enough for a few full screens in a row.
_LINES_FOR_A_NEW_ONE = 3  # Work is free if one line in so many is new.

Cells = np.ndarray
"""[rows, columns], true or false."""
Band = tuple[float, float]
"""A top and a bottom, in shares of the picture's height."""


def read_screen(
    video: Video, recogniser: Recogniser, done: Sequence[Reading] = ()
) -> Iterator[Reading]:
    """The readings that follow `done`. The last is at the video's end, when all lines are gone."""
    end = video.start + video.duration
    if done and done[-1].time >= end:
        return
    recogniser.forget()
    first = round((done[-1].time - video.start) / _STEP_SECONDS) + 1 if done else 0
    times = np.arange(first * _STEP_SECONDS, video.duration, _STEP_SECONDS)
    reader, last = _Reader(recogniser, done), video.start + first * _STEP_SECONDS
    samples = zip(times, _with_following(video.pictures(times)), strict=True)
    for time, (picture, now, following) in samples:
        reading = reader.read(float(video.start + time), picture, now, following)
        if reading.new or reading.gone or reading.time - last >= _CHECKPOINT_SECONDS:
            last = reading.time
            yield reading
    yield Reading(end, gone=reader.remove(list(reader.lines), end))


def _with_following(
    pictures: Iterator[Image.Image],
) -> Iterator[tuple[Image.Image, np.ndarray, np.ndarray]]:
    """Each picture, its gradients, and those of the next, or for the last of the one before."""
    if (picture := next(pictures, None)) is None:
        return
    grid = _grid_of(picture)
    before = now = _gradients(picture, grid)
    for later in pictures:
        following = _gradients(later, grid)
        yield picture, now, following
        picture, before, now = later, now, following
    yield picture, now, before


class _Reader:
    """Keeps `lines`, those on the screen by their numbers, up to date with each sample."""

    def __init__(self, recogniser: Recogniser, done: Sequence[Reading]) -> None:
        earlier = [line for reading in done for line in reading.new]
        gone = {number for reading in done for number, _ in reading.gone}
        self.lines = {n: line for n, line in enumerate(earlier) if n not in gone}
        self._recogniser, self._count = recogniser, len(earlier)
        self._recent = deque((letters(line.text) for line in earlier), maxlen=500)
        self._disturbed_at: dict[int, float] = {}
        self._tokens, self._moving_read_at = _MAX_TOKENS, -np.inf
        self._busy_at = self._all_read_at = -np.inf
        self._clear_panes: list[Pane] = []  # Where code was when no menu was open.
        self._map: _ChangeMap

    def read(
        self, time: float, picture: Image.Image, now: np.ndarray, following: np.ndarray
    ) -> Reading:
        if not hasattr(self, "_map"):
            self._map = _ChangeMap(_grid_of(picture), time)
        changes = self._map
        changes.update(time, now, following)
        self._tokens = min(_MAX_TOKENS, self._tokens + _TOKENS_A_SECOND * _STEP_SECONDS)
        is_due = self._due(time, picture)
        known, blank = np.zeros(changes.grid, bool), []
        for number, line in self.lines.items():
            cells = changes.under(line.box)
            if not changes.is_dirty[cells].any():
                self._disturbed_at.pop(number, None)
            elif changes.has_edges[cells].any() or not is_due[cells].all():
                self._disturbed_at.setdefault(number, time)
            else:
                blank.append(number)
                continue
            known[cells] = True
        gone = self.remove(blank, time)
        changes.mark_read(changes.is_dirty & is_due & ~changes.has_edges & ~known)
        wanted = self._wanted(time, known, is_due)
        touched = [n for n, line in self.lines.items() if wanted[changes.under(line.box)].any()]
        for number in touched:
            wanted[changes.under(self.lines[number].box)] = True
        gone += self.remove(touched, time)
        new = []
        for band in _bands(wanted):
            for line in self._lines(picture, wanted, band):
                new.append(line)
                wanted[changes.under(line.box)] = True
                changes.vain_readings[changes.under(line.box)] = -1
                self.lines[self._count], self._count = line, self._count + 1
        changes.mark_read(wanted)
        changes.vain_readings += wanted
        is_covered = not is_due.all()
        if (new or gone) and not is_covered:
            found = panes(self.lines.values())
            is_covered = any(_has_menu(picture, pane) for pane in found)
            self._clear_panes = self._clear_panes if is_covered else found
        return Reading(time, tuple(new), gone, is_covered)

    def _due(self, time: float, picture: Image.Image) -> Cells:
        """Returns the cells that may be read now. A program's window must first be quiet.

        Its code must also be in the clear. Most menus and tooltips are then never read, nor is the
        text that they hid read again.
        """
        changes = self._map
        rows = round(changes.grid[0] * (1 - _SUBTITLE_SHARE))
        if ((changes.changed_at == time) & changes.is_settled)[:rows].sum() >= _BUSY_CELLS:
            self._busy_at = time
        intact = [
            n for n in self.lines.values() if not changes.is_dirty[changes.under(n.box)].any()
        ]
        code = sum(bool(CODE.search(line.text)) for line in self.lines.values())
        calm = time - max(self._busy_at, self._all_read_at)
        is_quiet = calm >= (_CLEAR_SECONDS if code else _QUIET_SECONDS)
        has_menu = is_quiet and any(
            _has_menu(picture, pane)
            for pane in self._clear_panes
            if any(line.box.shares_place_with(pane.box) for line in intact)
        )
        is_due = np.ones(changes.grid, bool)
        is_overdue = time - self._all_read_at >= _OVERDUE_SECONDS
        if (is_quiet and not has_menu) or is_overdue or not is_window(len(intact), code):
            self._all_read_at = time
        else:
            is_due[:rows] = False
            is_due[rows:] = any(map(_is_centred, changes.changed_at[rows:] == time))
        return is_due

    def remove(self, numbers: list[int], time: float) -> tuple[tuple[int, float], ...]:
        """Returns when each of those lines went: when it was first disturbed, or else `time`."""
        for number in numbers:
            del self.lines[number]
        return tuple((number, self._disturbed_at.pop(number, time)) for number in numbers)

    def _wanted(self, time: float, known: Cells, is_due: Cells) -> Cells:
        """The cells to read now. The likelier they are to hold text, the fewer tokens it takes."""
        changes = self._map
        dirty = changes.is_dirty & is_due
        if self._tokens > _MAX_TOKENS / 2 and time - self._moving_read_at >= _MOVING_STEP_SECONDS:
            self._moving_read_at = time
        elif self._tokens > (-_MAX_TOKENS if changes.is_settled.mean() > 0.99 else 0):
            dirty = dirty & changes.is_settled
        else:
            dirty = np.zeros_like(dirty)
        dirty &= ~changes.is_speaker(time) | known
        # The strokes of large letters lie a few cells apart.
        strokes = ndimage.binary_closing(dirty & changes.has_edges, _WORD)
        wanted: Cells = dirty & (ndimage.binary_opening(strokes, _WORD) | known)
        return wanted

    def _lines(self, picture: Image.Image, wanted: Cells, band: Band) -> Iterator[Line]:
        changes, fresh, cost = self._map, 0, _PICTURE_TOKENS * (band[1] - band[0])
        quads = self._detected(picture, wanted, band)
        for quad in quads:
            cost += _LINE_TOKENS * elongation(quad, picture)
            if not (found := self._recogniser.recognise(picture, quad)):
                continue
            fresh += letters(found[0]) not in self._recent
            self._recent.append(letters(found[0]))
            cells = changes.under(box := box_of(quad))
            inked = changes.has_edges[cells] | ~changes.has_edges[cells].any()
            start = float(changes.changed_at[cells][inked].max())
            yield Line(*found, box, start, bool(changes.is_settled[cells][inked].mean() > 0.7))
        wasted = max(0.0, 1 - _LINES_FOR_A_NEW_ONE * fresh / max(1, len(quads)))
        self._tokens = max(-_MAX_TOKENS, self._tokens - wasted * cost)

    def _detected(self, picture: Image.Image, wanted: Cells, band: Band) -> list[Quad]:
        """The whole lines that hold wanted cells, and have not been read as they are."""
        top, bottom = band
        quads = [
            quad
            for quad in self._recogniser.detect(picture, top, bottom)
            if wanted[self._map.under(box := box_of(quad))].any()
            and not any(box.shares_place_with(line.box) for line in self.lines.values())
        ]
        boxes = [*map(box_of, quads)]
        is_cut_above = top > 0 and any(box.top < top + _CUT_OFF_DISTANCE for box in boxes)
        is_cut_below = bottom < 1 and any(box.bottom > bottom - _CUT_OFF_DISTANCE for box in boxes)
        if not (is_cut_above or is_cut_below):
            return quads
        self._tokens -= _PICTURE_TOKENS * (bottom - top)
        wider = max(0, top - _WIDENING * is_cut_above), min(1, bottom + _WIDENING * is_cut_below)
        return self._detected(picture, wanted, wider)


def _is_centred(cells: np.ndarray) -> bool:
    """Whether the changes in a row lie about its middle, as a subtitle's do."""
    columns = np.flatnonzero(cells)
    return len(columns) >= _WORD.size and abs(columns[0] + columns[-1] + 1 - len(cells)) <= 4


def _has_menu(picture: Image.Image, pane: Pane) -> bool:
    """Whether a pane of code has a block of another ground in it, as a menu or a hint is."""
    area = picture.crop(np.multiply(pane.box, picture.size * 2).round().tolist())
    grey = np.asarray(area.convert("L"), np.int16)
    grey, is_flat = grey[:, 1:-1], np.abs(grey[:, 2:] - grey[:, :-2]) <= _FLAT
    ground = np.bincount(grey[is_flat], minlength=1).argmax()
    is_other = is_flat & (np.abs(grey - ground) > 2 * _FLAT)
    row = pane.row_height * picture.height
    return bool((is_other.sum(1) > _MENU_WIDTH * row).sum() > _MENU_ROWS * row)


def _bands(cells: Cells) -> list[Band]:
    """Each run of rows that hold such cells."""
    rows = ndimage.binary_dilation(cells.any(1), iterations=_PADDING_ROWS)
    runs = ndimage.find_objects(ndimage.label(rows)[0])
    return [(run.start / len(rows), run.stop / len(rows)) for (run,) in runs]


def _grid_of(picture: Image.Image) -> tuple[int, int]:
    """The rows and columns of cells in such a picture."""
    scale = _SIDE / _CELL / max(picture.size)
    return max(1, round(picture.height * scale)), max(1, round(picture.width * scale))


def _gradients(picture: Image.Image, grid: tuple[int, int]) -> np.ndarray:
    grey = picture.convert("L").resize((grid[1] * _CELL, grid[0] * _CELL), Image.Resampling.BOX)
    pixels = np.asarray(grey, np.int16)
    return np.diff(pixels, axis=1, append=pixels[:, -1:])


class _ChangeMap:
    """The state of each cell, as of the last `update`.

    Attributes:
        has_edges: It holds something that might be writing.
        is_dirty: It is not as it was when it was last read.
        is_settled: It stays as it is until the next sample.
        changed_at: When it last changed.
        vain_readings: How often it has been read since it last held text.
    """

    def __init__(self, grid: tuple[int, int], time: float) -> None:
        self.grid = grid
        self.has_edges = self.is_dirty = self.is_settled = np.zeros(grid, bool)
        self.changed_at, self.vain_readings = np.full(grid, time), np.zeros(grid, int)
        self._now = np.zeros((grid[0] * _CELL, grid[1] * _CELL), np.int16)
        self._read = self._now.copy()

    def update(self, time: float, now: np.ndarray, following: np.ndarray) -> None:
        """Takes the `_gradients` of the sample at `time`, and of the one after it."""
        edges = self._count(np.abs(now) > _EDGE)
        self.has_edges = edges >= _MIN_PIXELS
        self.is_dirty = self._differing(now, self._read) >= _MIN_PIXELS
        self.is_settled = self._differing(now, following) < _MIN_PIXELS + edges // 4
        self.changed_at[self._differing(now, self._now) >= _MIN_PIXELS + edges // 4] = time
        self._now = now

    def is_speaker(self, time: float) -> Cells:
        """Returns the cells that keep moving in a still picture, and have held no text."""
        is_moving = time - self.changed_at < _QUIET_SECONDS
        is_vain = self.vain_readings >= _VAIN_READINGS
        is_near = ndimage.binary_dilation(is_moving & is_vain, iterations=_SPEAKER_CELLS)
        return np.asarray(is_near & is_moving & (is_moving.mean() < _MAX_SPEAKER_SHARE))

    def mark_read(self, cells: Cells) -> None:
        np.copyto(self._read, self._now, where=cells.repeat(_CELL, 0).repeat(_CELL, 1))

    def under(self, box: Box) -> tuple[slice, slice]:
        """The index of the cells that a line's letters lie in. Its box has a margin round them."""
        margin, (rows, columns) = box.height / 4, self.grid
        return (
            _span((box.top + margin) * rows, (box.bottom - margin) * rows, rows),
            _span(box.left * columns, box.right * columns, columns),
        )

    def _differing(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self._count(np.abs(one - other) > _EDGE)

    def _count(self, pixels: np.ndarray) -> np.ndarray:
        rows, columns = self.grid
        down = pixels.reshape(rows, _CELL, -1).sum(1, dtype=np.uint8)
        counts: np.ndarray = down.reshape(rows, columns, _CELL).sum(2, dtype=np.uint8)
        return counts


def _span(first: float, last: float, count: int) -> slice:
    start = min(max(0, int(first)), count - 1)
    return slice(start, max(start + 1, math.ceil(last)))
