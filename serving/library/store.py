"""Reads and writes an index's videos: their files, their tracks, and their frames' vectors."""

import json
import os
import re
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from preprocessing.vectors import unit
from preprocessing.video.identity import Stamp
from serving.library import fulltext, meanings, pictures
from serving.library.codes import Block, CodeTable
from serving.library.database import SCENES, Database, path_of
from serving.library.fulltext import Line
from serving.library.pictures import WIDTH
from tracks.cues import Cue, Track
from tracks.words import prepared, storable

DAYS_KEPT = 30  # A video that has no file any more is recognised if it turns up within these.
SCENE_CODES = CodeTable("codes", WIDTH)  # Of the scenes that have a file in reach.
# The intersection over union from which a new cue takes an edit. A caption holds for most of its
# scene, but corrected speech would hide some words of a longer cue.
_LEAST_OVERLAP_OF_SCENES, _LEAST_OVERLAP = 0.5, 0.8
_LEAST_LIKENESS = 0.6  # The share of characters from which two readings are of one line.


class Frames(NamedTuple):
    """The frames that are kept of a scene."""

    times: np.ndarray  # [frames], on the player's clock
    vectors: np.ndarray  # [frames, width], of unit length


@dataclass
class Contents:
    """Tracks of one video. Each takes the place of the index's track of that name.

    Attributes:
        frames: Those of each cue of the scenes, if these are among the tracks.
        left_out: The provenance that each track would have had, were its extra or model at hand.
        damage: What was wrong with the video, if only a part of it could be read.
        ids: The ids that each track's cues had in an index that is being rebuilt.
    """

    tracks: dict[str, Track] = field(default_factory=dict)
    frames: Sequence[Frames] = ()
    left_out: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    damage: str | None = None
    ids: dict[str, Sequence[int]] = field(default_factory=dict)


class File(NamedTuple):
    """A row of the table `files`."""

    video: int
    stamp: Stamp
    away: bool = False
    folders: int = 0


class TrackState(NamedTuple):
    provenance: Mapping[str, Any]
    is_left_out: bool


# Videos and their files


def video_with(database: Database, digest: str) -> int | None:
    video: int | None = database.value("SELECT id FROM videos WHERE digest = ?", digest)
    return video


def digest_of(database: Database, video: int) -> str:
    return str(database.value("SELECT digest FROM videos WHERE id = ?", video))


def add_video(database: Database, digest: str, path: Path, video: int | None = None) -> int:
    """Returns the id of a new video, which has no track and no file yet."""
    query = "INSERT INTO videos (id, digest, path) VALUES (?, ?, ?) RETURNING id"
    return int(database.value(query, video, digest, os.fsencode(path)))


def prune(database: Database) -> None:
    """Drops the videos that have had no file for DAYS_KEPT, unless someone has edited them."""
    query = "SELECT id FROM videos WHERE lost < ? AND digest NOT IN (SELECT digest FROM edits)"
    for video in database.column(query, time.time() - DAYS_KEPT * 86_400):
        with database.transaction(to_write=True):
            for track in track_states(database, video):
                _clear_track(database, video, track)
            database.run("DELETE FROM videos WHERE id = ?", video)


def files_below(database: Database, folder: Path) -> dict[Path, File]:
    prefix = os.fsencode(folder).rstrip(b"/")
    return _files(database, "path > ? AND path < ?", prefix + b"/", prefix + b"0")


def files_of(database: Database, video: int) -> dict[Path, File]:
    """Returns a video's files in order, those that are away included."""
    return _files(database, "video = ?", video)


def paths_in_reach(database: Database, video: int) -> list[Path]:
    return [path for path, file in files_of(database, video).items() if not file.away]


def video_at(database: Database, path: Path) -> int | None:
    video: int | None = database.value("SELECT video FROM files WHERE path = ?", os.fsencode(path))
    return video


def folders_named(path: Path, indexed: Path) -> int:
    """Returns how many folders above a file are searched by name: up to the `indexed` one."""
    return len(path.parts) - max(len(indexed.parts), 2)


