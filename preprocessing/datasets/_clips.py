"""Turns a user's rows into clips: whole videos, or the parts that timed sentences are about."""

import re
from dataclasses import replace
from pathlib import Path

from preprocessing.datasets._matching import Videos
from preprocessing.datasets.annotations import Row
from preprocessing.datasets.annotations.fields import part_id
from preprocessing.datasets.dataset import some
from preprocessing.video.excerpts import Span, excerpt_path
from preprocessing.video.filenames import clip_id

_TIMES_IN_ID = re.compile(r"(.+)_(\d+)_(\d+)")  # As in VATEX and MSVD.


class Clips:
    """Gives rows the ids of their videos, or of the parts of them that they are about.

    Attributes:
        wholes: The id of each clip's whole video, which keeps its parts in one split.
    """

    def __init__(self, found: Videos) -> None:
        self._found = found
        self._used: set[Path] = set()
        self.videos: dict[str, Path] = {}
        self.wholes: dict[str, str] = {}
        self.problems: list[str] = []

    def matched(self, path: Path, rows: list[Row]) -> list[Row]:
        if backward := [row.place for row in rows if _is_backward(row)]:
            self.problems.append(
                f"{path}: {len(backward)} captions that do not end after they start are left out: "
                f"{some(backward)}"
            )
        rows = [row for row in rows if not _is_backward(row)]
        keys = list(zip(self._names(rows), (row.span for row in rows), strict=True))
        ids = {key: self._clip(*key) for key in dict.fromkeys(keys)}
        names = dict.fromkeys(name for name, _ in keys)
        if doubtful := [name for name in names if len(self._found.fitting(name)) > 1]:
            self.problems.append(
                f"{path}: {len(doubtful)} ids fit several files: {some(doubtful)}; of two formats "
                "the first is used, but for files in different folders write the folder too"
            )
        return [replace(row, clip=ids[key]) for row, key in zip(rows, keys, strict=True)]

    def spare(self) -> dict[str, Path]:
        """The videos that no row names."""
        used = self._used | {path.parent for path in self._used}
        paths = (path for paths in self._found.by_id.values() for path in paths)
        return {self._found.id_of(path): path for path in paths if path not in used}

    def _names(self, rows: list[Row]) -> list[str]:
        """A name beside the id may be the video's, or a title: whichever finds more is used."""
        ids = [row.clip + row.suffix for row in rows]
        if not any(row.file for row in rows):
            return ids
        files = [row.file or clip for row, clip in zip(rows, ids, strict=True)]
        there = {name for name in {*ids, *files} if self._found.find(name)}
        by_file, by_id = (sum(name in there for name in names) for names in (files, ids))
        return files if by_file >= max(by_id, 1) else ids

    def _clip(self, name: str, span: Span | None) -> str:
        written = clip_id(name)
        if span and (cut := self._found.find(part_id(written, span))):  # It has its own file.
            return self._add(self._found.id_of(cut), written, cut, None)
        if video := self._found.find(name):
            whole = self._found.id_of(video)
            return self._add(part_id(whole, span), whole, video, span)
        timed = _TIMES_IN_ID.fullmatch(written)
        if timed and int(timed[2]) < int(timed[3]) and (video := self._found.find(timed[1])):
            return self._add(written, timed[1], video, (float(timed[2]), float(timed[3])))
        return self._add(part_id(written, span), written, None, None)

    def _add(self, clip: str, whole: str, video: Path | None, span: Span | None) -> str:
        self.wholes[clip] = whole
        if video:
            self._used.add(video)
            self.videos[clip] = excerpt_path(video, span) if span else video
        return clip


def _is_backward(row: Row) -> bool:
    return row.span is not None and row.span[1] <= row.span[0]
