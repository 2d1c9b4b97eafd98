"""The seam between the store and whatever makes a track."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from tracks.cues import Cue, Track


class TrackMaker(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def needs(self) -> tuple[str, ...]:
        """The tracks that it reads. One that the store has no maker for is left out."""

    def provenance(self, video: Path) -> Mapping[str, Any]:
        """All that the cues depend on, besides the video and the needed tracks, as JSON.

        That is the model, its weights, the options, and a number under "algorithm" that is raised
        when the code gives other results. It is asked for often, so it must be cheap.
        """

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        """Yields the cues that follow `done`, which are those that an interrupted run had kept."""
