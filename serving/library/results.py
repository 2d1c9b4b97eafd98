"""What indexing and searching return."""

from dataclasses import dataclass, field
from pathlib import Path

from pipeline.errors import VideoError


@dataclass(frozen=True)
class Moment:
    """A scene that fits a query.

    Attributes:
        video: The file's absolute path, as it was when last indexed.
        start, end: In seconds, as a player counts them.
        caption: The model's sentence for the scene, or its correction.
        score: Higher fits better. Comparable only among the results of one query.
        time: When the frame that fits best is shown.
        scene: The scene's number in its index.
    """

    video: Path
    start: float
    end: float
    caption: str
    score: float
    time: float
    scene: int


@dataclass
class IndexReport:
    """What one run did with a folder's videos.

    Attributes:
        index: The folder that holds the index.
        added: New or changed files, which the model watched.
        recognised: Files that were moved, copied or touched, whose contents were known already.
        unchanged: Files that were not even opened.
        removed: Files that are no longer where they were.
        failed: For each file that cannot be read, the reason.
    """

    index: Path
    added: list[Path] = field(default_factory=list)
    recognised: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    removed: list[Path] = field(default_factory=list)
    failed: list[VideoError] = field(default_factory=list)
