"""Searches along the vocabulary, first among blocks of words and then inside the few that matter.

A running sum or a heap takes one word at a time, where a block's sum or maximum is vectorised.
"""

from typing import Any

from keras import ops

_BLOCK = 64


def top_k(scores: Any, k: int) -> tuple[Any, Any]:
    """The `k` highest of [rows, words], and their places."""
    if scores.shape[1] <= 2 * k * _BLOCK:
        found, places = ops.top_k(scores, k)
        return found, places
    rows = ops.arange(ops.shape(scores)[0], dtype="int32")[:, None]
    found, _, places = _top_k_of_groups(scores, rows, ops.zeros_like(scores[:, :1]), k)
    return found, places


def _top_k_of_groups(scores: Any, rows: Any, offsets: Any, k: int) -> tuple[Any, Any, Any]:
    """The `k` highest among each group's `rows` [groups, members] of `scores`, plus `offsets`.

    Returns them, their members and their places in the row, [groups, k] each.
    """
    words = scores.shape[1]
    # A size that divides the row, if one is near, spares a padded copy of it.
    size = min(range(_BLOCK, 2 * _BLOCK), key=lambda size: words % size > 0)
    blocks = _in_blocks(scores, float("-inf"), size)
    count = blocks.shape[1]
    peaks = ops.take(ops.max(blocks, -1), rows, 0) + offsets[..., None]
    best = ops.top_k(ops.reshape(peaks, (-1, rows.shape[1] * count)), k)[1]

    members = best // count
    numbers = _of_each_row(rows, members) * count + best % count
    inside = ops.take(ops.reshape(blocks, (-1, size)), numbers, 0)
    inside = inside + _of_each_row(offsets, members)[..., None]
    found, places = ops.top_k(ops.reshape(inside, (-1, k * size)), k)
    block = _of_each_row(best, places // size)
    return found, block // count, ops.minimum(block % count * size + places % size, words - 1)


def quantile(probabilities: Any, share: Any) -> Any:
    """The place [rows] at which the running sum of [rows, words] reaches `share` [rows, 1]."""
    blocks = _in_blocks(probabilities, 0.0)
    sums = ops.cumsum(ops.sum(blocks, -1), -1)
    point = share * sums[:, -1:]
    block = ops.sum(ops.cast(sums < point, "int32"), -1)
    within = ops.cumsum(_of_each_row(blocks, block[:, None])[:, 0], -1)
    left = point - ops.max(ops.where(sums < point, sums, 0.0), -1, keepdims=True)
    left = ops.minimum(left, within[:, -1:])  # The two sums of a block may round differently.
    return _BLOCK * block + ops.sum(ops.cast(within < left, "int32"), -1)


def _in_blocks(x: Any, filler: float, size: int = _BLOCK) -> Any:
    padded = ops.pad(x, [[0, 0], [0, -x.shape[1] % size]], constant_values=filler)
    return ops.reshape(padded, (-1, -(-x.shape[1] // size), size))


def _of_each_row(x: Any, places: Any) -> Any:
    first = x.shape[1] * ops.arange(ops.shape(x)[0], dtype="int32")[:, None]
    return ops.take(ops.reshape(x, (-1, *x.shape[2:])), first + places, axis=0)
