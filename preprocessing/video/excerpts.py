"""A part of a video, named as browsers name it: `talk.mp4#t=5,9.5` is seconds 5 to 9.5.

Such a path stands wherever a video's does, so a timed sentence needs no file of its own.
"""

import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.errors import VideoError
from preprocessing.video.protocol import Glimpse, Video

Span = tuple[float, float]
"""A start and an end in the player's seconds. The end may be infinite."""
_FRAGMENT = re.compile(r"(.+)#t=(\d+\.?\d*)(?:,(\d+\.?\d*))?", re.DOTALL)


def excerpt_path(video: Path, span: Span) -> Path:
    times = (seconds_text(time) for time in span if time < math.inf)
    return video.with_name(f"{video.name}#t={','.join(times)}")


def split_excerpt(path: Path) -> tuple[Path, Span | None]:
    """Returns the file that `path` names and its span, or None if a file has that very name."""
    found = _FRAGMENT.fullmatch(path.name)
    if not found or os.path.lexists(path):
        return path, None
    return path.with_name(found[1]), (float(found[2]), float(found[3] or math.inf))


def seconds_text(time: float) -> str:
    """Returns a time to the millisecond, with no needless zeros."""
    return f"{time:.3f}".rstrip("0").rstrip(".")


class Excerpt:
    """Its time zero is `offset` seconds after the first frame of the `whole`.

    `start` is that moment on the player's clock.
    """

    start = 0.0

    def __init__(self, path: Path, whole: Video, span: Span) -> None:
        self.whole, self.damage = whole, whole.damage
        self.offset = max(0.0, span[0] - whole.start)
        self.start = max(span[0], whole.start)
        self.duration = min(span[1] - whole.start, whole.duration) - self.offset
        if self.duration <= 0:
            raise VideoError(
                f"{path}: no picture lies in this part; the video runs from {whole.start:.1f} "
                f"to {whole.start + whole.duration:.1f} s"
            )
        times = whole.timestamps - self.offset
        # The first frame is the one on show at the start, whenever it appeared.
        self.timestamps = np.append(0.0, times[(times > 1e-6) & (times < self.duration - 1e-6)])

    def pictures(self, times: Iterable[float], reduced: bool = False) -> Iterator[Image.Image]:
        last = self.timestamps[-1]
        within = (self.offset + min(time, last) for time in times)
        for picture in self.whole.pictures(within, reduced):
            self.damage = self.whole.damage
            yield picture

    def glimpses(self, side: int, first: int = 0) -> Iterator[Glimpse]:
        before = int(np.searchsorted(self.whole.timestamps - self.offset, 1e-6, "right")) - 1
        glimpses = self.whole.glimpses(side, before + first)
        for glimpse in itertools.islice(glimpses, len(self.timestamps) - first):
            self.damage = self.whole.damage
            yield glimpse
