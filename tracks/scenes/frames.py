"""Every frame of a video as a thumbnail, and the measures by which two are compared."""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from PIL import Image

from preprocessing.video import Video

SIDE = 64  # Pixels of a thumbnail, which is cheap enough to make of every frame.
_BLACK = 8  # Of 255. Black bars are no brighter.
_NOISE = 12  # Of 255. Compression and sensor noise move a thumbnail's pixel by less.
_BLOCKS = 4  # Along a side. Each block's motion is found separately.
_SEARCH = 3  # Pixels by which a block may move.
_LEFT_BY_A_PAN = 0.25  # The most of the squared error that is left once a pan is undone.
_CONTRAST_FLOOR = 6.0  # Of 255. Added to a picture's contrast, so a blank one's noise stays small.
_FEWEST_NEIGHBOURS = 2  # Frames on either side in a window, however long each is shown.
Transition = Literal["cut", "fade"]


@dataclass(eq=False)
class Frame:
    """One frame. Times are in seconds from the video's first.

    Attributes:
        thumbnail: RGB [side, side, 3].
        change: The mean difference of its thumbnail from the previous one, from 0 to 255.
        picture: Returns the whole picture. None unless asked for, since it holds much memory.
        residual: What motion leaves of `change`, once it has been asked for.
        fade_strength: How strongly it is the middle of a fade.
        transition: How a shot begins here, if one does.
        begins_scene: Whether that shot begins a scene too. A very short one may not.
    """

    time: float
    thumbnail: np.ndarray
    change: float
    picture: Callable[[], Image.Image] | None = None
    residual: float | None = None
    fade_strength: float = 0.0
    transition: Transition | None = None
    begins_scene: bool = False

    @functools.cached_property
    def brightness(self) -> float:
        return float(self.thumbnail.mean())

    @functools.cached_property
    def edges(self) -> float:
        return edge_strength(self.thumbnail)

    @functools.cached_property
    def tiny(self) -> np.ndarray:
        """The thumbnail at a quarter of its side, as floats."""
        return halved(halved(self.thumbnail))


def frames_of(video: Video, first: int = 0, pictures: Iterable[int] = ()) -> Iterator[Frame]:
    """Yields the frames from number `first` on. Those numbered in `pictures` keep their picture."""
    kept, previous = set(pictures), None
    glimpses = video.glimpses(SIDE, first)
    for number, (thumbnail, picture) in enumerate(glimpses, first):
        changed = 0.0 if previous is None else change(previous, thumbnail)
        time, previous = float(video.timestamps[number]), thumbnail
        yield Frame(time, thumbnail, changed, picture if number in kept else None)


def windows(frames: Iterable[Frame], reach: float) -> Iterator[tuple[list[Frame], int]]:
    """Yields (window, n) for each frame `window[n]`, with `reach` seconds on either side of it."""
    window: list[Frame] = []
    n = 0
    for frame in itertools.chain(frames, [None]):
        window += [frame] if frame else []
        while n < len(window) and (
            frame is None
            or (frame.time > window[n].time + reach and len(window) > n + _FEWEST_NEIGHBOURS)
        ):
            while n > _FEWEST_NEIGHBOURS and window[1].time < window[n].time - reach:
                del window[0]
                n -= 1
            yield window, n
            n += 1


def shown_at(window: list[Frame], time: float) -> int:
    """Returns the index of the frame that is on show at `time`, or 0 before the first."""
    return max(0, bisect.bisect_right(window, time + 1e-6, key=lambda frame: frame.time) - 1)


def on_player(video: Video, time: float) -> float:
    """Returns the player's time, rounded up to a millisecond so that it shows no earlier frame."""
    return math.ceil((video.start + time) * 1000 - 1e-3) / 1000


def shown_by(video: Video, times: ArrayLike) -> list[int]:
    """Returns the number of the frame that is on show at each of `times`."""
    after = np.searchsorted(video.timestamps, np.add(times, 1e-6), "right")
    return [max(0, int(number) - 1) for number in after]


def change(before: np.ndarray, after: np.ndarray) -> float:
    """The mean difference of their pixels, from 0 to 255."""
    return float(_difference(before, after).mean())


def moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[side, side]: the pixels that differ by more than noise."""
    found: np.ndarray = _difference(before, after).max(-1) > _NOISE
    return found


def look_the_same(before: np.ndarray, after: np.ndarray) -> bool:
    return change(before, after) < 2 and not moved(before, after).any()


def halved(picture: np.ndarray) -> np.ndarray:
    """Returns float32 [side / 2, side / 2, 3]: the mean of each square of four pixels."""
    rows = picture[::2].astype(np.float32) + picture[1::2]
    means: np.ndarray = (rows[:, ::2] + rows[:, 1::2]) / 4
    return means


def without_bars(*pictures: np.ndarray) -> list[np.ndarray]:
    """Returns them stretched, so that the black bars that they all have fall outside."""
    if max(picture[0, 0].max() for picture in pictures) > _BLACK:
        return list(pictures)
    stack = np.stack(pictures)
    is_lit = stack.max(0) > _BLACK
    for axis, lit in (1, is_lit.any((1, 2))), (2, is_lit.any((0, 2))):
        bar = min(int(lit.argmax()), int(lit[::-1].argmax()), SIDE // 3)
        if bar:
            stack = stack.take(bar + 1 + np.arange(SIDE) * (SIDE - 2 * bar - 2) // SIDE, axis)
    return list(stack)


def edge_strength(picture: np.ndarray) -> float:
    """The root mean square of its gradient within any black bars, plus 1."""
    grey = without_bars(picture)[0] @ np.ones(3, np.float32)
    return 1 + float(np.sqrt(sum(np.square(np.diff(grey, axis=axis)).mean() for axis in (0, 1))))


def correlation(before: np.ndarray, after: np.ndarray) -> float:
    """Pearson's, of their pixels. It is 0 if either is blank."""
    before, after = before - before.mean(), after - after.mean()
    return float((before * after).sum() / (np.linalg.norm(before) * np.linalg.norm(after) + 1))


def _difference(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    difference: np.ndarray = np.maximum(before, after) - np.minimum(before, after)
    return difference


def residual(before: np.ndarray, after: np.ndarray) -> float:
    """The error of block-matching motion compensation, in units of the pictures' contrast.

    Both are thumbnails. It is near 0 for a pan, and about 0.5 for unrelated pictures.
    """
    before, after = (_standardised(halved(picture)) for picture in without_bars(before, after))
    rows, columns = _pan(before, after)
    is_far = max(abs(rows), abs(columns)) > _SEARCH
    shifts = [(0, 0), (rows, columns)] if is_far else [(0, 0)]
    forward = [_block_errors(before, after, (y, x)) for y, x in shifts]
    backward = [_block_errors(after, before, (-y, -x)) for y, x in shifts]
    return float(np.min(forward, 0).mean() + np.min(backward, 0).mean()) / 2


def is_pan(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether shifting one thumbnail takes away most of its difference from another."""
    return _pan(*(picture.astype(np.float32) for picture in without_bars(before, after))) != (0, 0)


def _pan(before: np.ndarray, after: np.ndarray) -> tuple[int, int]:
    """Returns the (rows, columns) by which the whole picture moved, or (0, 0) if it did not.

    The mean squared error of the overlap is found for every shift at once, by FFT.
    """
    side, reach = len(before), len(before) // 3
    size = (side + side // 2,) * 2
    a, b = before.mean(-1, np.float64), after.mean(-1, np.float64)
    a, b, a_squared, b_squared, ones = np.fft.rfft2([a, b, a * a, b * b, np.ones_like(a)], size)
    sums = np.fft.irfft2(a_squared * ones.conj() + ones * b_squared.conj() - 2 * a * b.conj(), size)
    shifts = np.arange(-reach, reach + 1)
    errors = sums[np.ix_(shifts, shifts)] / np.outer(side - abs(shifts), side - abs(shifts))
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    is_explained = errors[row, column] + 1e-6 < _LEFT_BY_A_PAN * errors[reach, reach]
    return (int(shifts[row]), int(shifts[column])) if is_explained else (0, 0)


def _standardised(picture: np.ndarray) -> np.ndarray:
    centred = picture - picture.mean()
    scaled: np.ndarray = centred / (np.sqrt(np.square(centred).mean()) + _CONTRAST_FLOOR)
    return scaled


def _block_errors(before: np.ndarray, after: np.ndarray, shift: tuple[int, int]) -> np.ndarray:
    """[blocks, blocks]: the least mean error of each block of `after`, searched around `shift`."""
    side = len(before)
    rows, columns = (np.arange(-_SEARCH, side + _SEARCH) + by for by in shift)
    padded = before.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    flat = padded.reshape(len(padded), -1)
    moved = sliding_window_view(flat, (side, 3 * side))[:, ::3]  # [dy, dx, side, 3 * side]
    errors = np.abs(moved - after.reshape(side, -1))
    by_block = errors.reshape(-1, _BLOCKS, side // _BLOCKS, 3 * side).sum(2)
    sums = by_block.reshape(len(by_block), _BLOCKS, _BLOCKS, -1).sum(-1)
    least: np.ndarray = sums.min(0) / (after.size / _BLOCKS**2)
    return least
