"""What the hybrid model's boundary detector reads: how alike the frames around each step are."""

from typing import Any

import keras
import numpy as np
from keras import ops

from trainer.layers.configured import Configured
from trainer.layers.sequences import steps

_NEIGHBOURS = range(-3, 3)


class Change(Configured):
    """Gives each step cues from the cosines among the six frames around it.

    The paper's detector is linear in the frame and the state, so it cannot compare the two. Cosines
    let it see a change between any two scenes, whatever they show.

    Args:
        units: The number of cues.

    Call arguments:
        x: Unit vectors [batch, time, width].
        count: [batch], the real steps of each sequence.

    Returns:
        [batch, time, units].

    >>> tuple(Change(8)(np.ones((2, 5, 1)), np.array([5, 2], "int32")).shape)
    (2, 5, 8)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.hidden = keras.layers.Dense(units, "gelu")

    def call(self, x: Any, count: Any) -> Any:
        batch, time = ops.shape(x)[:2]
        near = ops.maximum(steps(x)[..., None] + np.array(_NEIGHBOURS, np.int32), 0)
        near = ops.minimum(near, count[:, None, None] - 1)
        rows = near + time * ops.arange(batch, dtype="int32")[:, None, None]
        frames = ops.take(ops.reshape(x, (-1, x.shape[-1])), rows, axis=0)
        cosines = ops.einsum("btiw,btjw->btij", frames, frames)
        return self.hidden(3 * ops.reshape(cosines, (batch, time, len(_NEIGHBOURS) ** 2)) - 2)
