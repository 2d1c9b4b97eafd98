"""People's edits to any track. They are stored apart from the model's text, and can be undone.

The journal beside the database has a second copy, so that damage to either loses none: first a
header, then an edit each time that it changes.
"""

import itertools
import json
import logging
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Self

import numpy as np

from pipeline import checksummed_log
from pipeline.atomic import atomic_path
from pipeline.errors import CutlineError, VideoError, one_line
from preprocessing.datasets.annotations.fields import MAX_CAPTION_CHARACTERS
from preprocessing.video import open_video
from serving.library import pictures, store
from serving.library.database import JOURNAL_NAME, SCENES, Database, path_of
from serving.library.results import ConflictError
from tracks.cues import Track
from tracks.words import storable

log = logging.getLogger("cutline")
COLUMNS = "digest, track, start, end, original, texts, path, saved"
_JOURNAL_HEADER = {"format": "edits", "format_version": 1}
_SAME_PICTURE = 0.95  # The cosine of a frame and its copy, through another codec or precision.
_REMUXED_PICTURE = 0.99  # And through none. Two clips of one screen reach 0.95.
_SAME_SECONDS = 0.5  # A remux is as long as its source, to within this.
_FRAMES_COMPARED_IN_VIDEO, _FRAMES_COMPARED_IN_CUE = 6, 3
_SAME_WORDS = 0.5  # The share of characters that two transcripts of one line have in common.
_SAME_TRACK = 0.5  # The share of its lines that a retimed track has in common with the old one.
Key = tuple[str, str, float, float, str]


@dataclass(frozen=True)
class Edit:
    """What people have typed in place of one cue's text.

    Attributes:
        digest: That of the video.
        start, end, original: The cue as the model had made it.
        texts: Each text that was saved, the one that stands last. Empty once all are undone.
        path: Where the video was.
        saved: When it last changed, in nanoseconds since 1970.
    """

    digest: str
    track: str
    start: float
    end: float
    original: str
    texts: tuple[str, ...]
    path: str
    saved: int

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> Self:
        digest, track, start, end, original, texts, path, saved = row
        typed, where = tuple(json.loads(texts)), os.fsdecode(path)
        return cls(digest, track, float(start), float(end), original, typed, where, int(saved))

    @property
    def key(self) -> Key:
        return self.digest, self.track, self.start, self.end, self.original


def revised(
    track: str, original: str, texts: Sequence[str], text: str, expected: str | None = None
) -> tuple[str, ...]:
    """Returns a cue's saved `texts` once `text` is saved too.

    Raises ConflictError if the text that stands is not the `expected` one.
    """
    text = clean_caption(text) if track == SCENES else _on_one_line(text)
    if track == "shots":
        raise CutlineError("a shot has no text to edit")
    if text.split() == [original, *texts][-1].split():
        return tuple(texts)
    _check_expected(original, texts, expected)
    return () if text.split() == original.split() else (*texts, text)


def undone(original: str, texts: Sequence[str], expected: str | None = None) -> tuple[str, ...]:
    """Returns a cue's saved `texts` without the last. Raises ConflictError as `revised` does."""
    _check_expected(original, texts, expected)
    return tuple(texts[:-1])


def clean_caption(caption: str) -> str:
    """Returns the caption on one line, as a captions file can hold it."""
    if not (line := _on_one_line(caption)):
        raise CutlineError("the caption is empty")
    return line


def check_length(text: str, what: str) -> None:
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise CutlineError(
            f"the {what} has {len(text):,} characters, over the limit of {MAX_CAPTION_CHARACTERS:,}"
        )


def _on_one_line(text: str) -> str:
    check_length(text, "caption")
    return " ".join(storable(text).split())


def _check_expected(original: str, texts: Sequence[str], expected: str | None) -> None:
    current = [original, *texts][-1]
    if expected is not None and expected.split() != current.split():
        raise ConflictError(current)


# In the database


def edit_cue(database: Database, cue: int, text: str, expected: str | None) -> None:
    stored, original = _edit_of(database, cue)
    if (texts := revised(stored.track, original, stored.texts, text, expected)) != stored.texts:
        _save(database, [replace(stored, texts=texts)], cue)


