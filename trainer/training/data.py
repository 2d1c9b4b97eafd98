"""What the training loop needs of its data, be it videos or stand-ins."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

Batch = dict[str, Any]


class Data(Protocol):
    """A batch holds a captioner's inputs and `clip`: each video's place in `references`."""

    @property
    def steps(self) -> int:
        """Batches in an epoch."""

    @property
    def references(self) -> Sequence[Sequence[str]]:
        """Every clip's captions."""

    def epoch(self, seed: Sequence[int]) -> Iterator[Batch]:
        """Shuffled batches with `tokens`. The same seed gives the same batches."""

    def videos(self) -> Iterator[Batch]:
        """Every video once, without captions."""


def trimmed(tokens: np.ndarray) -> np.ndarray:
    """`tokens` [videos, captions, length] without the padding that all its captions share."""
    return tokens[..., : max(2, int((tokens > 0).sum(-1).max()))]
