"""What a track holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

UNSURE_BELOW = 0.5
"""A text is unsure if it is more likely false than true."""


@dataclass(frozen=True)
class Cue:
    """A span of a video, in seconds on a player's clock, and what was found there.

    Attributes:
        confidence: From 0 to 1, or None where the maker has no estimate.
        details: What else its maker keeps, such as the times of words. JSON can hold it.
        edited: A person wrote or corrected the text, so no rule for a model's text applies to it.
    """

    start: float
    end: float
    text: str = ""
    confidence: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    edited: bool = False

    @property
    def is_unsure(self) -> bool:
        return not self.edited and self.confidence is not None and self.confidence < UNSURE_BELOW


@dataclass(frozen=True)
class Track:
    """A whole track.

    Attributes:
        provenance: What made it. See `TrackMaker.provenance`.
    """

    name: str
    cues: tuple[Cue, ...]
    provenance: Mapping[str, Any] = field(default_factory=dict)
