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