def link_file(database: Database, path: Path, file: File) -> None:
    """Records that `path` holds this video, and no longer any other."""
    with database.transaction(to_write=True):
        before = _remove_file(database, path)
        query = "INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
        row = os.fsencode(path), file.video, *file.stamp, file.away, file.folders, _sort_key(path)
        fulltext.add_name(database, database.value(query, *row), path, file.folders)
        for video in {file.video, before or file.video}:
            _follow_files(database, video)


def forget_file(database: Database, path: Path) -> None:
    """Its video stays for a while, in case it turns up elsewhere."""
    with database.transaction(to_write=True):
        if video := _remove_file(database, path):
            _follow_files(database, video)


def _files(database: Database, condition: str, *values: object) -> dict[Path, File]:
    query = f"SELECT path, video, size, modified, away, folders FROM files WHERE {condition}"
    rows = database.rows(f"{query} ORDER BY path", *values)
    return {
        path_of(path): File(video, Stamp(size, modified), bool(away), folders)
        for path, video, size, modified, away, folders in rows
    }


def _remove_file(database: Database, path: Path) -> int | None:
    """Returns the video that the file held."""
    query = "DELETE FROM files WHERE path = ? RETURNING id, video"
    for file, video in database.rows(query, os.fsencode(path)):
        fulltext.remove_name(database, file)
        return int(video)
    return None


def _follow_files(database: Database, video: int) -> None:
    """Marks a video that has no file as lost, and lets its scenes be found if one is in reach."""
    files, reachable = files_of(database, video), paths_in_reach(database, video)
    if files:
        query = "UPDATE videos SET path = ?, lost = NULL, newest_when_lost = NULL WHERE id = ?"
        database.run(query, os.fsencode([*reachable, *files][0]), video)
    else:
        query = """
            UPDATE videos SET lost = ?, newest_when_lost = (SELECT max(id) FROM videos)
            WHERE id = ? AND lost IS NULL
        """
        database.run(query, time.time(), video)
    scenes = cue_ids(database, video, SCENES)
    if not reachable:
        SCENE_CODES.remove(database, scenes)
    elif new := SCENE_CODES.absent(database, scenes):
        SCENE_CODES.add(database, scene_codes(np.array(new), mean_vectors(database, new)))


def _sort_key(path: Path) -> bytes:
    """Puts s2 before s10, in any case, and a folder's files before the folders in it."""

    def natural(name: str) -> bytes:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), prepared(name))
        return padded.encode() + b"\0" + os.fsencode(name) + b"\0"

    folders = b"".join(b"\2" + natural(name) for name in path.parent.parts)
    return folders + b"\1" + natural(path.stem) + os.fsencode(path.suffix)


# Tracks


def put(database: Database, video: int, contents: Contents) -> None:
    """Adds tracks, or replaces them. People's edits move to the new cues at their times."""
    with database.transaction(to_write=True):
        for name, provenance in contents.left_out.items():
            query = (
                "INSERT INTO tracks VALUES (?, ?, ?3, NULL) "
                "ON CONFLICT DO UPDATE SET provenance = ?3 WHERE checksum IS NULL"
            )
            database.run(query, video, name, json.dumps(provenance))
        for name, track in contents.tracks.items():
            _clear_track(database, video, name)
            ids = _insert_cues(database, video, name, track.cues, contents.ids.get(name))
            if name == SCENES:
                _write_frames(database, ids, contents.frames)
                damage = contents.damage and storable(contents.damage)
                database.run("UPDATE videos SET damage = ? WHERE id = ?", damage, video)
            query = "REPLACE INTO tracks VALUES (?, ?, ?, NULL)"
            database.run(query, video, name, json.dumps(track.provenance))
            _finish_track(database, video, name)


def apply_edits(database: Database, video: int, track: str) -> None:
    """Makes a track show, and be found by, the edits as they now stand."""
    if track in track_names(database, video):
        fulltext.remove_track(database, video, track)
        _finish_track(database, video, track)


def track_states(database: Database, video: int) -> dict[str, TrackState]:
    query = "SELECT name, provenance, checksum IS NULL FROM tracks WHERE video = ?"
    with database.explained():
        return {
            name: TrackState(json.loads(provenance), bool(is_left_out))
            for name, provenance, is_left_out in database.rows(query, video)
        }


