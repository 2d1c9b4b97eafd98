"""Opens an index, after bringing it over from the cache, upgrading or repairing it if need be."""

import itertools
import logging
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pipeline.atomic import locked
from pipeline.errors import CorruptError, CutlineError, one_line
from pipeline.home import cache_home
from pipeline.manifest import fingerprint
from serving.library import _codes, _database, _edits, _rebuilding, _store, _vectors
from serving.library._contents import SCENES, Stamp
from serving.library._database import FILE_NAME, Database
from serving.library._schema import FORMAT_VERSION

log = logging.getLogger("cutline")
# Checking reads all of the file, so a large one is not checked by every run.
_ALWAYS_CHECKED_BYTES, _SECONDS_BETWEEN_CHECKS = 500e6, 7 * 86_400


def exists(file: Path) -> bool:
    return file.exists() or _left_in_the_cache(file) is not None


def open_index(file: Path) -> Database:
    """Opens an index to search and edit it. Raises CorruptError for one that is damaged."""
    if not exists(file):
        raise CutlineError(f"{file.parent}: no index there; cutline index FOLDER makes one")
    if not file.exists() or _version(file) < FORMAT_VERSION:
        if file.exists() and not os.access(file.parent, os.W_OK):
            return _upgraded_copy(file)
        with locked(file.parent, wait=True):
            _bring_up_to_date(file)
    return Database(file)


@contextmanager
def writing(file: Path, *, repair: bool = False, is_rerun: bool = False) -> Iterator[Database]:
    """Yields a sound index, new if need be, of which this process is the one writer of videos.

    Args:
        repair: Check all of it now, and start it again if it was made with other weights.
        is_rerun: This process has checked it already, and waits for another writer.
    """
    if file.exists():
        with suppress(CorruptError):
            _version(file)  # Someone else's file is refused before the lock is made.
    with locked(file.parent, wait=is_rerun):
        try:
            _bring_up_to_date(file)
            with closing(Database(file)) as database:
                if repair or (not is_rerun and _is_due_for_a_check(database)):
                    check(database)
                    database.run("UPDATE about SET checked = ?", time.time())
                _edits.reconcile(database)
                is_outdated = repair and backbone(database) != _vectors.identity()
            if is_outdated:
                _rebuilding.rebuild(file, file, _kept_name(file, "outdated"), keeps_videos=False)
        except CorruptError:
            _repair(file)
        with closing(Database(file)) as database:
            _vectors.expect(backbone(database), file)
            yield database


def backbone(database: Database) -> str:
    if (identity := database.value("SELECT backbone FROM about")) is None:
        raise database.damaged("it does not say what made its vectors")
    return str(identity)


def check(database: Database) -> None:
    """Reads all of the index. Raises CorruptError if any of it is damaged."""
    backbone(database)
    if not _is_small(database):
        log.info("Checking %s for damage", one_line(database.file))
    if not _has_sound_pages(database) or database.rows("PRAGMA foreign_key_check"):
        raise database.damaged("its pages do not agree")
    for video, track in database.rows("SELECT video, name FROM tracks WHERE checksum NOT NULL"):
        _store.check_track(database, video, track)
    for video in database.column("SELECT id FROM videos"):
        if SCENES not in _store.made(database, video):
            raise database.damaged("a video has no scenes")
    _codes.check(database)


def _bring_up_to_date(file: Path) -> None:
    if not file.exists():
        if old := _left_in_the_cache(file):
            log.info("Bringing the index over from %s to %s, once", old.parent, file.parent)
            if not _is_sound(old):
                log.warning("warning: %s is damaged, so some of it may be missing", one_line(old))
        _rebuilding.rebuild(old, file)
    elif _version(file) < FORMAT_VERSION:
        if _is_sound(file):
            log.info("Upgrading %s to format %d, once", one_line(file), FORMAT_VERSION)
            _rebuilding.rebuild(file, file)
        else:
            _repair(file)


def _repair(file: Path) -> None:
    kept = _kept_name(file, "damaged")
    videos, edits = _rebuilding.rebuild(file, file, kept)
    log.warning(
        "warning: %s was damaged, and is rebuilt with %d edits and the %d videos that were sound; "
        "index each of its folders again for the rest. The damaged file is kept as %s",
        *(one_line(file), edits, videos, kept.name),
    )


def _is_due_for_a_check(database: Database) -> bool:
    last = database.value("SELECT CAST(checked AS REAL) FROM about") or 0
    return _is_small(database) or time.time() - last > _SECONDS_BETWEEN_CHECKS


def _is_small(database: Database) -> bool:
    return database.file.stat().st_size < _ALWAYS_CHECKED_BYTES


def _is_sound(file: Path) -> bool:
    with closing(Database(file)) as database:
        return _has_sound_pages(database)


def _has_sound_pages(database: Database) -> bool:
    with suppress(CorruptError):
        return bool(database.value("PRAGMA integrity_check(1)") == "ok")
    return False


def _version(file: Path) -> int:
    with closing(Database(file)) as database:
        database.tolerate_damage()
        return database.version()


def _left_in_the_cache(file: Path) -> Path | None:
    """The default index of release 0.1.0, if `file` is today's default."""
    old = cache_home() / "index" / FILE_NAME
    is_default = file.absolute() == (_database.default_index() / FILE_NAME).absolute()
    return old if is_default and old.is_file() else None


def _upgraded_copy(file: Path) -> Database:
    """An old index in a read-only folder is searched through a copy, which takes no edits."""
    key = fingerprint([os.fspath(file.resolve()), Stamp.of(file)])
    copy = cache_home() / "upgraded" / key / FILE_NAME
    with locked(copy.parent, wait=True):
        if not copy.exists():
            _rebuilding.rebuild(file, copy)
    database = Database(copy)
    database.run("PRAGMA query_only = ON")
    return database


def _kept_name(file: Path, why: str) -> Path:
    names = (file.with_name(f"{why}-{n}-{file.name}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))
