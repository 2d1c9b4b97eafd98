"""The boundary-aware cell, run over a video."""

from typing import Any

import keras
from keras import ops

from trainer.layers.boundary_cell import BoundaryCell
from trainer.layers.configured import Configured
from trainer.layers.loop import Loop
from trainer.layers.sequences import blank, is_real, segment_ends, steps
from trainer.tuning.packing import Packing
from trainer.tuning.rows import shapes_may_vary


class BoundaryLstm(Configured):
    """Cuts a sequence into segments and summarises each.

    Call with `x` [batch, time, width] and `count` [batch]. `cues` [batch, time, any], if given,
    is what the detector reads in place of `x`. `z` [batch, time] replaces the thresholds, which are
    otherwise uniform for each example and step in training, and 0.5 at test. `packed` lets it skip
    the padding at test, where the outputs are then of no meaning.

    Returns:
        `hidden` [batch, time, units], and [batch, time] each: `boundaries`, 1 at a segment's first
        step but for the video's; `boundary_logit`; `boundary_probability`; and `ends`, 1 at each
        segment's last step, where `hidden` is its summary.

    >>> import numpy as np
    >>> BoundaryLstm(8)(np.ones((2, 5, 3)), np.array([5, 2]))["hidden"].shape == (2, 5, 8)
    True
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.units = units
        self.gates = keras.layers.Dense(4 * units, kernel_initializer="glorot_normal")
        self.detector = keras.layers.Dense(units, kernel_initializer="glorot_normal")  # W_sx, b_s
        self.loop = Loop(BoundaryCell(units))
        self.seed = keras.random.SeedGenerator()

    def call(
        self,
        x: Any,
        count: Any,
        cues: Any = None,
        z: Any = None,
        training: bool = False,
        packed: bool = False,
    ) -> dict[str, Any]:
        count = ops.cast(count, "int32")
        real = is_real(x, count)
        if z is None:
            z = keras.random.uniform(ops.shape(real), seed=self.seed) if training else 0.5 * real
        # Nothing precedes the first frame, so a boundary there would emit an empty segment.
        possible = real * ops.cast(steps(x) > 0, x.dtype)
        z = ops.cast(ops.where(possible > 0, z, 2.0), x.dtype)
        logit = self._vote(x if cues is None else cues)
        first = tuple(blank(x, width) for width in (self.units, self.units, 1, 1))
        if packed and not training and shapes_may_vary():
            packing = Packing(x, count)
            terms = (self.gates(packing.pack(x)), packing.pack(logit), packing.pack(z[..., None]))
            hidden, _, fired, logit = self.loop.packed(packing, terms, first)
            hidden, fired, logit = map(packing.unpack, (hidden, fired, logit))
        else:
            terms = (self.gates(x), logit, z[..., None])
            hidden, _, fired, logit = self.loop(terms, first, training=training)
        boundaries, logit = fired[..., 0], logit[..., 0]
        return {
            "hidden": hidden,
            "ends": segment_ends(boundaries, count),  # A boundary at t emits h(t-1).
            "boundaries": boundaries,
            "boundary_logit": logit,
            "boundary_probability": ops.sigmoid(logit) * possible,
        }

    def _vote(self, x: Any) -> Any:
        """v . (W_sx x + b_s), with v multiplied in first, so that no step pays for the matrix."""
        if not self.detector.built:
            self.detector.build(x.shape)
        kernel, bias, vote = (
            ops.cast(weight, x.dtype)
            for weight in (self.detector.kernel, self.detector.bias, self.loop.cell.vote)
        )
        return ops.matmul(x, ops.matmul(kernel, vote)) + ops.matmul(bias[None], vote)
