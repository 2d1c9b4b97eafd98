"""Timed texts: a caption, a cue, a track of cues, and a video's timeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

UNSURE_BELOW = 0.5
"""A caption is unsure if it is more likely false than true."""


class Caption(str):
    """A sentence, usable as the string that it is.

    Attributes:
        score: Higher is surer. Comparable only within one model.
        alternatives: The best sentences, this one first.
        confidence: From 0 to 1, the estimated chance that the sentence is true. None where
            the model has no estimate.
    """

    score: float
    alternatives: tuple["Caption", ...]
    confidence: float | None

    def __new__(
        cls,
        text: str,
        score: float = 0.0,
        alternatives: Sequence["Caption"] = (),
        confidence: float | None = None,
    ) -> Self:
        caption = super().__new__(cls, text)
        caption.score, caption.alternatives = float(score), tuple(alternatives)
        caption.confidence = None if confidence is None else float(confidence)
        return caption

    @property
    def is_unsure(self) -> bool:
        return self.confidence is not None and self.confidence < UNSURE_BELOW

    @classmethod
    def best_of(
        cls, texts: Sequence[str], scores: Sequence[float] | Any, confidence: float | None = None
    ) -> "Caption":
        """From a ranked list, whose unused places are empty. If all are, so is the caption."""
        ranked = [cls(text, score) for text, score in zip(texts, scores, strict=True) if text]
        if not ranked:
            return cls("", confidence=0.0)
        return cls(ranked[0], ranked[0].score, ranked, confidence)


@dataclass(frozen=True)
class Cue:
    """A span of a video, in seconds on a player's clock, and what was found there.

    Attributes:
        confidence: From 0 to 1, or None where the maker has no estimate.
        details: What else its maker keeps, such as the times of words. JSON can hold it.
        edited: A person wrote or corrected the text, so it is given word for word.
    """

    start: float
    end: float
    text: str = ""
    confidence: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)
    edited: bool = field(default=False, repr=False)

    @classmethod
    def of(cls, caption: Caption, start: float, end: float, **details: Any) -> Self:
        """Returns a cue that keeps the caption's score and alternatives in its details."""
        alternatives = [[str(other), other.score] for other in caption.alternatives]
        ranking = {"score": caption.score, "alternatives": alternatives}
        return cls(start, end, str(caption), caption.confidence, {**ranking, **details})

    @property
    def caption(self) -> Caption:
        """The text, with its confidence and any score and alternatives."""
        alternatives = [Caption(*other) for other in self.details.get("alternatives", ())]
        return Caption(self.text, self.details.get("score", 0.0), alternatives, self.confidence)

    @property
    def is_unsure(self) -> bool:
        return not self.edited and self.caption.is_unsure


@dataclass(frozen=True)
class Track:
    """A whole track.

    Attributes:
        provenance: What made it. See `TrackMaker.provenance`.
    """

    name: str
    cues: tuple[Cue, ...]
    provenance: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Timeline:
    """A caption for the whole video, and a cue for each scene, in order and without gaps."""

    caption: Caption
    segments: tuple[Cue, ...]


def clock(seconds: float, mark: str = ".") -> str:
    """Returns a time as subtitles write it, such as 01:02:03.400."""
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{mark}{milliseconds:03d}"