def set_provenance(database: Database, video: int, track: str, provenance: object) -> None:
    query = "UPDATE tracks SET provenance = ? WHERE video = ? AND name = ?"
    database.run(query, json.dumps(provenance), video, track)


def track_names(database: Database, video: int) -> list[str]:
    """Returns the tracks that the index has of a video."""
    return database.column("SELECT name FROM tracks WHERE video = ? AND checksum NOT NULL", video)


def cue_ids(database: Database, video: int, track: str) -> list[int]:
    return database.column("SELECT id FROM cues WHERE video = ? AND track = ?", video, track)


def read(database: Database, video: int, names: Sequence[str]) -> Contents:
    """Returns those tracks as their makers gave them, without edits."""
    contents = Contents(damage=database.value("SELECT damage FROM videos WHERE id = ?", video))
    for name, (provenance, is_left_out) in track_states(database, video).items():
        if name in names and not is_left_out:
            rows = _cue_rows(database, video, name)
            with database.explained():
                cues = tuple(
                    Cue(start, end, text, confidence, json.loads(details or "{}"))
                    for _, start, end, text, confidence, details in rows
                )
            contents.tracks[name] = Track(name, cues, provenance)
            contents.ids[name] = [row[0] for row in rows]
    if scenes := contents.ids.get(SCENES):
        frames = read_frames(database, scenes)
        contents.frames = [frames[scene] for scene in scenes]
    return contents


def check_track(database: Database, video: int, track: str) -> None:
    query = "SELECT checksum FROM tracks WHERE video = ? AND name = ?"
    if database.value(query, video, track) != _checksum(database, video, track):
        raise database.damaged("a checksum has changed")


