"""Networks without weights for flat drawings of one kind of shape, such as `shapes` has.

They make decisions of the image statistics, as a CNN's last layers do of its first.
"""

from typing import Any

import numpy as np
from keras import ops

from preprocessing.backbones.statistics import ImageStatistics

# Over what strength of threefold and of fourfold symmetry an outline is not a circle.
_THRESHOLDS, _SHARPNESS = np.array([0.37, 0.29], np.float32), 60


class Regions(ImageStatistics):
    """RGB in 0..255, [frames, 64, 64, 3], to colour, kind, count and centre [frames, 14]."""

    def call(self, frames: Any) -> Any:
        figure = self._figure(frames / 255)
        parts = [self._colour(frames / 255, figure), self._kind(figure), self._count(figure)]
        return ops.concatenate([*parts, self._place(figure)[0]], -1)

    def _kind(self, figure: Any) -> Any:
        """The probabilities of triangle, square and circle."""
        evidence = _SHARPNESS * (self._outline(figure)[:, :2] - _THRESHOLDS)
        return ops.softmax(ops.pad(evidence, [[0, 0], [0, 1]]))


class UncountedRegions(Regions):
    """The same without the count, [frames, 11]: a control for what the object code adds."""

    def call(self, frames: Any) -> Any:
        every = super().call(frames)
        return ops.concatenate([every[:, :9], every[:, 12:]], -1)


class RegionDetector(Regions):
    """The same frames to a detector's summary of the three kinds, [frames, 12]."""

    def call(self, frames: Any) -> Any:
        figure = self._figure(frames / 255)
        kind = self._kind(figure)
        count = ops.matmul(self._count(figure), np.array([[1], [2], [3]], np.float32))
        centre = (self._place(figure)[0] + 1) / 2
        facts = ops.concatenate([ops.max(kind, -1, keepdims=True), count, centre], -1)
        seen = ops.cast(ops.sum(figure, (1, 2)) > 4, "float32")[:, None]
        label = ops.one_hot(ops.argmax(kind, -1), 3) * seen
        return ops.reshape(label[..., None] * facts[:, None], (-1, 12))
