"""Files the words of cues and of files' names in the full-text indexes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from serving.library._contents import SCENES
from serving.library._database import Database
from tracks.words import prepared, prepared_name

CAPTIONS, CUES, NAMES = "caption_words", "cue_words", "name_words"
RUNNING_TEXT = ("speech", "text")
MOST_CUES = 4
_ENOUGH_CHARACTERS, _LONGEST_PAUSE = 60, 3.0


class Line(NamedTuple):
    """A cue, with any edit applied."""

    id: int
    start: float
    end: float
    text: str


def passage(lines: Sequence[Line]) -> Sequence[Line]:
    """Returns the first line with those that run on from it, since a phrase may span cues."""
    count, following = 1, 0
    while count < min(len(lines), MOST_CUES) and following < _ENOUGH_CHARACTERS:
        if not 0 <= lines[count].start - lines[count - 1].start <= _reach(lines[count - 1]):
            break
        following += len(lines[count].text)
        count += 1
    return lines[:count]


def file_track(database: Database, video: int, track: str) -> None:
    """Files what is said or written, each model's caption, and whatever a person has typed."""
    query = "SELECT id, start, end, text, original FROM edited_cues WHERE video = ? AND track = ?"
    rows = database.rows(f"{query} ORDER BY id", video, track)
    if track in RUNNING_TEXT:
        lines = [Line(*row[:4]) for row in rows]
        words = {line.id: prepared(line.text) for line in lines}
        passages = (passage(lines[n : n + MOST_CUES]) for n in range(len(lines)))
        filed = [(own[0].id, " ".join(words[line.id] for line in own)) for own in passages]
    else:
        filed = [(cue, prepared(text)) for cue, _, _, text, was in rows if was is not None]
    database.run_each(f"INSERT INTO {CUES} (rowid, words) VALUES (?, ?)", filed)
    if track == SCENES:
        captions = [(cue, prepared(text)) for cue, _, _, text, was in rows if was is None]
        database.run_each(f"INSERT INTO {CAPTIONS} (rowid, words) VALUES (?, ?)", captions)


def unfile_track(database: Database, video: int, track: str) -> None:
    cues = "SELECT id FROM cues WHERE video = ? AND track = ?"
    for table in (CUES, CAPTIONS) if track == SCENES else (CUES,):
        database.run(f"DELETE FROM {table} WHERE rowid IN ({cues})", video, track)


def file_name(database: Database, file: int, path: Path) -> None:
    query = f"INSERT INTO {NAMES} (rowid, words) VALUES (?, ?)"
    database.run(query, file, prepared_name(path.name))


def unfile_name(database: Database, file: int) -> None:
    database.run(f"DELETE FROM {NAMES} WHERE rowid = ?", file)


def _reach(line: Line) -> float:
    return line.end - line.start + _LONGEST_PAUSE
