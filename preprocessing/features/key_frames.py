"""Chooses the few frames that can stand for all of a video's, for a model that averages them.

Colours, and where the edges lie, predict the backbone's distance between two frames better than
their pixels do, since both change little when the subject or the camera moves.

The rule is written once, over `ops`: NumPy in a process, and `keras.ops` in an export's graph.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from preprocessing.features.contract import Frames, by_input
from preprocessing.video.sampling import pixels

GROUP = 8
"""Frames among which key frames are chosen together. Every subset of them is tried."""
_SIDE = 64  # Pixels of a thumbnail.
_CELLS = 8  # Along each side of the grid in which edges are measured.
_LEVELS = 8  # Of each primary in the colour histogram.
# A key frame must bring the frames this much nearer to their own, in total. Neighbours in one shot
# are typically 0.2 apart, and across a cut, 1. It was chosen on the development videos.
_PRICE = 0.6
_EMPTY_BELOW = 1.2  # The mean of a frame's `_edges`. One real frame in a hundred has less.
_GRAIN = 0.5  # A camera's noise changes a cell's `_edges` by less.
# Distances are counted in whole steps, so that float32 sums are exact and a tie is one everywhere.
_STEPS_PER_UNIT = 100_000
_SUBSETS = np.array(list(itertools.product([1, 0], repeat=GROUP))[:-1], np.float32)


def as_key_frames(video: Frames) -> list[bytes]:
    """Returns the video's JPEGs, with each replaced by the key frame that stands for it."""
    jpegs = by_input(video)["frames"]
    return [jpegs[n] for n in nearest_key_frames(jpegs)]


def nearest_key_frames(jpegs: Sequence[bytes], price: float = _PRICE) -> np.ndarray:
    """Returns, for each square JPEG, the index of the key frame that is most like it."""
    groups = ((n, pixels(jpegs[n : n + GROUP])) for n in range(0, len(jpegs), GROUP))
    return np.concatenate([n + nearest_in_group(np, frames, price) for n, frames in groups])


def nearest_in_group(ops: Any, frames: Any, price: float = _PRICE) -> Any:
    """From up to GROUP frames [frames, size, size, 3] to the index of each one's key frame."""
    distances = ops.round(_STEPS_PER_UNIT * _distances(ops, _thumbnails(ops, frames)))
    distances = ops.maximum(distances, ops.transpose(distances))
    subsets = ops.array(_SUBSETS)[:, : ops.shape(frames)[0]]
    to_keys = ops.where(subsets[:, None] > 0, distances, np.inf)  # [subsets, frames, keys]
    costs = ops.sum(ops.min(to_keys, 2), 1) + round(_STEPS_PER_UNIT * price) * ops.sum(subsets, 1)
    return ops.argmin(to_keys[ops.argmin(costs, 0)], 1)  # Ties go to early frames.


def _thumbnails(ops: Any, frames: Any) -> Any:
    """Returns [frames, 3, side, side]: the very pixels of Pillow's BOX resize."""
    size = frames.shape[1]
    offsets = np.arange(size)[:, None] + 0.5 - (np.arange(_SIDE) + 0.5) * size / _SIDE
    reach = max(size / _SIDE, 1) / 2
    boxes = ((-reach < offsets) & (offsets <= reach)).astype(np.float32)  # [size, side]
    x = ops.transpose(frames, (0, 3, 1, 2))
    for rows in size, _SIDE:  # Across, then down.
        means = ops.floor(ops.matmul(ops.reshape(x, (-1, size)), boxes) / boxes.sum(0) + 0.5)
        x = ops.transpose(ops.reshape(means, (-1, 3, rows, _SIDE)), (0, 1, 3, 2))
    return x


def _distances(ops: Any, thumbnails: Any) -> Any:
    colours, edges = _colours(ops, thumbnails), _edges(ops, thumbnails)
    in_colour = ops.sqrt(ops.sum(ops.square(colours[:, None] - colours), -1))
    gained, detail = edges[:, None] - edges, ops.mean(edges, -1)
    # Plain pictures all have the same edges, and would be no distance apart whatever their colours.
    overall = ops.maximum(ops.sqrt(in_colour * ops.mean(ops.abs(gained), -1)), in_colour / 3)
    # In an empty view the smallest thing is the subject. It brings edges, where a pan moves them.
    appeared = ops.abs(ops.max(gained, -1) + ops.min(gained, -1))
    emptiness = ops.clip(4 * (_EMPTY_BELOW - ops.minimum(detail[:, None], detail)), 0, 1)
    return ops.maximum(overall, emptiness * ops.clip(appeared - _GRAIN, 0, 1))


def _colours(ops: Any, thumbnails: Any) -> Any:
    """Returns [frames, colours]: the square root of each colour's share of the picture."""
    count, bins = ops.shape(thumbnails)[0], _LEVELS**3
    levels = ops.array(thumbnails, "int32") // (256 // _LEVELS)
    colour = (levels[:, 0] * _LEVELS + levels[:, 1]) * _LEVELS + levels[:, 2]
    colour += bins * ops.arange(count, dtype="int32")[:, None, None]  # A histogram for each frame.
    counts = ops.bincount(ops.reshape(colour, (-1,)), minlength=GROUP * bins)
    return ops.sqrt(ops.reshape(ops.array(counts, "float32"), (-1, bins))[:count] / _SIDE**2)


def _edges(ops: Any, thumbnails: Any) -> Any:
    """Returns, for each cell, the square root of its mean change in brightness, down and across."""
    grey, size = ops.mean(thumbnails, 1), _SIDE // _CELLS
    following = np.minimum(np.arange(_SIDE) + 1, _SIDE - 1)
    changes = ops.stack([ops.abs(ops.take(grey, following, axis) - grey) for axis in (1, 2)], 1)
    cells = ops.mean(ops.reshape(changes, (-1, size, _CELLS, size)), (1, 3))
    return ops.sqrt(ops.reshape(cells, (-1, 2 * _CELLS**2)))
