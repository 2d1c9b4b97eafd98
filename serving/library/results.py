"""What indexing, searching and asking return."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError, VideoError


class ConflictError(CutlineError):
    """Someone else has changed a cue's text to `current` since it was shown."""

    def __init__(self, current: str) -> None:
        super().__init__(f"someone else has changed this text to {current!r}")
        self.current = current


@dataclass(frozen=True)
class Moment:
    """A scene that fits a query.

    Attributes:
        video: The file's absolute path, as it was when last indexed.
        start, end: In seconds, as a player counts them. Where words that are said or written
            matched, they are those words' times.
        caption: The model's sentence for the scene, or its correction.
        score: Higher fits better. Comparable only among the results of one query.
        time: When the frame that fits best is shown.
        scene: The scene's number in its index.
        fits: Whether it seems to be what was asked for, and not merely the nearest thing.
        matched: Why it was found: any of "picture", "caption", "speech", "text" and "name".
        quote: The words that matched, if any did.
        video_id: The video's number in its index.
        original: The model's caption, if `caption` is a correction.
        confidence: The model's in its caption, from 0 to 1. None if a person has corrected it.
    """

    video: Path
    start: float
    end: float
    caption: str
    score: float
    time: float
    scene: int
    fits: bool = True
    matched: tuple[str, ...] = ()
    quote: str | None = None
    video_id: int = 0
    original: str | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class IndexedVideo:
    """A file in an index.

    Attributes:
        id: The video's number, which copies share, and which outlives a move.
        duration: The second at which its last scene ends.
        scenes: How many it has.
        caption, poster: The caption of a scene that can stand for it, and a time in that scene.
        tracks: The names of those that the index holds.
        edits: How many of its cues people have edited.
        damage: What was wrong with it, if only a part could be read.
        confidence: The model's in `caption`. None if a person has corrected it.
        digest: The SHA-256 of the file.
    """

    id: int
    path: Path
    duration: float
    scenes: int
    caption: str
    poster: float
    tracks: tuple[str, ...]
    edits: int
    damage: str | None
    confidence: float | None
    digest: str


@dataclass(frozen=True)
class IndexedCue:
    """A cue of any track. If a person has edited `text`, `original` is the model's."""

    id: int
    start: float
    end: float
    text: str
    confidence: float | None
    original: str | None
    details: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        """Without the `details`, which are its maker's own."""
        return {name: value for name, value in vars(self).items() if name != "details"}


@dataclass
class IndexReport:
    """What one run did with a folder's videos.

    Attributes:
        index: The folder that holds the index.
        added: New or changed files, which the model watched.
        recognised: Files that were moved, copied or touched, whose contents were known already.
        unchanged: Files that were not even opened.
        removed: Files that are no longer where they were, and were not found elsewhere.
        failed: For each file that cannot be read, the reason.
        updated: Files that were known, and gained a track or had one made again.
        away: Files behind a link or in a folder that cannot be reached. They are still found.
        left_out: Why each track that was wanted could not be made.
        passed_over: How many files are no videos, by their suffix.
    """

    index: Path
    added: list[Path] = field(default_factory=list)
    recognised: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    removed: list[Path] = field(default_factory=list)
    failed: list[VideoError] = field(default_factory=list)
    updated: list[Path] = field(default_factory=list)
    away: list[Path] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    passed_over: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """A passage of the track "speech" or "text", or one of the "scenes" with its caption."""

    video: Path
    start: float
    end: float
    track: str
    text: str


@dataclass(frozen=True)
class Answer:
    """What a question gets. Where nothing bears on it, `answer` is None and `evidence` is empty."""

    question: str
    answer: str | None
    evidence: tuple[Evidence, ...]

    def as_json(self) -> dict[str, Any]:
        evidence = [{**asdict(piece), "video": str(piece.video)} for piece in self.evidence]
        return {"question": self.question, "answer": self.answer, "evidence": evidence}
