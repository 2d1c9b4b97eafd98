"""What captioning returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from serving._tracks.cues import UNSURE_BELOW


class Caption(str):
    """A sentence, usable as the string that it is.

    Attributes:
        score: Higher is surer. Comparable only within one model.
        alternatives: The best sentences, this one first.
        confidence: From 0 to 1, the estimated chance that the sentence is true. It is None only
            from a server whose export was made before models had one.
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

    @property
    def caption(self) -> str:
        return str(self)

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
class Segment:
    """A part of a video, in seconds from its first frame."""

    start: float
    end: float
    caption: Caption

    @property
    def confidence(self) -> float | None:
        return self.caption.confidence


@dataclass(frozen=True)
class Timeline:
    """A caption for the whole video, and its parts in order, without gaps."""

    caption: Caption
    segments: tuple[Segment, ...]