def undo_cue(database: Database, cue: int, expected: str | None) -> None:
    stored, original = _edit_of(database, cue)
    if (texts := undone(original, stored.texts, expected)) != stored.texts:
        if stored.track == SCENES and not (texts or original):
            raise CutlineError("release 0.1.0 did not keep the model's caption; edit this one")
        _save(database, [replace(stored, texts=texts)], cue)


def corrections(database: Database) -> list[tuple[Path, float, float, str]]:
    """Returns each corrected caption, also of a video that is away, gone or replaced."""
    query = """
        SELECT coalesce(nullif(videos.path, x''), edits.path), start, end, texts ->> '$[#-1]'
        FROM edits LEFT JOIN videos USING (digest) WHERE track = ?
        ORDER BY 1, start, videos.id NOT NULL AND lost IS NULL, saved
    """
    # A file that was remuxed in place has each twice. The present video's comes last, and stays.
    texts = {(path, start, end): text for path, start, end, text in database.rows(query, SCENES)}
    return [(path_of(path), start, end, text) for (path, start, end), text in texts.items()]


def _edit_of(database: Database, cue: int) -> tuple[Edit, str]:
    """Returns the cue's edit, which may have no texts yet, and the model's text."""
    query = """
        SELECT digest, track, start, end, text, path FROM cues JOIN videos ON video = videos.id
        WHERE cues.id = ?
    """
    for digest, track, start, end, text, path in database.rows(query, cue):
        blank = Edit(digest, track, start, end, text, (), os.fsdecode(path), 0)
        return next(iter(_edits_where(database, "cue = ?", cue)), blank), text
    raise CutlineError(f"scene or cue {cue} is no longer in the index; search again")


def _edits_where(database: Database, condition: str, *values: object) -> list[Edit]:
    rows = database.rows(f"SELECT {COLUMNS} FROM edits WHERE {condition}", *values)
    try:
        return [Edit.from_row(row) for row in rows]
    except (TypeError, ValueError) as error:
        raise database.damaged("an edit cannot be read") from error


def _save(database: Database, edits: Sequence[Edit], cue: int | None = None) -> None:
    """Stores new states of edits. Without a `cue`, each goes to the one at its times."""
    with database.transaction(to_write=True):
        stamped = [replace(edit, saved=max(time.time_ns(), edit.saved + 1)) for edit in edits]
        _write_rows(database, stamped, cue)
        _append_to_journal(database.file.with_name(JOURNAL_NAME), stamped)


def _write_rows(database: Database, edits: Sequence[Edit], cue: int | None = None) -> None:
    for edit in edits:
        same = "digest = ? AND track = ? AND start = ? AND end = ? AND original = ?"
        its_cue = database.value(f"DELETE FROM edits WHERE {same} RETURNING cue", *edit.key)
        if edit.texts:
            rest = json.dumps(edit.texts), os.fsencode(edit.path), edit.saved, cue or its_cue
            query = f"INSERT INTO edits ({COLUMNS}, cue) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            database.run(query, *edit.key, *rest)
    for digest, track in sorted({(edit.digest, edit.track) for edit in edits}):
        if video := store.video_with(database, digest):
            store.apply_edits(database, video, track)


# The journal


def reconcile(database: Database, salvaged: Iterable[Edit] = ()) -> None:
    """Gives the database and the journal each the latest state of every edit that either has."""
    journal = database.file.with_name(JOURNAL_NAME)
    with database.transaction(to_write=True):
        stored = {edit.key: edit for edit in _edits_where(database, "TRUE")}
        journalled, is_damaged = read_journal(journal)
        every = [*salvaged, *stored.values(), *journalled.values()]
        latest = {edit.key: edit for edit in sorted(every, key=lambda edit: edit.saved)}
        changed = [edit for key, edit in latest.items() if edit != stored.get(key)]
        _write_rows(database, [edit for edit in changed if edit.texts or edit.key in stored])
        if is_damaged:
            _rewrite_journal(journal, latest.values())
        else:
            _append_to_journal(journal, (e for k, e in latest.items() if e != journalled.get(k)))


