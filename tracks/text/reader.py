"""Which parts of the screen have changed since they were read, judged without any network.

Writing is sharp edges that stand still, whatever moves behind it. So pictures are compared by
their horizontal gradients, in a grid of cells.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from preprocessing.video import Video
from tracks.text.lines import Box, Line, Reading, letters
from tracks.text.ocr import Engine, Quad, box_of, elongation

_SIDE, _CELL = 640, 8  # Pixels.
_EDGE = 32  # Of 255. Compression and sensor noise move a gradient by less.
_LEAST = 3  # The pixels of a cell that must differ.
Cells = np.ndarray
"""[rows, columns], true or false."""


def grid_of(picture: Image.Image) -> tuple[int, int]:
    """The rows and columns of cells in such a picture."""
    scale = _SIDE / _CELL / max(picture.size)
    return max(1, round(picture.height * scale)), max(1, round(picture.width * scale))


def gradients(picture: Image.Image, grid: tuple[int, int]) -> np.ndarray:
    grey = picture.convert("L").resize((grid[1] * _CELL, grid[0] * _CELL), Image.Resampling.BOX)
    pixels = np.asarray(grey, np.int16)
    return np.diff(pixels, axis=1, append=pixels[:, -1:])


class ChangeMap:
    """The state of each cell, as of the last `update`.

    Attributes:
        has_edges: It holds something that might be writing.
        is_dirty: It is not as it was when it was last read.
        is_settled: It stays as it is until the next sample.
        changed_at: When it last changed.
    """

    def __init__(self, grid: tuple[int, int], time: float) -> None:
        self.grid = grid
        self.has_edges = self.is_dirty = self.is_settled = np.zeros(grid, bool)
        self.changed_at = np.full(grid, time)
        self._now = np.zeros((grid[0] * _CELL, grid[1] * _CELL), np.int16)
        self._read = self._now.copy()

    def update(self, time: float, now: np.ndarray, following: np.ndarray) -> None:
        """Takes the `gradients` of the sample at `time`, and of the one after it."""
        edges = self._count(np.abs(now) > _EDGE)
        self.has_edges = edges >= _LEAST
        self.is_dirty = self._differing(now, self._read) >= _LEAST
        self.is_settled = self._differing(now, following) < _LEAST + edges // 4
        self.changed_at[self._differing(now, self._now) >= _LEAST + edges // 4] = time
        self._now = now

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


# JOINED Reads a video's screen, and runs the networks only on what has changed.
# JOINED
# JOINED Pictures change too, and reading them finds nothing. Such wasted work is rationed with a to
# JOINED bucket, which fills as the video plays. Work that finds new text is free.
STEP = 0.5  # Seconds between samples. What stands for two samples is settled.
_CHECKPOINT = 30.0  # Seconds after which a reading is given even if nothing has changed.
_MOVING_STEP = 3.0  # The least seconds between readings of what never settles.
# Costs, in about the CPU seconds that they take. No clock is read, so every machine reads alike.
_PICTURE_COST, _LINE_COST = 0.3, 0.005  # To detect in all of it; to recognise, by elongation.
_REFILL, _CAPACITY = 0.05, 2.0
_PADDING = 2  # Rows of cells above and below a change, so that its line is seen whole.
_HAIR, _WIDENING = 0.004, 0.12  # A line this near to its band's edge; how far that edge then moves.
_FRUITFUL = 3  # Work is free if one line in so many is new.
_WORD = np.ones((1, 3), bool)  # The fewest cells side by side that a new word covers.
Band = tuple[float, float]
"""A top and a bottom, in shares of the picture's height."""


def read_screen(video: Video, engine: Engine, done: Sequence[Reading] = ()) -> Iterator[Reading]:
    """The readings that follow `done`. The last is at the video's end, when all lines are gone."""
    end = video.start + video.duration
    if done and done[-1].time >= end:
        return
    first = round((done[-1].time - video.start) / STEP) + 1 if done else 0
    times = np.arange(first * STEP, video.duration, STEP)
    reader, last = _Reader(engine, done), video.start + first * STEP
    samples = zip(times, _with_following(video.pictures(times)), strict=True)
    for time, (picture, now, following) in samples:
        reading = reader.read(float(video.start + time), picture, now, following)
        if reading.new or reading.gone or reading.time - last >= _CHECKPOINT:
            last = reading.time
            yield reading
    yield Reading(end, gone=reader.remove(list(reader.lines), end))


def _with_following(
    pictures: Iterator[Image.Image],
) -> Iterator[tuple[Image.Image, np.ndarray, np.ndarray]]:
    """Each picture, its gradients, and those of the next, or for the last of the one before."""
    if (picture := next(pictures, None)) is None:
        return
    grid = grid_of(picture)
    before = now = gradients(picture, grid)
    for later in pictures:
        following = gradients(later, grid)
        yield picture, now, following
        picture, before, now = later, now, following
    yield picture, now, before


