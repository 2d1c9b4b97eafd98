"""Writes videos' tracks into an index. Each call is one transaction, so a kill loses no other."""

import json
import os
import time
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from serving.library import _anchoring, _codes, _files, _frames, _passages
from serving.library._contents import SCENES, Contents
from serving.library._database import Database
from tracks.cues import Cue, Track
from tracks.words import storable

DAYS_KEPT = 30


class Made(NamedTuple):
    provenance: Mapping[str, Any]
    is_left_out: bool


def video_with(database: Database, digest: str) -> int | None:
    video: int | None = database.value("SELECT id FROM videos WHERE digest = ?", digest)
    return video


def add_video(database: Database, digest: str, path: Path, video: int | None = None) -> int:
    """Returns the id of a new video, which has no track and no file yet."""
    query = "INSERT INTO videos (id, digest, path) VALUES (?, ?, ?) RETURNING id"
    return int(database.value(query, video, digest, os.fsencode(path)))


def put(database: Database, video: int, contents: Contents) -> None:
    """Adds tracks, or replaces them. People's edits move to the new cues."""
    with database.transaction(to_write=True):
        for name, provenance in contents.left_out.items():
            query = (
                "INSERT INTO tracks VALUES (?, ?, ?3, NULL) "
                "ON CONFLICT DO UPDATE SET provenance = ?3 WHERE checksum IS NULL"
            )
            database.run(query, video, name, json.dumps(provenance))
        for name, track in contents.tracks.items():
            _clear(database, video, name)
            ids = _insert(database, video, name, track.cues, contents.ids.get(name))
            if name == SCENES:
                _frames.write(database, ids, contents.frames)
                damage = contents.damage and storable(contents.damage)
                database.run("UPDATE videos SET damage = ? WHERE id = ?", damage, video)
            query = "REPLACE INTO tracks VALUES (?, ?, ?, NULL)"
            database.run(query, video, name, json.dumps(track.provenance))
            _finish(database, video, name)


def apply_edits(database: Database, video: int, track: str) -> None:
    """Makes a track show, and be found by, the edits as they now stand."""
    if track in made(database, video, left_out=False):
        _passages.unfile_track(database, video, track)
        _finish(database, video, track)


def made(database: Database, video: int, *, left_out: bool = True) -> dict[str, Made]:
    query = "SELECT name, provenance, checksum IS NULL FROM tracks WHERE video = ?"
    with database.explained():
        return {
            name: Made(json.loads(provenance), bool(is_left_out))
            for name, provenance, is_left_out in database.rows(query, video)
            if left_out or not is_left_out
        }


def read(database: Database, video: int, names: Sequence[str]) -> Contents:
    """Returns those tracks as their makers gave them, without edits."""
    contents = Contents(damage=database.value("SELECT damage FROM videos WHERE id = ?", video))
    for name, (provenance, _) in made(database, video, left_out=False).items():
        if name in names:
            rows = _rows(database, video, name)
            with database.explained():
                cues = tuple(
                    Cue(start, end, text, confidence, json.loads(details or "{}"))
                    for _, start, end, text, confidence, details in rows
                )
            contents.tracks[name] = Track(name, cues, provenance)
            contents.ids[name] = [row[0] for row in rows]
    if scenes := contents.ids.get(SCENES):
        frames = _frames.read(database, scenes)
        contents.frames = [frames[scene] for scene in scenes]
    return contents


def check_track(database: Database, video: int, track: str) -> None:
    query = "SELECT checksum FROM tracks WHERE video = ? AND name = ?"
    if database.value(query, video, track) != _checksum(database, video, track):
        raise database.damaged("a checksum has changed")


def prune(database: Database) -> None:
    """Drops the videos that no file has held for DAYS_KEPT, unless someone has edited them."""
    query = "SELECT id FROM videos WHERE lost < ? AND digest NOT IN (SELECT digest FROM edits)"
    for video in database.column(query, time.time() - DAYS_KEPT * 86_400):
        with database.transaction(to_write=True):
            for track in made(database, video):
                _clear(database, video, track)
            database.run("DELETE FROM videos WHERE id = ?", video)


def _insert(
    database: Database, video: int, track: str, cues: Sequence[Cue], ids: Sequence[int] | None
) -> Sequence[int]:
    last = database.value("SELECT seq FROM sqlite_sequence WHERE name = 'cues'") or 0
    ids = ids or range(last + 1, last + 1 + len(cues))
    rows = (
        (n, video, track, cue.start, cue.end, storable(cue.text), cue.confidence, _details(cue))
        for n, cue in zip(ids, cues, strict=True)
    )
    database.run_each("INSERT INTO cues VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return ids


def _details(cue: Cue) -> str | None:
    return json.dumps(cue.details, separators=(",", ":")) if cue.details else None


def _finish(database: Database, video: int, track: str) -> None:
    _anchoring.anchor(database, video, track)
    _passages.file_track(database, video, track)
    query = "UPDATE tracks SET checksum = ? WHERE video = ? AND name = ?"
    database.run(query, _checksum(database, video, track), video, track)
    if track == SCENES:
        _files.settle(database, video)


def _clear(database: Database, video: int, track: str) -> None:
    query = "SELECT id FROM cues WHERE video = ? AND track = ?"
    if cues := database.column(query, video, track):
        _codes.show(database, cues, shown=False)
        _passages.unfile_track(database, video, track)
        database.run("DELETE FROM cues WHERE video = ? AND track = ?", video, track)


def _rows(database: Database, video: int, track: str) -> list[Any]:
    columns = "id, start, end, text, confidence, details"
    query = f"SELECT {columns} FROM cues WHERE video = ? AND track = ? ORDER BY id"
    return database.rows(query, video, track)


def _checksum(database: Database, video: int, track: str) -> int:
    """SQLite notices a broken page, but not a changed value."""
    checksum = zlib.crc32(ascii(_rows(database, video, track)).encode())
    query = """
        SELECT CAST(times AS BLOB), CAST(vectors AS BLOB), CAST(vector AS BLOB)
        FROM cues JOIN frames ON frames.scene = id JOIN means ON means.scene = id
        WHERE video = ? AND track = ? ORDER BY start, id
    """
    for blobs in database.rows(query, video, track) if track == SCENES else ():
        for blob in filter(None, blobs):
            checksum = zlib.crc32(blob, checksum)
    return checksum
