"""Search by words, in SQLite's full-text indexes of captions, of other cues and of files' names."""

import bisect
import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from serving.library.database import SCENES, Database, path_of
from tracks.words import Term, prepared, prepared_name, storable, terms, tokens

CAPTIONS, CUES, NAMES = "caption_words", "cue_words", "name_words"
RUNNING_TEXT = ("speech", "text")  # The tracks in which a phrase may span cues.
# A passage is a cue and those that run on from it, up to these limits.
_MOST_CUES, _ENOUGH_CHARACTERS = 4, 60
_LONGEST_PAUSE = 3.0  # Seconds.
_MOST_TERMS = 48  # Of a query; the rest are ignored.
_MOST_TERMS_ASKED = 5  # SQLite is asked for the rarest ones only.
_COUNTED = 400  # The passages that hold a term are counted up to this, and estimated beyond.
_PAIRS_OF_QUOTATION = 3  # Four words in a row are no accident, even if three are stop words.
_LEAST_COVERAGE = 0.4  # A passage with a smaller share of the terms is no hit.
# What makes an English sentence a question is not in the sentence that answers it.
_QUESTION = re.compile(
    r"^\W*(?:how|what|when|where|which|why) (?:(?:do|does|did|can|could|should|would)\b)?"
)


class Line(NamedTuple):
    """A cue, with any edit applied."""

    id: int
    start: float
    end: float
    text: str


class Match(NamedTuple):
    """How well a text holds a phrase.

    Attributes:
        coverage: The share of the phrase's terms that it has, the rarer ones counting more.
        order: The share of the phrase's neighbouring words that are neighbours in it too.
        first, last: The places of the tokens between which it has those terms.
        terms: How many terms the phrase has. Of a long one that is quoted whole, all words count.
    """

    coverage: float
    order: float
    first: int
    last: int
    terms: int


@dataclass(frozen=True)
class Hit:
    """Words that match a query.

    Attributes:
        kind: "speech", "text", "name", or "caption" for anything else that a person has typed.
        span: When the words are said or shown. None where they hold for a whole scene or video.
    """

    kind: str
    video: int
    quote: str
    match: Match
    span: tuple[float, float] | None = None
    scene: int | None = None


def add_track(database: Database, video: int, track: str) -> None:
    """Indexes what is said or written, each model's caption, and whatever a person has typed."""
    query = "SELECT id, start, end, text, original FROM edited_cues WHERE video = ? AND track = ?"
    rows = database.rows(f"{query} ORDER BY id", video, track)
    if track in RUNNING_TEXT:
        lines = [Line(*row[:4]) for row in rows]
        words = {line.id: prepared(line.text) for line in lines}
        passages = (_passage(lines[n : n + _MOST_CUES]) for n in range(len(lines)))
        entries = [(run[0].id, " ".join(words[line.id] for line in run)) for run in passages]
    else:
        entries = [(cue, prepared(text)) for cue, _, _, text, was in rows if was is not None]
    database.run_each(f"INSERT INTO {CUES} (rowid, words) VALUES (?, ?)", entries)
    if track == SCENES:
        captions = [(cue, prepared(text)) for cue, _, _, text, was in rows if was is None]
        database.run_each(f"INSERT INTO {CAPTIONS} (rowid, words) VALUES (?, ?)", captions)


def remove_track(database: Database, video: int, track: str) -> None:
    cues = "SELECT id FROM cues WHERE video = ? AND track = ?"
    for table in (CUES, CAPTIONS) if track == SCENES else (CUES,):
        database.run(f"DELETE FROM {table} WHERE rowid IN ({cues})", video, track)


def add_name(database: Database, file: int, path: Path, folders: int) -> None:
    query = f"INSERT INTO {NAMES} (rowid, words) VALUES (?, ?)"
    database.run(query, file, prepared_name(_name(path, folders)))


def remove_name(database: Database, file: int) -> None:
    database.run(f"DELETE FROM {NAMES} WHERE rowid = ?", file)


