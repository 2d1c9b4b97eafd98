"""Opens an index. One that is old or damaged is first rebuilt from all that is sound in it."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.atomic import atomic_path, locked
from pipeline.errors import CorruptError, CutlineError, one_line
from pipeline.home import cache_home
from pipeline.manifest import fingerprint
from preprocessing.video.identity import Stamp, video_digest
from serving.library import edits, meanings, pictures, store
from serving.library.database import (
    FILE_NAME,
    FORMAT_VERSION,
    JOURNAL_NAME,
    SCENES,
    Database,
    create_index,
    default_index,
    make_private,
    path_of,
)
from serving.library.edits import Edit
from serving.library.store import Contents, File
from tracks.cues import Cue, Track

log = logging.getLogger("cutline")
# Checking reads all of the file, so a large one is not checked by every run.
_ALWAYS_CHECKED_BYTES, _SECONDS_BETWEEN_CHECKS = 500e6, 7 * 86_400
_ROWS_AT_ONCE = 1000
_MOST_ROWS_LOST = 20_000  # After so many in a row, the rest of a damaged table is given up.
_UNREADABLE = CorruptError, TypeError, ValueError


def index_exists(file: Path) -> bool:
    return file.exists() or _index_in_cache(file) is not None


def open_index(file: Path) -> Database:
    """Opens an index to search and edit it. Raises CorruptError for one that is damaged."""
    if not index_exists(file):
        raise CutlineError(f"{file.parent}: no index there; cutline index FOLDER makes one")
    if not file.exists() or _version(file) < FORMAT_VERSION:
        if file.exists() and not os.access(file.parent, os.W_OK):
            return _upgraded_copy(file)
        with _locked_privately(file.parent, wait=True):
            _bring_up_to_date(file)
    make_private(file.parent)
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
    with _locked_privately(file.parent, wait=is_rerun):
        try:
            _bring_up_to_date(file)
            with closing(Database(file)) as database:
                if repair or (not is_rerun and _is_due_for_a_check(database)):
                    check(database)
                    database.run("UPDATE about SET checked = ?", time.time())
                edits.reconcile(database)
                is_outdated = repair and weights_of(database) != pictures.weights_identity()
            if is_outdated:
                edits.keep_copy(file, "outdated")
                _rebuild(file, file, keeps_videos=False)
        except CorruptError:
            _repair(file)
        with closing(Database(file)) as database:
            pictures.check_weights(weights_of(database), file)
            yield database


def weights_of(database: Database) -> str:
    if (identity := database.value("SELECT backbone FROM about")) is None:
        raise database.damaged("it does not say what made its vectors")
    return str(identity)


def check(database: Database) -> None:
    """Reads all of the index. Raises CorruptError if any of it is damaged."""
    weights_of(database)
    if not _is_small(database):
        log.info("Checking %s for damage", one_line(database.file))
    if not _has_sound_pages(database) or database.rows("PRAGMA foreign_key_check"):
        raise database.damaged("its pages do not agree")
    for video, track in database.rows("SELECT video, name FROM tracks WHERE checksum NOT NULL"):
        store.check_track(database, video, track)
    for video in database.column("SELECT id FROM videos"):
        if SCENES not in store.track_states(database, video):
            raise database.damaged("a video has no scenes")
    store.SCENE_CODES.check(database)
    meanings.check(database)


@contextmanager
def _locked_privately(folder: Path, *, wait: bool) -> Iterator[None]:
    with locked(folder, wait=wait):
        make_private(folder)
        yield


def _bring_up_to_date(file: Path) -> None:
    if not file.exists():
        if old := _index_in_cache(file):
            log.info("Bringing the index over from %s to %s, once", old.parent, file.parent)
            make_private(old.parent)
            if not is_sound(old):
                log.warning("warning: %s is damaged, so some of it may be missing", one_line(old))
        _rebuild(old, file)
    elif _version(file) < FORMAT_VERSION:
        if is_sound(file):
            log.info("Upgrading %s to format %d, once", one_line(file), FORMAT_VERSION)
            _rebuild(file, file)
        else:
            _repair(file)


def _repair(file: Path) -> None:
    kept = edits.keep_copy(file, "damaged")
    video_count, edit_count = _rebuild(file, file)
    log.warning(
        "warning: %s was damaged, and is rebuilt with %d edits and the %d videos that were sound; "
        "index each of its folders again for the rest. The damaged file is kept as %s",
        *(one_line(file), edit_count, video_count, kept.name),
    )


def _is_due_for_a_check(database: Database) -> bool:
    last = database.value("SELECT CAST(checked AS REAL) FROM about") or 0
    return _is_small(database) or time.time() - last > _SECONDS_BETWEEN_CHECKS


def _is_small(database: Database) -> bool:
    return database.file.stat().st_size < _ALWAYS_CHECKED_BYTES


def is_sound(file: Path) -> bool:
    """Checks an index of any format, as far as the rebuilding would drop what is damaged."""
    with closing(Database(file)) as database, suppress(CorruptError):
        if database.version() > 1:
            query = "SELECT video, name FROM tracks WHERE checksum NOT NULL"
            for video, track in database.rows(query):
                store.check_track(database, video, track)
        return _has_sound_pages(database)
    return False


def _has_sound_pages(database: Database) -> bool:
    with suppress(CorruptError):
        return bool(database.value("PRAGMA integrity_check(1)") == "ok")
    return False


def _version(file: Path) -> int:
    with closing(Database(file)) as database:
        database.tolerate_damage()
        return database.version()


def _index_in_cache(file: Path) -> Path | None:
    """Returns the default index of release 0.1.0, if there is one and `file` is today's default."""
    old = cache_home() / "index" / FILE_NAME
    is_default = file.absolute() == (default_index() / FILE_NAME).absolute()
    return old if is_default and old.is_file() else None


