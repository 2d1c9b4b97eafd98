"""What a track's maker asks of a model: to caption a clip, or to find where scenes begin."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from PIL.Image import Image

from pipeline.errors import VideoError
from preprocessing.features.contract import Contract, Frames
from preprocessing.video import Video, open_video
from preprocessing.video.excerpts import Span
from preprocessing.video.sampling import frame_times
from tracks.cues import Caption, Cue

View = Literal["text", "slide", "picture"]
"""Words on a plain ground, as in an editor; words beside a figure or a face; or all else."""


@dataclass(frozen=True, eq=False)
class Clip:
    """What a captioner is shown: a whole video, or one scene of it.

    Attributes:
        span: The scene's start and end in the player's seconds. None is the whole video.
        vectors: [frames, width], what the captioner's `finder` saw of the scene.
        speech: What is said in the scene, for a captioner that `reads_tracks`.
        text: What is written on the screen, likewise.
        earlier: The latest scenes that have been captioned.
        opened: The video, if it is open already.
        view: What kind of thing it shows, if that is known already.
    """

    path: Path
    span: Span | None = None
    vectors: np.ndarray | None = field(default=None, repr=False)
    speech: tuple[Cue, ...] = ()
    text: tuple[Cue, ...] = ()
    earlier: tuple[Cue, ...] = ()
    opened: Video | None = field(default=None, repr=False)
    view: View | None = None

    @functools.cached_property
    def video(self) -> Video:
        return self.opened or open_video(self.path)

    def times(self, count: int) -> np.ndarray:
        """Returns the times of up to `count` evenly spread frames, from the video's first."""
        return frame_times(self.video, self.span, count)

    def pictures(self, count: int) -> list[Image]:
        """Returns the frames at `times(count)`, as a player shows them."""
        return list(self.video.pictures(self.times(count)))


class Segmenter(Protocol):
    """A model that encodes frames, and detects the boundaries between scenes."""

    @property
    def identity(self) -> str: ...

    @property
    def contract(self) -> Contract: ...

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        """Returns (activations [frames, width], boundary probabilities [frames])."""


class Captioner(Protocol):
    """A model that writes a sentence for a clip. `serving.captioning.engine.Engine` is one."""

    @property
    def provenance(self) -> Mapping[str, Any]:
        """All that decides which sentence it gives for a clip, as JSON."""

    @property
    def finder(self) -> Segmenter:
        """The model that finds the scenes for it."""

    @property
    def reads_tracks(self) -> bool:
        """Whether it uses a clip's `speech` and `text`, which must then be made first."""

    def caption_clips(self, clips: Iterable[Clip]) -> Iterator[Caption | VideoError]:
        """Yields each clip's caption, or why it cannot be read. It may take clips ahead."""


@runtime_checkable
class Summariser(Protocol):
    """A captioner that can also sum up a text, as a model on a server can."""

    @property
    def identity(self) -> str: ...

    def summary(self, text: str) -> str:
        """Returns a few sentences on what `text` tells, or "" if the model gives none."""
