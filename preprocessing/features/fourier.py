"""GRU-EVE's hierarchical Fourier code (Aafaq et al. 2019, section 3.1.1)."""

import math
from typing import Any

from keras import ops

SEGMENTS = 7  # The whole, its halves and their halves.


def fourier_code(activations: Any, count: Any, coefficients: int) -> Any:
    """The first `coefficients` of each neuron's spectrum over each of the seven segments.

    Coefficients are divided by the segment's length. The first, the mean, keeps its sign; the
    others are magnitudes; those that a short segment lacks are zero. An FFT takes one length for a
    whole batch, so the transform is a product with a masked basis instead.

    Args:
        activations: [batch, time, neurons]. Steps from `count` on are ignored.
        count: [batch].

    Returns:
        [batch, neurons * 7 * coefficients], by neuron, then segment, then coefficient.
    """
    zero, half = ops.zeros_like(count), count // 2
    first, third = half // 2, half + (count - half) // 2
    starts = ops.stack([zero, zero, half, zero, first, half, third], 1)[:, :, None, None]
    ends = ops.stack([count, half, count, first, half, third, count], 1)[:, :, None, None]
    time = ops.arange(ops.shape(activations)[1], dtype="int32")
    k = ops.arange(coefficients, dtype="int32")[:, None]

    length = ops.maximum(ends - starts, 1)  # [batch, 7, 1, 1]
    present = (time >= starts) & (time < ends) & (k <= length // 2)  # [batch, 7, p, time]
    weight = ops.cast(present, "float32") / ops.cast(length, "float32")
    turns = ops.cast(k * (time - starts) % length, "float32") / ops.cast(length, "float32")
    signal = ops.where((time < count[:, None])[..., None], activations, 0.0)
    real, imaginary = (
        ops.einsum("bskt,btn->bnsk", weight * wave(2 * math.pi * turns), signal)
        for wave in (ops.cos, ops.sin)
    )
    magnitude = ops.sqrt(real[..., 1:] ** 2 + imaginary[..., 1:] ** 2)
    code = ops.concatenate([real[..., :1], magnitude], -1)
    return ops.reshape(code, (-1, activations.shape[-1] * SEGMENTS * coefficients))
