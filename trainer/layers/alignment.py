"""Linear maps that bring frames and sentences into one compact space."""

from typing import Any

import numpy as np
from keras import ops

from trainer.layers.configured import Configured


def unit(x: Any) -> Any:
    return x * ops.rsqrt(ops.sum(x * x, -1, keepdims=True) + 1e-12)


class Alignment(Configured):
    """Takes the centre from unit vectors, and gives what is left along its principal axes.

    SigLIP's frames and sentences lie in two separate clouds. Taking each cloud's centre away lays
    one over the other.

    Args:
        width: The size of the inputs, which are [..., width].
        units: How many axes to keep. The outputs are unit vectors [..., units].

    >>> vectors = np.random.default_rng(0).random((50, 6), np.float32)
    >>> layer = Alignment(6, 3)
    >>> layer.adapt(np.asarray(unit(vectors)))
    >>> tuple(layer(vectors).shape)
    (50, 3)
    """

    def __init__(self, width: int, units: int, **kwargs: Any) -> None:
        super().__init__({"width": width, "units": units}, **kwargs)
        self.centre = self.add_weight((width,), "zeros", trainable=False, name="centre")
        # Set only in a model that learned from captions, whose axes are the captions' own.
        self.sentence_centre = self.add_weight(
            (width,), "zeros", trainable=False, name="sentence_centre"
        )
        self.axes = self.add_weight((width, units), "identity", trainable=False, name="axes")
        self.built = True

    def adapt(self, vectors: np.ndarray) -> None:
        """Takes the centre and the axes from unit `vectors` [rows, width]."""
        centre = vectors.mean(0)
        direction = centre / np.linalg.norm(centre)
        spread = vectors - np.outer(vectors @ direction, direction)
        variances, axes = np.linalg.eigh(spread.T @ spread / len(spread))
        top = slice(-1, -1 - self.axes.shape[1], -1)
        # What a frame holds beyond its captions varies along an axis about as the cube root of
        # the captions' own variance there. This scale makes that noise equal on all axes.
        scale = np.maximum(variances[top], 1e-3 * variances[-1] + 1e-12) ** (-1 / 6)
        self.centre.assign(centre)
        self.axes.assign(axes[:, top] * scale)

    def call(self, x: Any) -> Any:
        return unit(ops.matmul(unit(x) - self.centre, self.axes))


class Bridge(Configured):
    """Takes pictures to meanings. Its weights are measured, by trainer.mixture.maps.

    Args:
        width: Of the backbone's vectors.
        units: Of a meaning.

    Call with unit vectors, or means of them, [..., width]. It returns unit vectors [..., units].

    >>> import numpy as np
    >>> Bridge(6, 4)(np.ones((2, 6))).shape == (2, 4)
    True
    """

    def __init__(self, width: int, units: int, **kwargs: Any) -> None:
        super().__init__({"width": width, "units": units}, **kwargs)
        self.picture_centre = self._measured("picture_centre", width)
        self.from_picture = self._measured("from_picture", width, units)
        # The rest serves training alone. It is kept so that the model can go on learning.
        self.sentence_centre = self._measured("sentence_centre", width)
        self.from_sentence = self._measured("from_sentence", width, units)
        self.to_picture = self._measured("to_picture", units, width)
        self.scatter = self._measured("scatter", units, width)
        self.picture_length = self._measured("picture_length", 1)
        self.built = True

    def call(self, x: Any) -> Any:
        return unit(ops.matmul(x - self.picture_centre, self.from_picture))

    def _measured(self, name: str, *shape: int) -> Any:
        return self.add_weight(shape, "zeros", trainable=False, name=name)