def _upgraded_copy(file: Path) -> Database:
    """An old index in a read-only folder is searched through a copy, which takes no edits."""
    key = fingerprint([os.fspath(file.resolve()), Stamp.of(file), FORMAT_VERSION])
    copy = cache_home() / "upgraded" / key / FILE_NAME
    with _locked_privately(copy.parent, wait=True):
        if not copy.exists():
            _rebuild(file, copy)
    database = Database(copy)
    meanings.encode_queued(database)
    database.run("PRAGMA query_only = ON")
    return database


# Rebuilding


class _SalvagedVideo(NamedTuple):
    id: int
    digest: str
    path: Path
    files: dict[Path, File]
    contents: Contents


def _rebuild(source: Path | None, target: Path, *, keeps_videos: bool = True) -> tuple[int, int]:
    """Writes a new index, and returns how many videos and edits it has. No video is watched.

    The caller holds the lock of `target`'s folder.

    Args:
        source: It may be `target` itself. With None, the index has only the journal's edits.
    """
    with ExitStack() as stack:
        old = stack.enter_context(closing(Database(source))) if source else None
        reader, weights = _reader(old) if old else (None, None)
        salvaged = [*(reader.edits() if reader else ())]
        if source and source != target:
            salvaged += edits.read_journal(source.with_name(JOURNAL_NAME))[0].values()
        with atomic_path(target, overwrite=True) as draft:
            create_index(draft, (keeps_videos and weights) or pictures.weights_identity())
            with closing(Database(draft)) as new, new.transaction(to_write=True):
                for video in reader.videos() if reader and keeps_videos else ():
                    _copy_video(new, video)
                new.run("UPDATE videos SET newest_when_lost = NULL")
                edits.reconcile(new, salvaged)
                counts = "SELECT (SELECT count(*) FROM videos), (SELECT count(*) FROM edits)"
                ((video_count, edit_count),) = new.rows(counts)
    return video_count, edit_count


def _copy_video(new: Database, video: _SalvagedVideo) -> None:
    known = "SELECT 1 FROM videos WHERE id = ? OR digest = ?"
    if video.digest is None or new.value(known, video.id, video.digest):
        return
    store.add_video(new, video.digest, video.path, video.id)
    store.put(new, video.id, video.contents)
    for path, file in video.files.items():
        store.link_file(new, path, file)