class _Reader:
    """Attributes: `lines` are those on the screen, by number."""

    def __init__(self, engine: Engine, done: Sequence[Reading]) -> None:
        earlier = [line for reading in done for line in reading.new]
        gone = {number for reading in done for number, _ in reading.gone}
        self.lines = {n: line for n, line in enumerate(earlier) if n not in gone}
        self._engine, self._count = engine, len(earlier)
        self._recent = deque((letters(line.text) for line in earlier), maxlen=500)
        self._disturbed_at: dict[int, float] = {}
        self._tokens, self._moving_read_at = _CAPACITY, -np.inf
        self._map: ChangeMap

    def read(
        self, time: float, picture: Image.Image, now: np.ndarray, following: np.ndarray
    ) -> Reading:
        if not hasattr(self, "_map"):
            self._map = ChangeMap(grid_of(picture), time)
        changes = self._map
        changes.update(time, now, following)
        self._tokens = min(_CAPACITY, self._tokens + _REFILL * STEP)
        known, blank = np.zeros(changes.grid, bool), []
        for number, line in self.lines.items():
            cells = changes.under(line.box)
            if not changes.is_dirty[cells].any():
                self._disturbed_at.pop(number, None)
            elif changes.has_edges[cells].any():
                self._disturbed_at.setdefault(number, time)
            else:
                blank.append(number)
                continue
            known[cells] = True
        gone = self.remove(blank, time)
        changes.mark_read(changes.is_dirty & ~changes.has_edges & ~known)
        wanted = self._wanted(time, known)
        touched = [n for n, line in self.lines.items() if wanted[changes.under(line.box)].any()]
        for number in touched:
            wanted[changes.under(self.lines[number].box)] = True
        gone += self.remove(touched, time)
        new = []
        for band in _bands(wanted):
            for line in self._lines(picture, wanted, band):
                new.append(line)
                wanted[changes.under(line.box)] = True
                self.lines[self._count], self._count = line, self._count + 1
        changes.mark_read(wanted)
        return Reading(time, tuple(new), gone)

    def remove(self, numbers: list[int], time: float) -> tuple[tuple[int, float], ...]:
        """Returns when each of those lines went: when it was first disturbed, or else `time`."""
        for number in numbers:
            del self.lines[number]
        return tuple((number, self._disturbed_at.pop(number, time)) for number in numbers)

    def _wanted(self, time: float, known: Cells) -> Cells:
        """The cells to read now. The likelier they are to hold text, the fewer tokens it takes."""
        changes = self._map
        dirty = changes.is_dirty
        if self._tokens > _CAPACITY / 2 and time - self._moving_read_at >= _MOVING_STEP:
            self._moving_read_at = time
        elif self._tokens > (-_CAPACITY if changes.is_settled.mean() > 0.99 else 0):
            dirty = dirty & changes.is_settled
        else:
            dirty = np.zeros_like(dirty)
        # The strokes of large letters lie a few cells apart.
        strokes = ndimage.binary_closing(dirty & changes.has_edges, _WORD)
        wanted: Cells = dirty & (ndimage.binary_opening(strokes, _WORD) | known)
        return wanted

    def _lines(self, picture: Image.Image, wanted: Cells, band: Band) -> Iterator[Line]:
        changes, fresh, cost = self._map, 0, _PICTURE_COST * (band[1] - band[0])
        quads = self._detected(picture, wanted, band)
        for quad in quads:
            cost += _LINE_COST * elongation(quad, picture)
            if not (found := self._engine.recognise(picture, quad)):
                continue
            fresh += letters(found[0]) not in self._recent
            self._recent.append(letters(found[0]))
            cells = changes.under(box := box_of(quad))
            inked = changes.has_edges[cells] | ~changes.has_edges[cells].any()
            start = float(changes.changed_at[cells][inked].max())
            yield Line(*found, box, start, bool(changes.is_settled[cells][inked].mean() > 0.7))
        wasted = max(0.0, 1 - _FRUITFUL * fresh / max(1, len(quads)))
        self._tokens = max(-_CAPACITY, self._tokens - wasted * cost)

    def _detected(self, picture: Image.Image, wanted: Cells, band: Band) -> list[Quad]:
        """The whole lines that hold wanted cells, and have not been read as they are."""
        top, bottom = band
        quads = [
            quad
            for quad in self._engine.detect(picture, top, bottom)
            if wanted[self._map.under(box := box_of(quad))].any()
            and not any(box.overlap(line.box) > 0.6 for line in self.lines.values())
        ]
        is_cut_above = top > 0 and any(box_of(quad).top < top + _HAIR for quad in quads)
        is_cut_below = bottom < 1 and any(box_of(quad).bottom > bottom - _HAIR for quad in quads)
        if not (is_cut_above or is_cut_below):
            return quads
        self._tokens -= _PICTURE_COST * (bottom - top)
        wider = max(0, top - _WIDENING * is_cut_above), min(1, bottom + _WIDENING * is_cut_below)
        return self._detected(picture, wanted, wider)


def _bands(cells: Cells) -> list[Band]:
    """Each run of rows that hold such cells."""
    rows = ndimage.binary_dilation(cells.any(1), iterations=_PADDING)
    runs = ndimage.find_objects(ndimage.label(rows)[0])
    return [(run.start / len(rows), run.stop / len(rows)) for (run,) in runs]
