"""Reads whatever is sound in an index of any format, so that a new one can be made of it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import CorruptError
from pipeline.manifest import file_digest
from serving.library import _edits, _frames, _store
from serving.library._contents import SCENES, Contents, Stamp, path_of
from serving.library._database import Database
from serving.library._files import File
from serving.library._journal import Edit
from tracks.cues import Cue, Track

_ROWS_AT_ONCE = 1000
_MOST_ROWS_LOST = 20_000  # After so many in a row, the rest of a table is given up.
_UNREADABLE = CorruptError, TypeError, ValueError


class Salvaged(NamedTuple):
    id: int
    digest: str
    path: Path
    files: dict[Path, File]
    contents: Contents


class Format2:
    def __init__(self, database: Database) -> None:
        self._database = database

    def videos(self) -> Iterator[Salvaged]:
        """Yields each video whose scenes are sound, with its other tracks that are."""
        files = _files_by_video(self._database, "away")
        for video, digest, path in _readable(self._database, "videos", "digest, path"):
            with suppress(*_UNREADABLE):
                names = _store.made(self._database, video, left_out=False)
                sound = [name for name in names if self._is_sound(video, name)]
                if SCENES in sound:
                    contents = _store.read(self._database, video, sound)
                    yield Salvaged(video, digest, path_of(path), files[video], contents)

    def edits(self) -> Iterator[Edit]:
        for _, *row in _readable(self._database, "edits", _edits.COLUMNS):
            with suppress(*_UNREADABLE):
                yield _edits.from_row(row)

    def _is_sound(self, video: int, track: str) -> bool:
        with suppress(CorruptError):
            _store.check_track(self._database, video, track)
            return True
        return False


class Format1:
    """It has scenes only, and a correction took the place of the model's caption."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._files = _files_by_video(database, "0")
        self._videos = {row[0]: row[1:] for row in _readable(database, "videos", "digest, damage")}

    def videos(self) -> Iterator[Salvaged]:
        for video, (digest, damage) in self._videos.items():
            with suppress(*_UNREADABLE):
                columns = "id, start, end, iif(corrected, '', caption)"
                query = f"SELECT {columns} FROM scenes WHERE video = ? ORDER BY id"
                rows = self._database.rows(query, video)
                ids = [row[0] for row in rows]
                frames = _frames.read(self._database, ids)
                lengths = np.concatenate([np.square(f.vectors).sum(1) for f in frames.values()])
                if np.allclose(lengths, 1, atol=0.02):
                    cues = tuple(Cue(float(a), float(b), str(text)) for _, a, b, text in rows)
                    tracks, ordered = {SCENES: Track(SCENES, cues)}, [frames[n] for n in ids]
                    contents = Contents(tracks, ordered, damage=damage, ids={SCENES: ids})
                    yield Salvaged(video, digest, self._path(video), self._files[video], contents)

    def edits(self) -> Iterator[Edit]:
        columns = "video, start, end, CAST(caption AS BLOB), corrected"
        for _, video, start, end, text, is_corrected in _readable(
            self._database, "scenes", columns
        ):
            with suppress(*_UNREADABLE):
                if is_corrected and text:
                    span, texts = (float(start), float(end)), (text.decode(errors="replace"),)
                    path = os.fspath(self._path(video))
                    yield Edit(self._digest(video), SCENES, *span, "", texts, path, 0)

    def _path(self, video: int) -> Path:
        """Format 1 forgot where a video had been, once it was gone."""
        return min(self._files[video], default=Path(f"unknown-video-{video}"))

    def _digest(self, video: int) -> str:
        if video not in self._videos:
            same = (path for path, file in self._files[video].items() if file.stamp.matches(path))
            self._videos[video] = next(map(file_digest, same), f"unknown-{video}"), None
        return str(self._videos[video][0])


def _files_by_video(database: Database, away: str) -> dict[int, dict[Path, File]]:
    files: dict[int, dict[Path, File]] = defaultdict(dict)
    rows = _readable(database, "files", f"path, video, size, modified, {away}")
    for _, path, video, size, modified, is_away in rows:
        if isinstance(path, bytes) and b"\0" not in path:
            files[video][path_of(path)] = File(video, Stamp(size, modified), bool(is_away))
    return files


def _readable(database: Database, table: str, columns: str) -> Iterator[Any]:
    """Yields the rowid and `columns` of each row that can be read, stepping over the others."""
    query = f"SELECT rowid, {columns} FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT ?"
    first, count, lost = 0, _ROWS_AT_ONCE, 0
    while lost < _MOST_ROWS_LOST:
        try:
            rows = database.rows(query, first, count)
        except CorruptError:
            first, count, lost = (first + 1, 1, lost + 1) if count == 1 else (first, 1, lost)
            continue
        if not rows:
            return
        yield from rows
        first, lost = max(first, rows[-1][0]) + 1, 0
