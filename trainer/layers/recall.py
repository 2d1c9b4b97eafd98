"""A semantic code by recall: a video, redrawn from the training clips that it resembles."""

from typing import Any

from keras import ops

from trainer.layers.alignment import unit
from trainer.layers.configured import Configured

_TEMPERATURES = (0.025, 0.06)


class Recall(Configured):
    """Unit vectors [batch, width] to two averages of stored ones, sharp and broad: [batch, 2 * width].

    `clip` [batch] names a memory to pass over, so that a training clip does not recall itself.
    """

    def __init__(self, memories: int, width: int, **kwargs: Any) -> None:
        super().__init__({"memories": memories, "width": width}, **kwargs)
        self.memory = self.add_weight((memories, width), "zeros", trainable=False, name="memory")
        self.built = True

    def call(self, x: Any, clip: Any = None) -> Any:
        likeness = ops.einsum("bw,mw->bm", x, self.memory)
        if clip is not None:
            own = ops.arange(self.memory.shape[0], dtype="int32") == clip[:, None]
            likeness = ops.where(own, -1.0, likeness)
        recalled = [ops.matmul(ops.softmax(likeness / t), self.memory) for t in _TEMPERATURES]
        return ops.concatenate([unit(average) for average in recalled], -1)
