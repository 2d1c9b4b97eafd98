"""The index as a file: where it lies, its tables, and how it is made and opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pipeline.atomic import atomic_path
from pipeline.cache import cache_home
from pipeline.errors import CorruptError, CutlineError

FORMAT_VERSION = 1
FILE_NAME = "cutline-index.sqlite"
_APPLICATION_ID = int.from_bytes(b"CutL")
_SECONDS_TO_WAIT = 60

# A video is a file's contents, so a file that is moved or copied needs only a row of `files`.
# A scene's number is never used again: a reader keeps up by loading the numbers above its last.
# The journal is SQLite's default, since a write-ahead log works neither on a network drive nor
# in a folder that is read-only. Words have a plain table: TensorFlow brings a SQLite without FTS5,
# and Python uses that one in any process that imported TensorFlow first.
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
BEGIN;
CREATE TABLE about (backbone TEXT NOT NULL);
CREATE TABLE videos (id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, damage TEXT);
CREATE TABLE files (
    path BLOB PRIMARY KEY, video INTEGER NOT NULL REFERENCES videos, size INTEGER, modified INTEGER
);
CREATE TABLE scenes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE,
    start REAL, end REAL, caption TEXT, corrected INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE means (scene INTEGER PRIMARY KEY REFERENCES scenes ON DELETE CASCADE, vector BLOB);
CREATE TABLE frames (
    scene INTEGER PRIMARY KEY REFERENCES scenes ON DELETE CASCADE, times BLOB, vectors BLOB
);
CREATE INDEX files_of_video ON files (video);
CREATE INDEX scenes_of_video ON scenes (video, start);
CREATE INDEX corrections ON scenes (id) WHERE corrected;
CREATE TABLE words (
    word TEXT, scene INTEGER REFERENCES scenes ON DELETE CASCADE, PRIMARY KEY (word, scene)
) WITHOUT ROWID;
CREATE INDEX words_of_scene ON words (scene);
COMMIT;
"""


def default_index() -> Path:
    return cache_home() / "index"


def file_of(index: Path | None) -> Path:
    """The database in the folder `index`, which by default is in the cache. It may be named too."""
    folder = default_index() if index is None else index
    if folder.name == FILE_NAME:
        return folder
    if folder.exists() and not folder.is_dir():
        raise CutlineError(f"{folder}: a file, but an index is a folder; choose another --index")
    return folder / FILE_NAME


def create(file: Path, backbone: str) -> None:
    with explained(file), atomic_path(file) as draft, closing(sqlite3.connect(draft)) as database:
        database.executescript(_SCHEMA)
        with database:
            database.execute("INSERT INTO about VALUES (?)", [backbone])


def connect(file: Path) -> sqlite3.Connection:
    """Refuses, without a write, whatever is not an index that this release can read."""
    if not file.exists():
        raise CutlineError(f"{file.parent}: no index there; cutline index FOLDER makes one")
    with file.open("rb") as stream:
        header = stream.read(72)  # SQLite's own, which holds the two numbers that _SCHEMA sets.
    if int.from_bytes(header[68:72]) != _APPLICATION_ID:
        raise CutlineError(f"{file}: not an index that Cutline wrote; choose another --index")
    if (version := int.from_bytes(header[60:64])) > FORMAT_VERSION:
        raise CutlineError(
            f"{file}: has format {version}, newer than this release's {FORMAT_VERSION}; "
            "upgrade Cutline"
        )
    with explained(file):
        database = sqlite3.connect(file, _SECONDS_TO_WAIT, check_same_thread=False)
        database.execute("PRAGMA foreign_keys = ON")
    return database


@contextmanager
def explained(file: Path) -> Iterator[None]:
    """Turns SQLite's errors, a full disk for one, into a line that names the file."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise CutlineError(f"{file}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise CorruptError(f"{file}: damaged ({error}); delete it and index again") from error
