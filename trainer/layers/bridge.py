"""Linear maps among a backbone's pictures, its sentences, and one compact space of meanings."""

from typing import Any

from keras import ops

from trainer.layers.alignment import unit
from trainer.layers.configured import Configured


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