def _insert_cues(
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


def _finish_track(database: Database, video: int, track: str) -> None:
    _attach_edits(database, video, track)
    fulltext.add_track(database, video, track)
    meanings.queue_track(database, video, track)
    query = "UPDATE tracks SET checksum = ? WHERE video = ? AND name = ?"
    database.run(query, _checksum(database, video, track), video, track)
    if track == SCENES:
        _follow_files(database, video)


def _clear_track(database: Database, video: int, track: str) -> None:
    if track == SCENES:
        SCENE_CODES.remove(database, cue_ids(database, video, track))
    meanings.remove_track(database, video, track)
    fulltext.remove_track(database, video, track)
    database.run("DELETE FROM cues WHERE video = ? AND track = ?", video, track)


def _cue_rows(database: Database, video: int, track: str) -> list[Any]:
    columns = "id, start, end, text, confidence, details"
    query = f"SELECT {columns} FROM cues WHERE video = ? AND track = ? ORDER BY id"
    return database.rows(query, video, track)


def _checksum(database: Database, video: int, track: str) -> int:
    """SQLite notices a broken page, but not a changed value."""
    checksum = zlib.crc32(ascii(_cue_rows(database, video, track)).encode())
    query = """
        SELECT CAST(times AS BLOB), CAST(vectors AS BLOB), CAST(vector AS BLOB)
        FROM cues JOIN frames ON frames.scene = id JOIN means ON means.scene = id
        WHERE video = ? AND track = ? ORDER BY start, id
    """
    for blobs in database.rows(query, video, track) if track == SCENES else ():
        for blob in filter(None, blobs):
            checksum = zlib.crc32(blob, checksum)
    return checksum


# The cue that each edit belongs to


def likeness(one: str, other: str) -> float:
    """Returns the share of their characters that two texts have in common."""
    return SequenceMatcher(None, one.casefold(), other.casefold(), autojunk=False).ratio()


def _attach_edits(database: Database, video: int, track: str) -> None:
    """Gives a cue to each edit that has none: the one at its times, or else a new one."""
    loose = """
        SELECT edits.id, start, end, original FROM videos JOIN edits USING (digest)
        WHERE videos.id = ? AND track = ? AND cue IS NULL ORDER BY start, saved
    """
    unedited = """
        SELECT id, start, end, text FROM edited_cues
        WHERE video = ? AND track = ? AND start <= ? AND end >= ? AND original IS NULL
    """
    for edit in map(Line._make, database.rows(loose, video, track)):
        near = map(Line._make, database.rows(unedited, video, track, edit.end, edit.start))
        scores = {
            cue.id: _overlap(edit, cue) + likeness(edit.text, cue.text)
            for cue in near
            if _is_same_cue(track, edit, cue)
        }
        cue = max(scores, key=scores.__getitem__, default=None)
        query = "UPDATE edits SET cue = ? WHERE id = ?"
        database.run(query, cue or _add_cue(database, video, track, edit), edit.id)


def _is_same_cue(track: str, edit: Line, cue: Line) -> bool:
    if track == "text":  # Several lines are on the screen at once.
        return likeness(edit.text, cue.text) >= _LEAST_LIKENESS
    if track == SCENES:
        return _overlap(edit, cue) >= _LEAST_OVERLAP_OF_SCENES
    return _overlap(edit, cue) >= _LEAST_OVERLAP or edit.text == cue.text


def _overlap(one: Line, other: Line) -> float:
    """Returns the intersection over union."""
    union = max(one.end, other.end) - min(one.start, other.start)
    return (min(one.end, other.end) - max(one.start, other.start)) / union if union else 1.0


def _add_cue(database: Database, video: int, track: str, edit: Line) -> int:
    """A new scene is given the vectors of the one that is shown at its middle."""
    query = "SELECT id FROM cues WHERE video = ? AND track = ? ORDER BY max(start - ?3, ?3 - end)"
    nearest = database.value(f"{query} LIMIT 1", video, track, (edit.start + edit.end) / 2)
    query = "INSERT INTO cues (video, track, start, end, text) VALUES (?, ?, ?, ?, ?) RETURNING id"
    cue = int(database.value(query, video, track, edit.start, edit.end, edit.text))
    if track == SCENES:
        for table, columns in ("frames", "times, vectors"), ("means", "vector"):
            query = f"INSERT INTO {table} SELECT ?, {columns} FROM {table} WHERE scene = ?"
            database.run(query, cue, nearest)
    return cue


# The scenes' vectors, which are stored as 16-bit floats


def read_frames(database: Database, scenes: Iterable[int]) -> dict[int, Frames]:
    wanted = set(scenes)
    query = "SELECT scene, times, vectors FROM frames JOIN json_each(?) ON scene = value"
    found = {}
    for scene, times, vectors in database.rows(query, json.dumps(sorted(wanted))):
        count = len(times) // 8 if isinstance(times, bytes) else 0
        floats = _floats(database, vectors, count)
        found[scene] = Frames(np.frombuffer(times, "<f8", count), floats)
    if len(found) < len(wanted):
        raise database.damaged("a scene has no vectors")
    return found


def mean_vectors(database: Database, scenes: Sequence[int]) -> np.ndarray:
    """Returns [scenes, width], for one scene or more."""
    query = "SELECT CAST(vector AS BLOB) FROM json_each(?) CROSS JOIN means ON scene = value"
    packed = database.column(query, json.dumps(scenes))
    return _floats(database, b"".join(filter(None, packed)), len(scenes))


def scene_codes(scenes: np.ndarray, means: np.ndarray) -> Block:
    """Bit n says whether a scene's mean vector is above the average picture's in dimension n."""
    return Block.of(scenes, means - pictures.centre(), pictures.excess_hubness(means))


def _write_frames(database: Database, scenes: Sequence[int], by_scene: Sequence[Frames]) -> None:
    for scene, frames in zip(scenes, by_scene, strict=True):
        times, vectors = np.asarray(frames.times, "<f8"), np.asarray(frames.vectors, "<f2")
        # The mean is that of the rounded vectors, so that a rebuilt index has the very same one.
        mean = unit(vectors.sum(0, np.float32)).astype("<f2")
        query = "INSERT INTO frames VALUES (?, ?, ?)"
        database.run(query, scene, times.tobytes(), vectors.tobytes())
        database.run("INSERT INTO means VALUES (?, ?)", scene, mean.tobytes())


def _floats(database: Database, packed: object, rows: int) -> np.ndarray:
    if not rows or not isinstance(packed, bytes) or len(packed) != 2 * WIDTH * rows:
        raise database.damaged("a scene's vectors are incomplete")
    return np.frombuffer(packed, "<f2").reshape(rows, WIDTH).astype(np.float32)