class Phrase:
    """A query's words, weighed by their inverse document frequency in one full-text index."""

    def __init__(self, database: Database, table: str, text: str) -> None:
        self._database, self._table, self._text = database, table, prepared(text)
        subject = terms(_QUESTION.sub("", self._text)) or terms(self._text)
        self._asked = dict(itertools.islice(subject.items(), _MOST_TERMS))
        self._first_tokens = {term[0] for term in self._asked}
        self._pairs = set(itertools.pairwise(tokens(self._text)))
        self._rows = database.value(f"SELECT max(id) FROM {table}_docsize") or 0
        self._counts = {term: self._count(words) for term, words in self._asked.items()}
        # A term that no passage has counts as much as one that a single passage has.
        rarity = {t: math.log(2 + self._rows / max(n, 1)) for t, n in self._counts.items()}
        self._weights = {term: rarity[term] / sum(rarity.values()) for term in rarity}

    @property
    def most_passages(self) -> float:
        """About how many passages hold its rarest term, of those that any passage has."""
        return min(filter(None, self._counts.values()), default=0)

    def candidates(self, count: int, video: int | None = None) -> list[int]:
        """Returns about `count` rowids, of one video if given, those of the strictest query first.

        SQLite's own BM25 would score every passage that has any of the words, which takes seconds
        in an archive. An intersection that stops at its limit takes milliseconds. So the loose ones
        are asked first: once they stay under their limits, stricter ones can add nothing.
        """
        sql, levels = f"SELECT rowid FROM {self._table}(?) {self._within(video)} LIMIT ?", []
        for queries in reversed([*self._queries()]):
            limit = -(-count // len(queries))
            answers = [self._database.column(sql, query, limit) for query in queries]
            levels.append([row for rows in answers for row in rows])
            if all(len(rows) < limit for rows in answers):
                break
        found: dict[int, None] = {}
        while levels and len(found) < count:
            found |= dict.fromkeys(levels.pop())
        return list(found)

    def match(self, said: Sequence[str]) -> Match | None:
        """Compares the tokens `said` with the phrase. Returns None if they have none of it."""
        places = [
            (n, term)
            for n, token in enumerate(said)
            if token in self._first_tokens
            for term in ((token,), tuple(said[n : n + 2]))
            if term in self._weights
        ]
        present = {term for _, term in places}
        if not present:
            return None
        latest: dict[Term, int] = {}
        spans = []
        for n, term in places:
            latest[term] = n
            if len(latest) == len(present):
                spans.append((min(latest.values()), n + len(term) - 1))
        first, last = min(spans, key=lambda span: span[1] - span[0])
        shared = self._pairs.intersection(itertools.pairwise(said))
        order = len(shared) / len(self._pairs) if self._pairs else 1.0
        coverage = math.fsum(self._weights[term] for term in present)
        is_quotation = order == 1 and len(shared) >= _PAIRS_OF_QUOTATION
        return Match(
            coverage, order, first, last, len(shared) + 1 if is_quotation else len(self._asked)
        )

    def _within(self, video: int | None) -> str:
        """Returns the clause that keeps to a video. FTS5 skips straight to a range of rowids."""
        if video is None:
            return ""
        ids = f"FROM {'files' if self._table == NAMES else 'cues'} WHERE video = {video:d}"
        in_range = f"rowid BETWEEN (SELECT min(id) {ids}) AND (SELECT max(id) {ids})"
        return f"WHERE {in_range} AND +rowid IN (SELECT id {ids})"

    def _queries(self) -> Iterator[list[str]]:
        """Yields lists of queries from strict to loose. Each finds all that those before it do."""
        present = sorted((t for t in self._asked if self._counts[t]), key=self._counts.__getitem__)
        rarest = [_quoted(self._asked[term]) for term in present[:_MOST_TERMS_ASKED]]
        if present and len(present) == len(self._asked):
            yield [_quoted(self._text)]
        if rarest:
            yield [" ".join(rarest)]
        if len(rarest) > 1:
            yield [" ".join(some) for some in itertools.combinations(rarest, len(rarest) - 1)]
        if len(rarest) > 3:
            yield [" ".join(pair) for pair in itertools.combinations(rarest[:3], 2)]

    def _count(self, words: str) -> float:
        rows = f"SELECT rowid FROM {self._table}(?) LIMIT {_COUNTED}"
        query = f"SELECT count(*), max(rowid) FROM ({rows})"
        ((count, last),) = self._database.rows(query, _quoted(words))
        return float(count if count < _COUNTED else count * self._rows / last)


def hits_in_cues(database: Database, text: str, count: int, video: int | None) -> list[Hit]:
    """Returns the passages that are said, written or typed by a person, and hold the text."""
    phrase = Phrase(database, CUES, text)
    query = f"""
        SELECT value, video, track, cue.id, start, end, text
        FROM json_each(?) CROSS JOIN edited_cues AS cue
        ON cue.id BETWEEN value AND value + {_MOST_CUES - 1}
        WHERE EXISTS (SELECT 1 FROM files WHERE files.video = cue.video AND NOT away)
    """
    rows = database.rows(query, json.dumps(phrase.candidates(count, video)))
    runs = (list(run) for _, run in itertools.groupby(rows, lambda row: row[0]))
    with database.explained():
        return [hit for run in runs if run[0][0] == run[0][3] and (hit := _hit(phrase, run))]


def hits_in_names(database: Database, text: str, count: int, video: int | None) -> list[Hit]:
    """Returns the files whose names, with those of their folders, hold the text."""
    phrase = Phrase(database, NAMES, text)
    query = """
        SELECT video, files.path, folders
        FROM json_each(?) CROSS JOIN files ON files.id = value AND NOT away
    """
    hits = []
    for found, path, folders in database.rows(query, json.dumps(phrase.candidates(count, video))):
        names = (_name(path_of(path), depth) for depth in range(folders + 1))
        matches = ((name, phrase.match(tokens(prepared_name(name)))) for name in names)
        each = [Hit("name", found, name, match) for name, match in matches if match]
        best = max(
            each, key=lambda hit: hit.match.coverage, default=None
        )  # The shortest of equals.
        if best and best.match.coverage >= _LEAST_COVERAGE:
            hits.append(best)
    return hits


def _hit(phrase: Phrase, rows: Sequence[Any]) -> Hit | None:
    """Returns the hit, if there is one, in the passage that starts with the first of `rows`."""
    cue, video, track = rows[0][:3]
    lines: Sequence[Line] = [Line(*row[3:7]) for row in rows if row[1:3] == (video, track)]
    lines = _passage(lines) if track in RUNNING_TEXT else lines[:1]
    by_line = [tokens(prepared(line.text)) for line in lines]
    match = phrase.match(list(itertools.chain.from_iterable(by_line)))
    if not match or match.coverage < _LEAST_COVERAGE:
        return None
    ends = list(itertools.accumulate(map(len, by_line)))
    first, last = (bisect.bisect_right(ends, place) for place in (match.first, match.last))
    quoted = lines[first : last + 1]
    quote, start = " ".join(line.text for line in quoted), quoted[0].start
    if track == SCENES:
        return Hit("caption", video, quote, match, scene=cue)
    if track == "text":  # The words are all there once their last line has appeared.
        start = max(line.start for line in quoted)
    kind = track if track in RUNNING_TEXT else "caption"
    return Hit(kind, video, quote, match, (start, max(line.end for line in quoted)))


def _passage(lines: Sequence[Line]) -> Sequence[Line]:
    """Returns the first line with those that run on from it."""
    count, following = 1, 0
    while count < min(len(lines), _MOST_CUES) and following < _ENOUGH_CHARACTERS:
        before = lines[count - 1]
        if not before.start <= lines[count].start <= before.end + _LONGEST_PAUSE:
            break
        following += len(lines[count].text)
        count += 1
    return lines[:count]


def _name(path: Path, folders: int) -> str:
    return storable("/".join(path.parts[-1 - folders :]))


def _quoted(words: str) -> str:
    """Nothing inside the quotes is read as FTS5's syntax."""
    return '"' + words.replace('"', " ") + '"'
