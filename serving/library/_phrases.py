"""Finds the passages that hold a query's words, and says how well each does."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from serving.library._database import Database
from tracks.words import Term, prepared, terms, tokens

_MOST_TERMS, _MOST_TERMS_ASKED = 48, 5
_COUNTED = 400  # The passages that hold a term are counted up to this, and estimated beyond.


class Match(NamedTuple):
    """How a text holds a phrase.

    Attributes:
        coverage: The share of the phrase's terms that it has, the rarer ones counting more.
        order: The share of the phrase's neighbouring words that are neighbours in it too.
        first, last: The places of the tokens between which it has those terms.
    """

    coverage: float
    order: float
    first: int
    last: int


class Phrase:
    """A query's words, weighed by their inverse document frequency in one full-text index."""

    def __init__(self, database: Database, table: str, text: str) -> None:
        self._database, self._table, self._text = database, table, prepared(text)
        self._asked = dict(itertools.islice(terms(self._text).items(), _MOST_TERMS))
        self._openers = {term[0] for term in self._asked}
        self._pairs = set(itertools.pairwise(tokens(self._text)))
        self._rows = database.value(f"SELECT max(id) FROM {table}_docsize") or 0
        self._counts = {term: self._count(words) for term, words in self._asked.items()}
        # A term that no passage has counts as much as one that a single passage has.
        rarity = {t: math.log(2 + self._rows / max(n, 1)) for t, n in self._counts.items()}
        self._weights = {term: own / sum(rarity.values()) for term, own in rarity.items()}

    def __len__(self) -> int:
        return len(self._asked)

    @property
    def most_passages(self) -> float:
        """About how many passages hold its rarest term, of those that any passage has."""
        return min(filter(None, self._counts.values()), default=0)

    def candidates(self, count: int) -> list[int]:
        """Returns about `count` rowids, those of the strictest queries first.

        SQLite's own BM25 would score every passage that has any of the words, which takes seconds
        in an archive. An intersection that stops at its limit takes milliseconds. So the loose ones
        are asked first: once they stay under their limits, stricter ones can add nothing.
        """
        sql, levels = f"SELECT rowid FROM {self._table}(?) LIMIT ?", []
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
            if token in self._openers
            for term in ((token,), tuple(said[n : n + 2]))
            if term in self._weights
        ]
        held = {term for _, term in places}
        if not held:
            return None
        latest: dict[Term, int] = {}
        spans = []
        for n, term in places:
            latest[term] = n
            if len(latest) == len(held):
                spans.append((min(latest.values()), n + len(term) - 1))
        first, last = min(spans, key=lambda span: span[1] - span[0])
        shared = self._pairs.intersection(itertools.pairwise(said))
        order = len(shared) / len(self._pairs) if self._pairs else 1.0
        return Match(math.fsum(self._weights[term] for term in held), order, first, last)

    def _queries(self) -> Iterator[list[str]]:
        """From strict to loose. Each list of queries finds all that those before it do."""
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


def _quoted(words: str) -> str:
    """Nothing inside the quotes is read as FTS5's syntax."""
    return '"' + words.replace('"', " ") + '"'
