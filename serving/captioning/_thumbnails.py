"""Comparisons of pictures by their thumbnails, which are cheap enough to make of every frame."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

SIDE = 64
_NOISE = 12  # Of 255. Compression and sensor noise move a thumbnail's pixel by less.


def change(before: np.ndarray, after: np.ndarray) -> float:
    """The mean difference of their pixels, from 0 to 255."""
    return float(_difference(before, after).mean())


def moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[side, side]: the pixels that differ by more than noise."""
    found: np.ndarray = _difference(before, after).max(-1) > _NOISE
    return found


def look_the_same(before: np.ndarray, after: np.ndarray) -> bool:
    return change(before, after) < 2 and not moved(before, after).any()


def without_repeats(jpegs: Iterable[bytes], places: list[int]) -> Iterator[bytes]:
    """Those that differ from the last one kept. `places` is told which kept one stands for each."""
    last, kept = None, 0
    for jpeg in jpegs:
        picture = Image.open(io.BytesIO(jpeg))
        thumbnail = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX))
        if last is None or not look_the_same(last, thumbnail):
            last, kept = thumbnail, kept + 1
            yield jpeg
        places.append(kept - 1)


def _difference(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    difference: np.ndarray = np.maximum(before, after) - np.minimum(before, after)
    return difference
