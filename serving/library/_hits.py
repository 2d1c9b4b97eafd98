"""The scenes in which a query's words are said, written, typed by a person, or a file's name."""

import bisect
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from serving.library import _passages
from serving.library._contents import SCENES, path_of
from serving.library._database import Database
from serving.library._passages import Line
from serving.library._phrases import Match, Phrase
from tracks.words import prepared, prepared_name, storable, tokens

_LEAST_COVERAGE = 0.4
_IN_REACH = "EXISTS (SELECT 1 FROM files WHERE files.video = own.video AND NOT away)"


@dataclass(frozen=True)
class Hit:
    """Words that match a query.

    Attributes:
        kind: "speech", "text", "name", or "caption" for anything else that a person has typed.
        terms: How many terms the query has.
        span: When the words are said or shown. None where they hold for a whole scene or video.
    """

    kind: str
    video: int
    quote: str
    match: Match
    terms: int
    span: tuple[float, float] | None = None
    scene: int | None = None


def in_cues(database: Database, text: str, count: int) -> list[Hit]:
    phrase = Phrase(database, _passages.CUES, text)
    query = f"""
        SELECT value, video, track, own.id, start, end, text
        FROM json_each(?) CROSS JOIN edited_cues AS own
        ON own.id BETWEEN value AND value + {_passages.MOST_CUES - 1} WHERE {_IN_REACH}
    """
    rows = database.rows(query, json.dumps(phrase.candidates(count)))
    groups = (list(own) for _, own in itertools.groupby(rows, lambda row: row[0]))
    with database.explained():
        return [hit for own in groups if own[0][0] == own[0][3] for hit in _hit(phrase, own)]


def in_names(database: Database, text: str, count: int) -> list[Hit]:
    phrase = Phrase(database, _passages.NAMES, text)
    query = """
        SELECT video, files.path FROM json_each(?) CROSS JOIN files ON files.id = value AND NOT away
    """
    hits = []
    for video, path in database.rows(query, json.dumps(phrase.candidates(count))):
        name = storable(path_of(path).name)
        match = phrase.match(tokens(prepared_name(name)))
        if match and match.coverage >= _LEAST_COVERAGE:
            hits.append(Hit("name", video, name, match, len(phrase)))
    return hits


def scene_of(database: Database, hit: Hit) -> int:
    """Returns the scene that is shown then, or the first if the sound starts before it."""
    if hit.scene:
        return hit.scene
    scenes = "SELECT id FROM cues WHERE video = ?1 AND track = ?2"
    query = f"""SELECT coalesce(
        ({scenes} AND start <= ?3 ORDER BY start DESC LIMIT 1), ({scenes} ORDER BY start LIMIT 1)
    )"""
    return int(database.value(query, hit.video, SCENES, hit.span[0] if hit.span else 0))


def _hit(phrase: Phrase, rows: Sequence[Any]) -> Iterator[Hit]:
    """Yields the hit, if there is one, in the passage that starts with the first of `rows`."""
    cue, video, track = rows[0][:3]
    lines: Sequence[Line] = [Line(*row[3:7]) for row in rows if row[1:3] == (video, track)]
    lines = _passages.passage(lines) if track in _passages.RUNNING_TEXT else lines[:1]
    each = [tokens(prepared(line.text)) for line in lines]
    match = phrase.match(list(itertools.chain.from_iterable(each)))
    if not match or match.coverage < _LEAST_COVERAGE:
        return
    ends = list(itertools.accumulate(map(len, each)))
    first, last = (bisect.bisect_right(ends, place) for place in (match.first, match.last))
    quoted = lines[first : last + 1]
    quote, start = " ".join(line.text for line in quoted), quoted[0].start
    if track == SCENES:
        yield Hit("caption", video, quote, match, len(phrase), scene=cue)
        return
    if track == "text":  # The words are all there once their last line has appeared.
        start = max(line.start for line in quoted)
    kind = track if track in _passages.RUNNING_TEXT else "caption"
    yield Hit(kind, video, quote, match, len(phrase), (start, max(line.end for line in quoted)))
