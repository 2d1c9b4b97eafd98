"""What captioning returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self


class Caption(str):
    """A sentence, usable as the string that it is.

    Attributes:
        score: Higher is surer. Comparable only within one model.
        alternatives: The best sentences, this one first.
    """

    score: float
    alternatives: tuple["Caption", ...]

    def __new__(cls, text: str, score: float = 0.0, alternatives: Sequence["Caption"] = ()) -> Self:
        caption = super().__new__(cls, text)
        caption.score, caption.alternatives = float(score), tuple(alternatives)
        return caption

    @property
    def caption(self) -> str:
        return str(self)

    @classmethod
    def best_of(cls, texts: Sequence[str], scores: Sequence[float] | Any) -> "Caption":
        """From a ranked list, whose unused places are empty."""
        ranked = [cls(text, score) for text, score in zip(texts, scores, strict=True) if text]
        return cls(ranked[0], ranked[0].score, ranked)


@dataclass(frozen=True)
class Segment:
    """A part of a video, in seconds from its first frame."""

    start: float
    end: float
    caption: Caption


@dataclass(frozen=True)
class Timeline:
    """A caption for the whole video, and its parts in order, without gaps."""

    caption: Caption
    segments: tuple[Segment, ...]
