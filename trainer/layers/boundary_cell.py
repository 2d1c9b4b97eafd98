"""The boundary-aware cell (Baraldi et al. 2017, section 3), and the LSTM that runs it."""

from typing import Any

import keras
from keras import ops

from trainer.layers.configured import Configured
from trainer.layers.loop import Loop, Products, Tensors
from trainer.layers.sequences import blank, is_real, segment_ends, steps
from trainer.layers.step import step

_NEVER = 2.0  # A threshold that no probability passes.


def lstm_update(gates: Any, c: Any) -> tuple[Any, Any]:
    """The new (h, c), from the four gates before their activations."""
    i, f, g, o = ops.split(gates, 4, axis=-1)
    c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)  # Eqs. 5-8
    return ops.sigmoid(o) * ops.tanh(c), c  # Eqs. 9-10. The paper misprints o's sigmoid as tanh.


class BoundaryCell(Configured):
    """One step of an LSTM that forgets everything where it detects a boundary.

    The terms in x(t) do not depend on the state, so BoundaryLstm computes them outside the loop.

    Terms: W_x x + b for the gates, v . (W_sx x + b_s), and z.
    State: h(t), c(t), s(t) and the detector's logit.
    """

    def __init__(self, units: int, gain: float = 1.0, **kwargs: Any) -> None:
        super().__init__({"units": units, "gain": gain}, **kwargs)
        self.gain = gain
        self.recurrent = self.add_weight((units, 4 * units), "orthogonal", name="recurrent")
        self.detector = self.add_weight((units, units), "orthogonal", name="detector")  # W_sh
        self.vote = self.add_weight((units, 1), "glorot_normal", name="vote")  # v_s
        self.built = True

    def matrices(self) -> Tensors:
        return self.recurrent, ops.matmul(self.detector, self.gain * self.vote)

    def step(self, terms: Tensors, state: Tensors, times: Products, training: bool) -> Tensors:
        (gates, logit, z), (h, c, *_), (recurrent, detector) = terms, state, times
        logit = logit + detector(h)  # Eq. 1
        s = step(logit, z) if training else ops.cast(ops.sigmoid(logit) > z, h.dtype)  # Eq. 2
        h, c = h * (1 - s), c * (1 - s)  # Eqs. 3-4
        return *lstm_update(gates + recurrent(h), c), s, logit

    def operands(self, before: Tensors, after: Tensors) -> Tensors:
        return before[0] * (1 - after[2]), before[0]


class BoundaryLstm(Configured):
    """Cuts a sequence into segments and summarises each.

    Args:
        units: The size of the state.
        gain: Multiplies Eq. 1's logit. A step of training moves the logit by its square.

    Call arguments:
        x: [batch, time, width].
        count: [batch], the real steps of each sequence.
        cues: [batch, time, any], for the detector to read in place of `x`.
        z: [batch, time], thresholds in place of the usual: uniform in training, 0.5 at test.
        packed: Skip the padding, whose outputs then mean nothing.
        prior: [batch, time], added to the detector's logit.

    Returns:
        `hidden` [batch, time, units], and [batch, time] each: `boundaries`, 1 at a segment's first
        step but for the video's; `boundary_logit`; `boundary_probability`; and `ends`, 1 at each
        segment's last step, where `hidden` is its summary.

    >>> import numpy as np
    >>> tuple(BoundaryLstm(8)(np.ones((2, 5, 3)), np.array([5, 2]))["hidden"].shape)
    (2, 5, 8)
    """

    def __init__(self, units: int, gain: float = 1.0, **kwargs: Any) -> None:
        super().__init__({"units": units, "gain": gain}, **kwargs)
        self.units = units
        self.gates = keras.layers.Dense(4 * units, kernel_initializer="glorot_normal")
        self.detector = keras.layers.Dense(units, kernel_initializer="glorot_normal")  # W_sx, b_s
        self.loop = Loop(BoundaryCell(units, gain))
        self.seed = keras.random.SeedGenerator()

    def call(
        self,
        x: Any,
        count: Any,
        cues: Any = None,
        z: Any = None,
        training: bool = False,
        packed: bool = False,
        prior: Any = None,
    ) -> dict[str, Any]:
        count = ops.cast(count, "int32")
        # Nothing precedes the first frame, so a boundary there would emit an empty segment.
        possible = is_real(x, count) * ops.cast(steps(x) > 0, x.dtype)
        if z is None:  # Eq. 11 in training, Eq. 2 at test.
            z = keras.random.uniform(ops.shape(possible), seed=self.seed) if training else 0.5
        z = ops.cast(ops.where(possible > 0, z, _NEVER), x.dtype)
        vote = self._vote(x if cues is None else cues)  # Eq. 1's terms in x(t)
        if prior is not None:
            vote = vote + prior[..., None]
        first = tuple(blank(x, width) for width in (self.units, self.units, 1, 1))
        h, _, s, logit = self.loop.over(  # Eqs. 1-10, in BoundaryCell
            self.gates, (x, vote, z[..., None]), first, training, count if packed else None
        )
        return {
            "hidden": h,
            "ends": segment_ends(s[..., 0], count),  # A boundary at t emits h(t-1).
            "boundaries": s[..., 0],
            "boundary_logit": logit[..., 0],
            "boundary_probability": ops.sigmoid(logit[..., 0]) * possible,
        }

    def _vote(self, x: Any) -> Any:
        """v . (W_sx x + b_s), with v multiplied in first, so that no step pays for the matrix."""
        if not self.detector.built:
            self.detector.build(x.shape)
        kernel, bias, vote = (
            ops.cast(weight, x.dtype)
            for weight in (self.detector.kernel, self.detector.bias, self.loop.cell.vote)
        )
        vote = self.loop.cell.gain * vote
        return ops.matmul(x, ops.matmul(kernel, vote)) + ops.matmul(bias[None], vote)