class _Reader:
    """Reads what is sound in an index of format 2 or 3."""

    def __init__(self, database: Database, version: int | None) -> None:
        self._database = database
        columns = "away, folders" if version == FORMAT_VERSION else "away, NULL"
        self._files = _files_by_video(database, columns)

    def videos(self) -> Iterator[_SalvagedVideo]:
        """Yields each video whose scenes are sound, with its other tracks that are."""
        for video, digest, path in _readable_rows(self._database, "videos", "digest, path"):
            with suppress(*_UNREADABLE):
                names = store.track_names(self._database, video)
                sound = [name for name in names if self.is_sound(video, name)]
                if SCENES in sound:
                    contents = store.read(self._database, video, sound)
                    yield _SalvagedVideo(video, digest, path_of(path), self._files[video], contents)

    def edits(self) -> Iterator[Edit]:
        for _, *row in _readable_rows(self._database, "edits", edits.COLUMNS):
            with suppress(*_UNREADABLE):
                yield Edit.from_row(row)

    def is_sound(self, video: int, track: str) -> bool:
        with suppress(CorruptError):
            store.check_track(self._database, video, track)
            return True
        return False


class _Format1Reader:
    """Format 1 has scenes only, and a correction took the place of the model's caption."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._files = _files_by_video(database, "0, NULL")
        rows = _readable_rows(database, "videos", "digest, damage")
        self._videos = {row[0]: row[1:] for row in rows}

    def videos(self) -> Iterator[_SalvagedVideo]:
        for video, (digest, damage) in self._videos.items():
            with suppress(*_UNREADABLE):
                columns = "id, start, end, iif(corrected, '', caption)"
                query = f"SELECT {columns} FROM scenes WHERE video = ? ORDER BY id"
                rows = self._database.rows(query, video)
                ids = [row[0] for row in rows]
                frames = store.read_frames(self._database, ids)
                lengths = np.concatenate([np.square(f.vectors).sum(1) for f in frames.values()])
                if np.allclose(lengths, 1, atol=0.02):
                    cues = tuple(Cue(float(a), float(b), str(text)) for _, a, b, text in rows)
                    tracks, ordered = {SCENES: Track(SCENES, cues)}, [frames[n] for n in ids]
                    contents = Contents(tracks, ordered, damage=damage, ids={SCENES: ids})
                    files = self._files[video]
                    yield _SalvagedVideo(video, digest, self._path(video), files, contents)

    def edits(self) -> Iterator[Edit]:
        columns = "video, start, end, CAST(caption AS BLOB), corrected"
        rows = _readable_rows(self._database, "scenes", columns)
        for _, video, start, end, text, is_corrected in rows:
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
            self._videos[video] = next(map(video_digest, same), f"unknown-{video}"), None
        return str(self._videos[video][0])


def _reader(old: Database) -> tuple[_Reader | _Format1Reader, str | None]:
    """Returns a reader and the weights' identity. Nobody can edit `old` until it is closed."""
    old.tolerate_damage()
    version, weights = None, None
    with suppress(CutlineError):
        old.run("BEGIN IMMEDIATE")
    with suppress(CutlineError):
        version = old.value("PRAGMA user_version")
        weights = old.value("SELECT CAST(backbone AS TEXT) FROM about")
    return _Format1Reader(old) if version == 1 else _Reader(old, version), weights


def _files_by_video(database: Database, away_and_folders: str) -> dict[int, dict[Path, File]]:
    """Older formats do not say which folder was indexed, so all below the common one are named."""
    columns = f"path, video, size, modified, {away_and_folders}"
    rows = {
        path_of(path): row
        for _, path, *row in _readable_rows(database, "files", columns)
        if isinstance(path, bytes) and path.startswith(b"/") and b"\0" not in path
    }
    common = Path(os.path.commonpath([path.parent for path in rows] or [Path("/")]))
    files: dict[int, dict[Path, File]] = defaultdict(dict)
    for path, (video, size, modified, is_away, folders) in rows.items():
        named = folders if isinstance(folders, int) else store.folders_named(path, common)
        files[video][path] = File(video, Stamp(size, modified), bool(is_away), named)
    return files


def _readable_rows(database: Database, table: str, columns: str) -> Iterator[Any]:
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
