"""What every kind of opened video offers."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np
from PIL import Image

Glimpse = tuple[np.ndarray, Callable[[], Image.Image]]


def glimpses_of(pictures: Iterable[Image.Image], side: int) -> Iterator[Glimpse]:
    for picture in pictures:
        small = picture.resize((side, side), Image.Resampling.BOX)
        yield np.asarray(small), functools.partial(Image.Image.copy, picture)


class Video(Protocol):
    timestamps: np.ndarray
    """When each frame appears, in seconds from the first, ascending."""
    duration: float
    """Until the last frame goes. A player holds it for as long as the sound goes on."""
    start: float
    """The player's time of the first frame: above 0 in an excerpt, or if the sound starts first."""
    damage: str | None
    """The words of the warning, if the file is truncated or damaged. Decoding may yet set it."""

    def pictures(self, times: Iterable[float], reduced: bool = False) -> Iterator[Image.Image]:
        """Yields what a player shows at each of the ascending `times`: RGB, with square pixels.

        With `reduced`, a frame above 1080p may come at about 540p, which is many times as quick.
        """

    def glimpses(self, side: int, first: int = 0) -> Iterator[Glimpse]:
        """Yields each frame from `first` on, as a thumbnail [side, side, 3] and a function.

        The function returns the reduced picture. While the picture stands still, a frame may be
        given as the one before it, which saves decoding it.
        """