def read_journal(journal: Path) -> tuple[dict[Key, Edit], bool]:
    """Returns the last state of each edit, and whether a line is damaged, of which it warns."""
    edits, damaged = {}, []
    for number, (record, _) in enumerate(checksummed_log.read(journal), 1):
        if record is None:
            damaged.append(str(number))
        elif "format" not in record:
            edit = Edit(**{**record, "texts": tuple(record["texts"])})
            edits[edit.key] = edit
        elif record != _JOURNAL_HEADER:
            raise CutlineError(f"{journal}: has a newer format than this release; upgrade Cutline")
    if damaged:
        others = f" (as are {len(damaged) - 1:,} more)" if damaged[1:] else ""
        log.warning(
            "warning: %s: line %s is damaged%s, so an edit is lost unless the database has it",
            *(one_line(journal), damaged[0], others),
        )
    return edits, bool(damaged)


def keep_copy(file: Path, why: str) -> Path:
    """Keeps a file that is about to be replaced, and returns the copy: `why`-1-NAME."""
    names = (file.with_name(f"{why}-{n}-{file.name}") for n in itertools.count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    try:
        os.link(file, kept)
    except OSError:  # The drive has no hard links.
        shutil.copy(file, kept)
    return kept


def _append_to_journal(journal: Path, edits: Iterable[Edit]) -> None:
    """Makes the journal if there is none. The caller holds the database's lock for writing."""
    header = [] if journal.exists() and journal.stat().st_size else [_JOURNAL_HEADER]
    checksummed_log.append(journal, [*header, *map(asdict, edits)], durable=True)


def _rewrite_journal(journal: Path, edits: Iterable[Edit]) -> None:
    log.warning("The damaged journal is kept as %s", keep_copy(journal, "damaged").name)
    with atomic_path(journal, overwrite=True) as draft:
        _append_to_journal(draft, edits)


# Edits follow a retimed track, and are copied to a remux


def replace_tracks(database: Database, video: int, contents: store.Contents) -> None:
    """`store.put`, where an edit also follows its line to another time."""
    with database.transaction(to_write=True):
        moved: dict[Edit, Edit] = {}
        for name in contents.tracks.keys() - {SCENES}:
            moved |= _retimed(database, video, contents.tracks[name])
        for edit in moved:
            query = "DELETE FROM edits WHERE (digest, track, start, end, original) = (?,?,?,?,?)"
            database.run(query, *edit.key)
        store.put(database, video, contents)
        _save(database, [*(replace(edit, texts=()) for edit in moved), *moved.values()])


def _retimed(database: Database, video: int, new: Track) -> dict[Edit, Edit]:
    """Returns the edits whose lines have other times in the new track, each with those times."""
    query = "SELECT id, text, original FROM edited_cues WHERE video = ? AND track = ?"
    rows = database.rows(f"{query} ORDER BY start, id", video, new.name)
    if all(original is None for _, _, original in rows):
        return {}
    cues = sorted(new.cues, key=lambda cue: cue.start)
    after = [cue.text for cue in cues]
    # The person may have made the same correction in the subtitle file.
    before = [
        text if was is None or (text in after and was not in after) else was
        for _, text, was in rows
    ]
    places, moved = _aligned(before, after), {}
    for n, (cue, _, original) in enumerate(rows):
        if original is not None and n in places:
            (edit,), there = _edits_where(database, "cue = ?", cue), cues[places[n]]
            if (edit.start, edit.end) != (there.start, there.end):
                moved[edit] = replace(edit, start=there.start, end=there.end)
    return moved


def _aligned(before: Sequence[str], after: Sequence[str]) -> dict[int, int]:
    """Returns the place in `after` of each line of `before` that it has, or nearly has."""
    places: dict[int, int] = {}
    for _, a, a_end, b, b_end in SequenceMatcher(None, before, after, False).get_opcodes():
        if a_end - a == b_end - b:
            pairs = zip(range(a, a_end), range(b, b_end), strict=True)
            places |= {n: m for n, m in pairs if store.likeness(before[n], after[m]) > _SAME_WORDS}
    free = sorted(set(range(len(after))) - set(places.values()))
    for n in sorted(set(range(len(before))) - places.keys()):  # Lines that changed their order.
        with suppress(StopIteration):
            places[n] = next(m for m in free if after[m] == before[n])
            free.remove(places[n])
    # In another transcript, a "Yes." that both have need not be the same one.
    return places if len(places) >= _SAME_TRACK * min(len(before), len(after)) else {}


def copy_to_replacement(database: Database, old: int, new: int, path: Path) -> None:
    """`path` held the video `old`, and now holds `new`. What is the same keeps its edits."""
    if left := _copy_edits(database, old, new, path, whole=False):
        log.warning(
            "warning: %s: its footage has changed, so %d of its edits cannot follow it; nothing is "
            "lost, and cutline catalogue --corrections still lists corrected captions",
            *(one_line(path), left),
        )


def copy_to_remuxes(database: Database) -> None:
    """Looks for the footage of each edited video that has just gone, in those that just came.

    Clips from one fixed camera look alike, so a video from before or after is never taken for it.
    """
    end = "(SELECT max(end) FROM cues WHERE video = videos.id AND track = 'scenes')"
    gone = f"""
        SELECT id, newest_when_lost, path, {end} FROM videos
        WHERE newest_when_lost NOT NULL AND digest IN (SELECT digest FROM edits)
    """
    as_long = f"SELECT id FROM videos WHERE id > ? AND abs({end} - ?) <= {_SAME_SECONDS}"
    for old, newest, path, duration in database.rows(gone):
        if store.video_at(database, path_of(path)):  # `copy_to_replacement` has seen to it.
            continue
        log.info("%s is gone; what was typed for it is kept", one_line(path_of(path)))
        for new in database.column(as_long, newest, duration):
            for file in store.paths_in_reach(database, new)[:1]:
                _copy_edits(database, old, new, file, whole=True)
    database.run("UPDATE videos SET newest_when_lost = NULL WHERE newest_when_lost NOT NULL")


def _copy_edits(database: Database, old: int, new: int, path: Path, *, whole: bool) -> int:
    """Returns how many edits do not apply. With `whole`, the rest of the video must match too."""
    if not (edits := _edits_where(database, "digest = ?", store.digest_of(database, old))):
        return 0
    first = "SELECT min(start) FROM cues WHERE video = ? AND track = 'scenes'"
    old_start, digest = database.value(first, old), store.digest_of(database, new)
    shift = database.value(first, new) - old_start
    frames = store.read(database, old, [SCENES]).frames
    shifted = (
        replace(edit, start=round(edit.start + shift, 3), end=round(edit.end + shift, 3))
        for edit in _on_same_footage(edits, frames, old_start, path, whole=whole)
    )
    same = [edit for edit in shifted if _is_still_said(database, new, edit)]
    taken = {edit.key[1:4] for edit in _edits_where(database, "digest = ?", digest)}
    if copies := [edit for edit in same if edit.key[1:4] not in taken]:
        _save(database, [replace(edit, digest=digest, path=os.fspath(path)) for edit in copies])
        source = path_of(database.value("SELECT path FROM videos WHERE id = ?", old))
        log.warning(
            "%s shows the same as %s did, so %d of its edits are copied to it",
            *(one_line(path), one_line(source), len(copies)),
        )
    return len(edits) - len(same)


def _on_same_footage(
    edits: list[Edit], frames: Sequence[store.Frames], start: float, path: Path, *, whole: bool
) -> list[Edit]:
    """Returns the edits at whose times `path` shows the `frames`, which began at `start`."""
    times, vectors = (np.concatenate(part) for part in zip(*frames, strict=True))

    def is_same(rows: np.ndarray, count: int) -> bool:
        rows = np.unique(rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)])
        rows = rows[np.argsort(times[rows])]
        if times[rows[-1]] - start > video.duration:
            return False
        cosines = (pictures.frame_vectors(video, times[rows] - start) * vectors[rows]).sum(1)
        return bool(cosines.mean() >= (_REMUXED_PICTURE if whole else _SAME_PICTURE))

    def rows_of(edit: Edit) -> np.ndarray:
        outside = np.maximum(edit.start - times, times - edit.end).clip(0)
        return np.flatnonzero(outside == outside.min())

    with suppress(VideoError):
        video = open_video(path)
        if not whole or is_same(np.arange(len(times)), _FRAMES_COMPARED_IN_VIDEO):
            return [edit for edit in edits if is_same(rows_of(edit), _FRAMES_COMPARED_IN_CUE)]
    return []


def _is_still_said(database: Database, video: int, edit: Edit) -> bool:
    """The same pictures may have been given another soundtrack."""
    query = "SELECT text FROM cues WHERE video = ? AND track = 'speech'"
    if edit.track != "speech" or database.value(f"{query} LIMIT 1", video) is None:
        return True
    near = database.column(f"{query} AND start < ? AND end > ?", video, edit.end, edit.start)
    return any(store.likeness(edit.original, text) >= _SAME_WORDS for text in near)
