"""What is put into an index for one video."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from tracks.cues import Track

SCENES = "scenes"


class Stamp(NamedTuple):
    """While these two stay the same, a file is taken to be unchanged."""

    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns)

    def matches(self, path: Path) -> bool:
        try:
            return self == self.of(path)
        except OSError:
            return False


class Frames(NamedTuple):
    """The frames that are kept of a scene."""

    times: np.ndarray  # [frames], on the player's clock
    vectors: np.ndarray  # [frames, width], of unit length


@dataclass
class Contents:
    """Tracks of one video. Each takes the place of the index's track of that name.

    Attributes:
        frames: Those of each cue of the scenes, if these are among the tracks.
        left_out: The provenance that each track would have had, were its extra or model at hand.
        damage: What was wrong with the video, if only a part of it could be read.
        ids: The ids that each track's cues had in an index that is being rebuilt.
    """

    tracks: dict[str, Track] = field(default_factory=dict)
    frames: Sequence[Frames] = ()
    left_out: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    damage: str | None = None
    ids: dict[str, Sequence[int]] = field(default_factory=dict)


def path_of(stored: bytes) -> Path:
    """Paths are stored as bytes, since a name need not be UTF-8."""
    return Path(os.fsdecode(stored))
