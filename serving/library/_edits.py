"""People's edits to any track. They are stored apart from the model's text, and can be undone."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from serving.library import _journal, _store
from serving.library._contents import SCENES, path_of
from serving.library._database import Database
from serving.library._journal import Edit
from serving.library.results import ConflictError

COLUMNS = "digest, track, start, end, original, texts, path, saved"


def edit(database: Database, cue: int, text: str, expected: str | None = None) -> None:
    with database.transaction(to_write=True):
        stored, by_model = _of_cue(database, cue)
        standing = stored.texts[-1] if stored.texts else by_model
        if stored.track == "shots":
            raise CutlineError("a shot has no text to edit")
        if stored.track == SCENES and not text:
            raise CutlineError("the caption is empty")
        if text.split() == standing.split():
            return
        if expected is not None and expected.split() != standing.split():
            raise ConflictError(standing)
        texts = () if text.split() == by_model.split() else (*stored.texts, text)
        save(database, [replace(stored, texts=texts)], cue)


def undo(database: Database, cue: int, expected: str | None = None) -> None:
    with database.transaction(to_write=True):
        stored, by_model = _of_cue(database, cue)
        standing = stored.texts[-1] if stored.texts else by_model
        if expected is not None and expected.split() != standing.split():
            raise ConflictError(standing)
        if stored.track == SCENES and len(stored.texts) == 1 and not by_model:
            raise CutlineError("release 0.1.0 did not keep the model's caption; edit this one")
        if stored.texts:
            save(database, [replace(stored, texts=stored.texts[:-1])], cue)


def save(database: Database, edits: Sequence[Edit], cue: int | None = None) -> None:
    """Stores new states of edits. Without a `cue`, each finds its own."""
    with database.transaction(to_write=True):
        stamped = [replace(own, saved=max(time.time_ns(), own.saved + 1)) for own in edits]
        _put(database, stamped, cue)
        _journal.append(database.file, stamped)


def reconcile(database: Database, salvaged: Iterable[Edit] = ()) -> None:
    """Gives the database and the journal each the latest state of every edit that either has."""
    with database.transaction(to_write=True):
        stored = {own.key: own for own in listed(database)}
        journalled = _journal.read(database.file)
        every = [*salvaged, *stored.values(), *journalled.values()]
        latest = {own.key: own for own in sorted(every, key=lambda own: own.saved)}
        differing = [own for key, own in latest.items() if own != stored.get(key)]
        _put(database, [own for own in differing if own.texts or own.key in stored])
        _journal.append(database.file, (e for k, e in latest.items() if e != journalled.get(k)))


def listed(database: Database, condition: str = "TRUE", *values: object) -> list[Edit]:
    rows = database.rows(f"SELECT {COLUMNS} FROM edits WHERE {condition}", *values)
    try:
        return [from_row(row) for row in rows]
    except (TypeError, ValueError) as error:
        raise database.damaged("an edit cannot be read") from error


def from_row(row: Sequence[Any]) -> Edit:
    digest, track, start, end, original, texts, path, saved = row
    typed, where = tuple(json.loads(texts)), os.fsdecode(path)
    return Edit(digest, track, float(start), float(end), original, typed, where, int(saved))


def corrections(database: Database) -> list[tuple[Path, float, float, str]]:
    """Returns each corrected caption, also of a video that is away, gone or replaced."""
    query = """
        SELECT coalesce(nullif(videos.path, x''), edits.path), start, end, texts ->> '$[#-1]'
        FROM edits LEFT JOIN videos USING (digest) WHERE track = ? ORDER BY 1, start
    """
    return [(path_of(path), *rest) for path, *rest in database.rows(query, SCENES)]  # type: ignore[misc]


def _of_cue(database: Database, cue: int) -> tuple[Edit, str]:
    """Returns the cue's edit, which may have no texts yet, and the model's text."""
    query = (
        "SELECT digest, track, start, end, text, path FROM cues JOIN videos ON video = videos.id"
    )
    for digest, track, start, end, text, path in database.rows(f"{query} WHERE cues.id = ?", cue):
        blank = Edit(digest, track, start, end, text, (), os.fsdecode(path), 0)
        return next(iter(listed(database, "cue = ?", cue)), blank), text
    raise CutlineError(f"scene or cue {cue} is no longer in the index; search again")


def _put(database: Database, edits: Sequence[Edit], cue: int | None = None) -> None:
    for own in edits:
        same = "digest = ? AND track = ? AND start = ? AND end = ? AND original = ?"
        held = database.value(f"DELETE FROM edits WHERE {same} RETURNING cue", *own.key)
        if own.texts:
            rest = json.dumps(own.texts), os.fsencode(own.path), own.saved, cue or held
            query = f"INSERT INTO edits ({COLUMNS}, cue) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            database.run(query, *own.key, *rest)
    for digest, track in sorted({(own.digest, own.track) for own in edits}):
        if video := _store.video_with(database, digest):
            _store.apply_edits(database, video, track)
