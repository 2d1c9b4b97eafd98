"""Backbones and a detector without weights, for flat drawings such as those of `shapes`.

`ImageStatistics` measures a frame's coloured regions. The others make decisions from those
statistics, as a CNN's last layers do from its first.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

_HARMONICS = np.array([3, 4], np.float32)
# Over what strength of threefold and of fourfold symmetry an outline is not a circle.
_THRESHOLDS = np.array([0.37, 0.29], np.float32)
_SHARPNESS = 60  # Log odds for each unit of strength.


def _bins(value: Any, centres: np.ndarray) -> Any:
    """A soft one-hot code of `value` [frames] over evenly spaced centres."""
    distance = ops.abs(value[:, None] - centres.astype("float32"))
    return ops.relu(1 - distance / float(centres[1] - centres[0]))


def _average(values: Any, weights: Any) -> Any:
    total = ops.sum(weights, (1, 2))[:, None] + 1e-3
    return ops.sum(values * weights[..., None], (1, 2)) / total


class ImageStatistics(keras.Layer):
    """RGB in 0..255, [frames, 64, 64, 3], to colour, outline, count and place [frames, 24]."""

    def call(self, frames: Any) -> Any:
        rgb = frames / 255
        figure = self._figure(rgb)
        parts = [self._colour(rgb, figure), self._outline(figure), self._count(figure)]
        return ops.concatenate([*parts, *self._place(figure)], -1)

    def _figure(self, rgb: Any) -> Any:
        """1 where the picture is coloured; the ground is grey."""
        chroma = ops.max(rgb, -1) - ops.min(rgb, -1)
        return ops.clip((chroma - 0.2) / 0.3, 0, 1)

    def _colour(self, rgb: Any, figure: Any) -> Any:
        """Nearness to the six primary and secondary colours."""
        corners = [[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 1]]
        offsets = _average(rgb, figure)[:, None] - np.array(corners, np.float32)
        return ops.softmax(-8 * ops.sum(offsets * offsets, -1))

    def _outline(self, figure: Any) -> Any:
        """How near the directions of the edges come to threefold and fourfold symmetry."""
        slope = np.outer([1, 4, 6, 4, 1], [-1, -2, 0, 2, 1]).astype(np.float32)
        gradient = ops.conv(figure[..., None], np.stack([slope, slope.T], -1)[:, :, None])
        dx, dy = gradient[..., 0], gradient[..., 1]
        angles = ops.arctan2(dy, dx)[..., None] * _HARMONICS
        strength = dx * dx + dy * dy
        cosine, sine = _average(ops.cos(angles), strength), _average(ops.sin(angles), strength)
        symmetry = ops.sqrt(cosine * cosine + sine * sine)
        return ops.concatenate([symmetry, 1 - ops.max(symmetry, -1, keepdims=True)], -1)

    def _count(self, figure: Any) -> Any:
        """The Euler number: vertices less edges plus faces."""
        on = ops.cast(ops.average_pool(figure[..., None], 3, 1)[..., 0] > 0.5, "float32")
        across, down = on[:, :, 1:] * on[:, :, :-1], on[:, 1:] * on[:, :-1]
        vertices, first, second, faces = (
            ops.sum(part, (1, 2)) for part in (on, across, down, across[:, 1:] * across[:, :-1])
        )
        return _bins(ops.clip(vertices - first - second + faces, 1, 3), np.arange(1, 4))

    def _place(self, figure: Any) -> list[Any]:
        """The centre of mass: each coordinate, and a code of it."""
        axis = np.linspace(-1, 1, 64, dtype=np.float32)
        centre = _average(np.stack(np.meshgrid(axis, axis), -1), figure)
        centres = np.linspace(-0.7, 0.7, 5)
        return [centre, _bins(centre[:, 0], centres), _bins(centre[:, 1], centres)]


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
