"""Padded batches of sequences: [batch, time, ...] with a `count` of real steps for each."""

from typing import Any

from keras import ops


def steps(x: Any) -> Any:
    """0, 1, 2, ... as [1, time]."""
    return ops.arange(ops.shape(x)[1], dtype="int32")[None]


def is_real(x: Any, count: Any) -> Any:
    """[batch, time]: 1 at real steps and 0 at padding."""
    return ops.cast(steps(x) < count[:, None], x.dtype)


def without_padding(x: Any, count: Any) -> Any:
    """`x` [batch, time, width] with zeros for its padding, even where that was NaN."""
    return ops.where((steps(x) < count[:, None])[..., None], x, ops.zeros_like(x))


def last(x: Any, count: Any) -> Any:
    """[batch, width]: the last real step of each sequence."""
    return ops.sum(x * ops.cast(steps(x) == count[:, None] - 1, x.dtype)[..., None], 1)


def mean(x: Any, count: Any) -> Any:
    """[batch, width]: the mean of each sequence's real steps."""
    return ops.sum(without_padding(x, count), 1) / ops.cast(count[:, None], x.dtype)


def blank(x: Any, width: int) -> Any:
    """Zeros [batch, width]: a first state."""
    return ops.zeros((ops.shape(x)[0], width), x.dtype)


def segment_ends(boundaries: Any, count: Any) -> Any:
    """[batch, time]: 1 before each of `boundaries` and at the last real step."""
    final = ops.cast(steps(boundaries) == count[:, None] - 1, boundaries.dtype)
    return ops.pad((boundaries * is_real(boundaries, count))[:, 1:], [[0, 0], [0, 1]]) + final


def resampled(x: Any, count: Any, like: Any, wanted: Any) -> Any:
    """`x`'s `count` steps stretched evenly to `wanted`, and padded as `like` is."""
    nearest = (2 * steps(like) + 1) * count[:, None] // (2 * wanted[:, None])
    rows = ops.shape(x)[1] * ops.arange(ops.shape(x)[0], dtype="int32")[:, None]
    places = rows + ops.minimum(nearest, count[:, None] - 1)
    return ops.take(ops.reshape(x, (-1, x.shape[-1])), places, axis=0)
