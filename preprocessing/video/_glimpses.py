"""A cheap look at a frame, for finding cuts, with the means to have the whole picture."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from PIL import Image

Glimpse = tuple[np.ndarray, Callable[[], Image.Image]]


def glimpses_of(pictures: Iterable[Image.Image], side: int) -> Iterator[Glimpse]:
    for picture in pictures:
        small = picture.resize((side, side), Image.Resampling.BOX)
        yield np.asarray(small), functools.partial(Image.Image.copy, picture)
