"""The index as a file: where it lies, who may read it, its tables, and a connection to it."""

import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from pipeline.errors import CorruptError, CutlineError
from pipeline.home import data_home
from tracks.words import TOKENIZER

FILE_NAME = "cutline-index.sqlite"
JOURNAL_NAME = "cutline-edits.jsonl"
SPOOL_NAME = "cutline-spool-v1"
SCENES = "scenes"
FORMAT_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"CutL")
_MILLISECONDS_TO_WAIT = 60_000
_SIGNS_OF_DAMAGE = (
    *(apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.TooBigError),
    *(UnicodeDecodeError, json.JSONDecodeError),
)
_TOKENIZE = " ".join(f"'{part}'" for part in TOKENIZER)
_WORDS = f"fts5(words, content='', contentless_delete=1, tokenize=\"{_TOKENIZE}\")"

# A video is a file's contents, so a file that is moved or copied needs only a row of `files`.
# The ids of videos and cues are never used again, since links to the page hold them.
# The journal mode is SQLite's default, since a write-ahead log works neither on a network drive
# nor in a folder that is read-only.
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
BEGIN;
CREATE TABLE about (backbone TEXT NOT NULL, checked REAL NOT NULL DEFAULT 0);
CREATE TABLE videos (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL UNIQUE, damage TEXT,
    path BLOB NOT NULL,                 -- Where it was last seen.
    lost REAL,                          -- When its last file went, or NULL while it has one.
    newest_when_lost INTEGER            -- Until that run ends, a later id may be its remux.
);
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, video INTEGER NOT NULL REFERENCES videos,
    size INTEGER, modified INTEGER,
    away INTEGER NOT NULL,              -- Its folder is empty, perhaps for want of a drive.
    folders INTEGER NOT NULL,           -- How many of the folders above it are searched by name.
    sort_key BLOB NOT NULL
);
CREATE TABLE tracks (
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE, name TEXT NOT NULL,
    provenance TEXT NOT NULL,
    checksum INTEGER,                   -- NULL for a track that had to be left out.
    PRIMARY KEY (video, name)
) WITHOUT ROWID;
CREATE TABLE cues (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE, track TEXT NOT NULL,
    start REAL, end REAL, text TEXT, confidence REAL, details TEXT
);
CREATE TABLE frames (
    scene INTEGER PRIMARY KEY REFERENCES cues ON DELETE CASCADE, times BLOB, vectors BLOB
);
CREATE TABLE edits (                    -- Filed by digest, so that they need no other row.
    id INTEGER PRIMARY KEY, digest TEXT NOT NULL, track TEXT NOT NULL, start REAL, end REAL,
    original TEXT NOT NULL, texts TEXT NOT NULL, path BLOB NOT NULL, saved INTEGER NOT NULL,
    cue INTEGER UNIQUE REFERENCES cues ON DELETE SET NULL,
    UNIQUE (digest, track, start, end, original)
);
CREATE INDEX files_of_video ON files (video);
CREATE INDEX files_in_order ON files (sort_key);
CREATE INDEX cues_of_video ON cues (video, track, start);
CREATE VIEW edited_cues AS SELECT
    cues.id, video, cues.track, cues.start, cues.end, coalesce(texts ->> '$[#-1]', text) AS text,
    iif(texts IS NULL, confidence, NULL) AS confidence,
    iif(texts IS NULL, NULL, text) AS original, details
FROM cues LEFT JOIN edits ON cue = cues.id;

-- These follow from the rest, and serve only to search it.
CREATE TABLE means (scene INTEGER PRIMARY KEY REFERENCES cues ON DELETE CASCADE, vector BLOB);
CREATE TABLE codes (block INTEGER PRIMARY KEY, checksum INTEGER, packed BLOB);
CREATE INDEX checksums_of_codes ON codes (checksum);
CREATE TABLE passages (                 -- The cues from `cue` to `last`, and a CRC of their text.
    id INTEGER PRIMARY KEY, cue INTEGER NOT NULL REFERENCES cues ON DELETE CASCADE, last INTEGER,
    characters INTEGER, checksum INTEGER, vector BLOB
);
CREATE INDEX passages_of_cue ON passages (cue);
CREATE TABLE passage_codes (block INTEGER PRIMARY KEY, checksum INTEGER, packed BLOB);
CREATE INDEX checksums_of_passage_codes ON passage_codes (checksum);
CREATE TABLE unencoded (                -- The tracks whose passages are not up to date.
    video INTEGER REFERENCES videos ON DELETE CASCADE, track TEXT, PRIMARY KEY (video, track)
) WITHOUT ROWID;
CREATE VIRTUAL TABLE caption_words USING {_WORDS};
CREATE VIRTUAL TABLE cue_words USING {_WORDS};
CREATE VIRTUAL TABLE name_words USING {_WORDS};
COMMIT;
"""


def default_index() -> Path:
    return data_home() / "index"


def index_file(index: Path | None) -> Path:
    """Returns the database in the folder `index`, or in the default one. It may be named too."""
    folder = default_index() if index is None else index
    if folder.name == FILE_NAME:
        return folder
    if folder.exists() and not folder.is_dir():
        raise CutlineError(f"{folder}: a file, but an index is a folder; choose another --index")
    return folder / FILE_NAME


def create_index(file: Path, backbone: str) -> None:
    """Writes an empty index to a new file."""
    file.touch(0o600, exist_ok=False)  # SQLite gives its own side files the same mode.
    with closing(Database(file)) as database:
        database.run(_SCHEMA)
        database.run("INSERT INTO about (backbone) VALUES (?)", backbone)


def is_part_of_index(name: str) -> bool:
    """Whether Cutline gives this name to something in an index's folder."""
    is_data = any(part in name for part in (FILE_NAME, JOURNAL_NAME, SPOOL_NAME))
    return is_data or name == ".lock" or name.startswith(".partial-")


def make_private(folder: Path) -> None:
    """Shuts other users out of an index's files, and out of its folder unless that holds more."""
    with suppress(OSError):
        entries = list(folder.iterdir())
        parts = [entry for entry in entries if is_part_of_index(entry.name)]
        others = [entry for entry in entries if entry not in parts and entry.name[0] != "."]
        for path in parts if others else [folder, *parts]:
            with suppress(OSError):  # It is someone else's, or the drive has no permissions.
                if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
                    path.chmod(mode & ~0o077)


def path_of(stored: bytes) -> Path:
    """Paths are stored as bytes, since a name need not be UTF-8."""
    return Path(os.fsdecode(stored))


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

    @property
    def is_writable(self) -> bool:
        is_allowed = os.access(self.file.parent, os.W_OK) and not self._sql.readonly("main")
        return is_allowed and not self.value("PRAGMA query_only")

    def tolerate_damage(self) -> None:
        """Lets the sound pages of a truncated file be read."""
        self._sql.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)

    def version(self) -> int:
        """Returns the format. Refuses, without a write, a newer one and what is no index."""
        has_journal = self.file.with_name(JOURNAL_NAME).exists()
        with self.explained():
            try:
                is_ours = self._sql.execute("PRAGMA application_id").get == _APPLICATION_ID
            except apsw.NotADBError:
                is_ours = False
            if not is_ours and has_journal:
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
        """Returns a value that changes whenever anyone writes to the index."""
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
        """Returns the first cell, or None if there is no row."""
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
