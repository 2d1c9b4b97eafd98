"""Every read and write of an index. Each write is one transaction, so a kill loses no other."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from serving.library import _database
from serving.library._vectors import unit
from serving.library._words import key_words

_ROWS_AT_ONCE = 8192


class Stamp(NamedTuple):
    """While these two stay the same, a file is taken to be unchanged."""

    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns)

    def matches(self, path: Path) -> bool:
        try:
            return self == self.of(path)
        except OSError:
            return False


@dataclass(frozen=True)
class StoredScene:
    start: float
    end: float
    caption: str
    times: np.ndarray  # [frames]
    vectors: np.ndarray  # [frames, width], of unit length


class Store:
    """An open index, for one thread at a time."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._sql = _database.connect(file)

    def close(self) -> None:
        self._sql.close()

    @contextmanager
    def transaction(self, *, to_write: bool = False) -> Iterator[sqlite3.Connection]:
        """Inside it, reads all see the index as it was at one instant."""
        if self._sql.in_transaction:
            yield self._sql
            return
        with _database.explained(self.file), self._sql:
            self._sql.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
            yield self._sql

    def backbone(self) -> str:
        return str(self._rows("SELECT backbone FROM about")[0][0])

    def revision(self) -> int:
        """Changes whenever another connection has written."""
        return int(self._rows("PRAGMA data_version")[0][0])

    def counts(self) -> tuple[int, int]:
        """The files, and their scenes."""
        (files,), (scenes,) = self._rows(
            "SELECT count(*) FROM files "
            "UNION ALL SELECT count(*) FROM files JOIN scenes USING (video)"
        )
        return files, scenes

    # Files.

    def files(self) -> dict[Path, Stamp]:
        return _stamps(self._rows("SELECT path, size, modified FROM files"))

    def files_with(self, digest: str) -> dict[Path, Stamp]:
        query = "SELECT path, size, modified FROM files JOIN videos ON video = id WHERE digest = ?"
        return _stamps(self._rows(query, digest))

    def files_showing(self, scene: int) -> dict[Path, Stamp]:
        query = "SELECT path, size, modified FROM scenes JOIN files USING (video) WHERE id = ?"
        return _stamps(self._rows(f"{query} ORDER BY path", scene))

    def link(self, path: Path, stamp: Stamp, digest: str) -> bool:
        """Records where a video lies, if its contents are known, and says whether they are."""
        query = "REPLACE INTO files SELECT ?, id, ?, ? FROM videos WHERE digest = ?"
        with self.transaction(to_write=True) as sql:
            return sql.execute(query, [os.fsencode(path), *stamp, digest]).rowcount > 0

    def add(
        self,
        path: Path,
        stamp: Stamp,
        digest: str,
        scenes: Iterable[StoredScene],
        damage: str | None = None,
    ) -> None:
        with self.transaction(to_write=True) as sql:
            query = "INSERT INTO videos (digest, damage) VALUES (?, ?)"
            video = sql.execute(query, [digest, damage]).lastrowid
            for scene in scenes:
                number = sql.execute(
                    "INSERT INTO scenes (video, start, end, caption) VALUES (?, ?, ?, ?)",
                    [video, scene.start, scene.end, scene.caption],
                ).lastrowid
                _file_words(sql, number, scene.caption)
                mean = unit(scene.vectors.mean(0, np.float32))
                sql.execute("INSERT INTO means VALUES (?, ?)", [number, _halves(mean)])
                times = scene.times.astype("<f8").tobytes()
                sql.execute(
                    "INSERT INTO frames VALUES (?, ?, ?)", [number, times, _halves(scene.vectors)]
                )
            self.link(path, stamp, digest)

    def forget(self, paths: Iterable[Path]) -> None:
        """Their scenes are no longer found, but stay until `prune`, in case they turn up again."""
        with self.transaction(to_write=True) as sql:
            sql.executemany("DELETE FROM files WHERE path = ?", [[os.fsencode(p)] for p in paths])

    def prune(self) -> None:
        """Drops the videos that no file holds, unless someone has corrected a caption of theirs."""
        with self.transaction(to_write=True) as sql:
            sql.execute(
                "DELETE FROM videos WHERE id NOT IN (SELECT video FROM files) "
                "AND id NOT IN (SELECT video FROM scenes WHERE corrected)"
            )

    # Scenes.

    def present(self) -> np.ndarray:
        """The numbers of the scenes that some file holds."""
        return self._numbers("SELECT id FROM scenes WHERE video IN (SELECT video FROM files)")

    def means_after(self, scene: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In blocks: the numbers of later scenes, ascending, and their mean vectors."""
        query = "SELECT scene, vector FROM means WHERE scene > ? ORDER BY scene LIMIT ?"
        while rows := self._rows(query, scene, _ROWS_AT_ONCE):
            numbers, vectors = zip(*rows, strict=True)
            yield np.array(numbers), _floats(b"".join(vectors), len(rows))
            scene = numbers[-1]

    def scene(self, scene: int) -> StoredScene:
        query = "SELECT start, end, caption, times, vectors FROM scenes JOIN frames ON scene = id"
        ((start, end, caption, packed, vectors),) = self._rows(f"{query} WHERE id = ?", scene)
        times = np.frombuffer(packed, "<f8")
        return StoredScene(start, end, caption, times, _floats(vectors, len(times)))

    def neighbours(self, scene: int, seconds: float) -> list[int]:
        """The scenes of the same video that come within `seconds` of this one, itself included."""
        query = """
            SELECT other.id FROM scenes AS own JOIN scenes AS other USING (video)
            WHERE own.id = ?1 AND other.start < own.end + ?2 AND other.end > own.start - ?2
        """
        return [number for (number,) in self._rows(query, scene, seconds)]

    def damage(self, scene: int) -> str | None:
        query = "SELECT damage FROM scenes JOIN videos ON video = videos.id WHERE scenes.id = ?"
        return next((damage for (damage,) in self._rows(query, scene)), None)

    # Captions.

    def saying(self, word: str) -> np.ndarray:
        """The scenes whose caption has one of the words that `key_words` gives."""
        return self._numbers("SELECT scene AS id FROM words WHERE word = ?", word)

    def corrected(self) -> np.ndarray:
        return self._numbers("SELECT id FROM scenes WHERE corrected")

    def correct(self, scene: int, caption: str) -> bool:
        """Says whether there is such a scene."""
        query = "UPDATE scenes SET caption = ?, corrected = 1 WHERE id = ?"
        with self.transaction(to_write=True) as sql:
            if exists := sql.execute(query, [caption, scene]).rowcount > 0:
                _file_words(sql, scene, caption)
        return exists

    def corrections(self) -> list[tuple[Path, float, float, str]]:
        rows = self._rows(
            "SELECT min(path), start, end, caption FROM scenes JOIN files USING (video) "
            "WHERE corrected GROUP BY id ORDER BY 1, start"
        )
        return [(Path(os.fsdecode(path)), start, end, text) for path, start, end, text in rows]

    def _rows(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with self.transaction() as sql:
            return sql.execute(query, values).fetchall()

    def _numbers(self, query: str, *values: object) -> np.ndarray:
        # One text is several times as fast as a hundred thousand rows.
        ((listed,),) = self._rows(f"SELECT group_concat(id) FROM ({query})", *values)
        return np.fromstring(listed or "", np.int64, sep=",")


def _file_words(sql: sqlite3.Connection, scene: int | None, caption: str) -> None:
    sql.execute("DELETE FROM words WHERE scene = ?", [scene])
    sql.executemany("INSERT INTO words VALUES (?, ?)", [(w, scene) for w in key_words(caption)])


def _stamps(rows: Sequence[tuple[Any, ...]]) -> dict[Path, Stamp]:
    return {Path(os.fsdecode(path)): Stamp(size, modified) for path, size, modified in rows}


def _halves(vectors: np.ndarray) -> bytes:
    return vectors.astype("<f2").tobytes()


def _floats(halves: bytes, rows: int) -> np.ndarray:
    return np.frombuffer(halves, "<f2").reshape(rows, -1).astype(np.float32)
