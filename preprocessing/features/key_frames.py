"""Chooses the few frames that can stand for all of a video's, for a model that averages them.

Colours, and where the edges lie, predict the backbone's distance between two frames better than
their pixels do, since both change little when the subject or the camera moves.
"""

import io
import itertools
from collections.abc import Sequence

import numpy as np
from PIL import Image

_SIDE, _CELLS, _LEVELS = 64, 8, 8
_MOST_AT_ONCE = 8  # Every subset of them is tried.
# A key frame must bring the frames this much nearer to their own, in total. Neighbours in one shot
# are typically 0.2 apart, and across a cut, 1. It was chosen on the development videos.
_PRICE = 0.6


def nearest_key_frames(jpegs: Sequence[bytes], price: float = _PRICE) -> np.ndarray:
    """For each frame, the place of the key frame that is most like it."""
    starts = range(0, len(jpegs), _MOST_AT_ONCE)
    groups = ((n, _distances(jpegs[n : n + _MOST_AT_ONCE])) for n in starts)
    return np.concatenate([n + _nearest(distances, price) for n, distances in groups])


def _thumbnail(jpeg: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(jpeg)).resize((_SIDE, _SIDE), Image.Resampling.BOX))


def _nearest(distances: np.ndarray, price: float) -> np.ndarray:
    subsets = np.array(list(itertools.product([True, False], repeat=len(distances)))[:-1])
    to_keys = np.where(subsets[:, None], distances, np.inf)  # [subsets, frames, keys]
    costs = to_keys.min(2).sum(1) + price * subsets.sum(1)
    nearest: np.ndarray = to_keys[costs.round(6).argmin()].argmin(1)  # Ties go to early frames.
    return nearest


def _distances(jpegs: Sequence[bytes]) -> np.ndarray:
    thumbnails = [*map(_thumbnail, jpegs)]
    colours, edges = (np.stack([*map(describe, thumbnails)]) for describe in (_colours, _edges))
    in_colour = np.linalg.norm(colours[:, None] - colours, axis=-1)
    in_edges = np.abs(edges[:, None] - edges).mean(-1)
    # Plain pictures all have the same edges, and would be no distance apart whatever their colours.
    distances: np.ndarray = np.maximum(np.sqrt(in_colour * in_edges), in_colour / 3)
    return distances


def _colours(thumbnail: np.ndarray) -> np.ndarray:
    """The root of each colour's share of the picture."""
    red, green, blue = thumbnail.reshape(-1, 3).T.astype(int) * _LEVELS // 256
    counts = np.bincount((red * _LEVELS + green) * _LEVELS + blue, minlength=_LEVELS**3)
    roots: np.ndarray = np.sqrt(counts / _SIDE**2)
    return roots


def _edges(thumbnail: np.ndarray) -> np.ndarray:
    """For each cell of a grid, the root of its mean change in brightness, down and across."""
    grey, size = thumbnail.mean(-1), _SIDE // _CELLS
    changes = [np.abs(np.diff(grey, axis=n, append=grey.take([-1], n))) for n in (0, 1)]
    roots: np.ndarray = np.sqrt(np.reshape(changes, (2, _CELLS, size, _CELLS, size)).mean((2, 4)))
    return roots.ravel()
