"""Which videos a captions file has rows for, even if they were moved or renamed since."""

import logging
import math
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cutline._labelling.label_file import LabelFile, own_folder
from pipeline.errors import CutlineError, one_line
from pipeline.manifest import Format, fingerprint
from preprocessing.datasets.matching import Videos
from preprocessing.video.excerpts import Span
from preprocessing.video.filenames import in_utf8
from tracks.store import _state

log = logging.getLogger("cutline")
_DIGESTS = Format("labelled videos", 1)


@dataclass
class Covered:
    """How far one video's rows go: the latest of their ends, and of their middles."""

    end: float = 0.0
    middle: float = -math.inf

    def add(self, span: Span | None) -> None:
        start, end = span or (0.0, math.inf)
        self.end, self.middle = max(self.end, end), max(self.middle, (start + end) / 2)

    def lacks(self, start: float, end: float) -> bool:
        """Whether this scene comes after all rows. A row that was trimmed still covers its own."""
        return start > self.middle and (start + end) / 2 > self.end


def name_in_file(video: Path, folder: Path) -> str:
    return in_utf8(video.relative_to(folder).as_posix())


def coverage(file: LabelFile, folder: Path, videos: Sequence[Path]) -> dict[Path, Covered]:
    """Returns the videos that have rows, matched as training matches them.

    The rows of a video that training would no longer find get its new name first.
    """
    sources = Videos(folder, {row.clip for row in file.rows})

    def matched() -> dict[str, Path | None]:
        return {name: sources.find(name) for name in {row.clip + row.suffix for row in file.rows}}

    found, ledger = matched(), own_folder(file.path) / "videos.json"
    before = _stored(ledger)
    now = {_key(video, folder): digest for video in videos if (digest := _digest(video))}
    with suppress(OSError):  # Without it, a renamed video is only labelled again.
        _DIGESTS.write_file(ledger, {"digests": before | now})
    named = set(found.values())
    spare = {now.get(_key(video, folder)): video for video in videos if video not in named}
    moves = {
        name: name_in_file(spare.pop(before[name]), folder)
        for name in sorted(found)
        if not found[name] and name in before and before[name] in spare
    }
    if moves:
        file.rename(moves)
        found = matched()
    for old, new in moves.items():
        log.info("%s", one_line(f"{old} is now {new}; its rows in {file.path} have that name"))
    covered: dict[Path, Covered] = {}
    for row in file.rows:
        if video := found[row.clip + row.suffix]:
            covered.setdefault(video, Covered()).add(row.span)
    return covered


def _key(video: Path, folder: Path) -> str:
    return unicodedata.normalize("NFC", name_in_file(video, folder))


def _digest(video: Path) -> str | None:
    """Of the size and some of the bytes. A move to another disk may change the file's time."""
    with suppress(OSError):
        if video.is_file():
            size, _, sample = _state(video)
            return fingerprint([size, sample])
    return None


def _stored(ledger: Path) -> dict[str, str]:
    try:
        return dict(_DIGESTS.read_file(ledger)["digests"])
    except (CutlineError, OSError):
        return {}
