"""The index as a file: where it lies, and a connection whose errors name it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw

from pipeline.errors import CorruptError, CutlineError
from pipeline.home import data_home
from serving.library._schema import APPLICATION_ID, FORMAT_VERSION, SCHEMA

FILE_NAME = "cutline-index.sqlite"
JOURNAL_NAME = "cutline-edits.jsonl"
_MILLISECONDS_TO_WAIT = 60_000
_SIGNS_OF_DAMAGE = (
    *(apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.TooBigError),
    *(UnicodeDecodeError, json.JSONDecodeError),
)


def default_index() -> Path:
    return data_home() / "index"


def file_of(index: Path | None) -> Path:
    """The database in the folder `index`, or in the default one. It may be named too."""
    folder = default_index() if index is None else index
    if folder.name == FILE_NAME:
        return folder
    if folder.exists() and not folder.is_dir():
        raise CutlineError(f"{folder}: a file, but an index is a folder; choose another --index")
    return folder / FILE_NAME


def create(file: Path, backbone: str) -> None:
    """Writes an empty index to a new file."""
    file.touch(exist_ok=False)
    with closing(Database(file)) as database, database.explained():
        database.run(SCHEMA)
        database.run("INSERT INTO about (backbone) VALUES (?)", backbone)


class Database:
    """A connection, for one thread at a time.

    Nothing else in the process may open the file: closing it would drop SQLite's locks. That goes
    for Python's own `sqlite3` too, which is another copy of SQLite, and may lack FTS5.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        with self.explained():
            flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI
            self._sql = apsw.Connection(file.absolute().as_uri(), flags)
            self._sql.set_busy_timeout(_MILLISECONDS_TO_WAIT)
            self._sql.config(apsw.SQLITE_DBCONFIG_ENABLE_FKEY, 1)

    def close(self) -> None:
        self._sql.close(force=True)

    def tolerate_damage(self) -> None:
        """Lets the sound pages of a truncated file be read."""
        self._sql.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)

    def version(self) -> int:
        """Returns the format. Refuses, without a write, a newer one and what is no index."""
        is_vouched_for = self.file.with_name(JOURNAL_NAME).exists()
        with self.explained():
            try:
                is_ours = self._sql.execute("PRAGMA application_id").get == APPLICATION_ID
            except apsw.NotADBError:
                is_ours = False
            if not is_ours and is_vouched_for:
                raise apsw.CorruptError("its header is not that of an index")
        if not is_ours:
            raise CutlineError(
                f"{self.file}: not an index that Cutline wrote; choose another --index"
            )
        if (version := int(self.value("PRAGMA user_version"))) > FORMAT_VERSION:
            raise CutlineError(
                f"{self.file}: has format {version}, newer than this release's {FORMAT_VERSION}; "
                "upgrade Cutline"
            )
        return version

    def state(self) -> object:
        """Equal to an earlier one only if nothing has been written since, by anyone."""
        return self, self.value("PRAGMA data_version"), self._sql.total_changes()

    @contextmanager
    def transaction(self, *, to_write: bool = False) -> Iterator[None]:
        """Inside it, reads see the index as it was at one instant, and writes are all or none."""
        if self._sql.in_transaction:
            yield
            return
        with self.explained():
            self._sql.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
            try:
                yield
                self._sql.execute("COMMIT")
            finally:
                if self._sql.in_transaction:
                    self._sql.execute("ROLLBACK")

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self.explained():
            return self._sql.execute(query, values or None).fetchall()

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: Any) -> Any:
        """The first cell, or None if there is no row."""
        return next(iter(self.column(query, *values)), None)

    def read_blob(self, table: str, column: str, rowid: int, into: memoryview) -> None:
        with self.explained(), self._sql.blob_open("main", table, column, rowid, False) as blob:
            blob.read_into(into)

    def run(self, query: str, *values: Any) -> None:
        self.rows(query, *values)

    def run_each(self, query: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.explained():
            self._sql.executemany(query, rows)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns SQLite's errors, a full disk for one, into a line that names the file."""
        try:
            yield
        except _SIGNS_OF_DAMAGE as error:
            raise self.damaged(error) from error
        except apsw.Error as error:
            raise CutlineError(f"{self.file}: {error}") from error

    def damaged(self, cause: object) -> CorruptError:
        return CorruptError(
            f"{self.file}: damaged ({cause}); cutline index FOLDER --repair rebuilds it, "
            "and keeps what people typed"
        )
