"""A user's own dataset: `videos/` beside one captions file."""

import hashlib
import logging
import re
from dataclasses import replace
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations import Row, read_rows
from preprocessing.datasets.annotations.fields import part_id
from preprocessing.datasets.dataset import Dataset, assemble, some
from preprocessing.datasets.matching import Videos
from preprocessing.video.excerpts import Span, excerpt_path
from preprocessing.video.filenames import clip_id, video_id

log = logging.getLogger("cutline")
_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_TIMES_IN_ID = re.compile(r"(.+)_(\d+)_(\d+)")  # As in VATEX and MSVD.


def load(data_dir: Path | None) -> Dataset:
    if data_dir is None:
        raise CutlineError("--dataset=folder needs --data-dir: videos/ beside a captions file")
    sources = {
        path: [replace(row, split=row.split or split) if split else row for row in read_rows(path)]
        for path, split in _captions_files(data_dir).items()
    }
    named = (child for child in sorted(data_dir.iterdir()) if child.name.lower() == "videos")
    every = [row for rows in sources.values() for row in rows]
    videos = Videos(next(named, data_dir), {row.clip for row in every})
    clips = Clips(videos)
    sources = {
        path: clips.matched(path, _unswapped(path, rows, videos)) for path, rows in sources.items()
    }
    # Where the file names splits, a clip that it leaves out must not be scored as one of them.
    has_splits = any(row.split for row in every)

    def split_of(clip: str) -> str:
        return "train" if has_splits else _hashed(clips.wholes[clip])

    return assemble("folder", sources, clips.spare() | clips.videos, split_of, clips.problems)


def _unswapped(path: Path, rows: list[Row], videos: Videos) -> list[Row]:
    """Ids of several words and captions of one look alike, but only ids name videos."""
    named = sum(video_id(row.caption) in videos.by_id for row in rows)
    if 2 * named <= len(rows) or any(videos.fitting(row.clip) or row.file for row in rows):
        return rows
    log.warning("warning: %s: its captions name the videos, so the columns are swapped", path)
    return [
        Row.of(
            row.caption, row.clip + row.suffix, row.place, row.split, row.language, span=row.span
        )
        for row in rows
    ]


def _captions_files(folder: Path) -> dict[Path, str]:
    """One file, or several that are each named after their split, with that split."""
    files = [p for p in sorted(folder.iterdir()) if p.is_file() and p.name[0] not in ".~"]
    found = [path for path in files if path.suffix.lower() in _SUFFIXES]
    found = found or [path for path in files if path.suffix.lower() in (".txt", ".xlsx")]
    if len(found) > 1:
        found = [path for path in found if path.stem.lower() == "captions"] or found
    if len(found) == 1:
        return {found[0]: ""}
    splits = {path: _SPLIT_IN_NAME.findall(path.stem.lower()) for path in found}
    if not found or any(len(named) != 1 for named in splits.values()):
        seen = ", ".join(path.name for path in found) or "none"
        raise CutlineError(
            f"{folder}: expected one captions file (CSV, TSV, JSON or JSON Lines), or one for "
            f"each split, such as train.csv and val.csv; found {seen}"
        )
    return {path: named[0] for path, named in splits.items()}


def _hashed(clip: str) -> str:
    """A tenth each for validation and test. A clip keeps its split as others are added."""
    tenth = int.from_bytes(hashlib.sha256(clip.encode()).digest()[:4]) % 10
    return {0: "val", 1: "test"}.get(tenth, "train")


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
