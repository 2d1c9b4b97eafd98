"""Layers that tell a boundary detector how much the frames change."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from trainer.layers.configured import Configured
from trainer.layers.sequences import steps

_NEIGHBOURS = range(-3, 3)
_STEPS_FOR_A_CHANGE = 7  # At most one frame in so many passes the threshold.
_FIRST_SLOPE = 4.0  # Logits then lie within 4 of zero, where the sigmoid still has a gradient.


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


class ChangePrior(Configured):
    """Scores each frame by its cosine distance from the one before.

    The paper's detector is linear in the frame and the state, so it cannot compare the two. This
    term is positive where the distance passes a threshold. Its slope and bias are trained.

    Call arguments:
        frames: A backbone's activations, [batch, time, width].

    Returns:
        Logits [batch, time]. Those of first frames and of padding mean nothing.

    >>> frames = np.float32([[[1, 0], [1, 0], [0, 1]]])
    >>> (np.asarray(ChangePrior()(frames)) > 0).tolist()
    [[False, False, True]]
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)
        constant = keras.initializers.Constant
        self.threshold = self.add_weight((), constant(0.5), trainable=False, name="threshold")
        self.slope = self.add_weight((), constant(_FIRST_SLOPE), name="slope")
        self.bias = self.add_weight((), "zeros", name="bias")
        self.built = True

    def adapt(self, distances: Sequence[np.ndarray]) -> None:
        """Given each video's `distances`, sets a threshold that the average video passes once.

        With few frames in a video it is passed less often, or most of them would be boundaries.
        """
        every = np.sort(np.concatenate(distances))
        largest = every[-min(len(distances), 1 + (len(every) - 1) // _STEPS_FOR_A_CHANGE) :]
        if len(largest):
            self.threshold.assign(max(largest[0], 1e-3))

    def call(self, frames: Any) -> Any:
        excess = ops.cast(cosine_distances(frames), self.compute_dtype) / self.threshold - 1
        return self.slope * ops.minimum(excess, 1) + self.bias


def cosine_distances(frames: Any) -> Any:
    """Returns [batch, time]: one less the cosine with the frame before, and 0 for the first."""
    unit = ops.normalize(ops.cast(frames, "float32"))
    return ops.pad(1 - ops.sum(unit[:, 1:] * unit[:, :-1], -1), [[0, 0], [1, 0]])
