"""The `chapters` track, which covers the video.

A chapter's title is a heading, or a phrase that was said or written in it, word for word.
"""

import bisect
import itertools
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracks.chapters.segmentation import Evidence, chapter_starts, content_terms, moment_of
from tracks.cues import Cue, Track
from tracks.media import probe
from tracks.models import Summariser
from tracks.words import Term, is_unspaced, prepared_name

_MAX_TITLE_CHARACTERS = 80  # Video sites cut a longer one.
_MAX_TITLE_WORDS = 3  # A longer run of content words is a clause, not a name.
_MAX_UNSPACED_CHARACTERS = 16  # About as much, in a script without spaces.
_EARLY_SECONDS = 2.0  # By which a chapter's heading may precede it.
_TAUGHT_WEIGHT = 5.0  # What is both said and on the screen is likelier to be what is taught.
_ONE_WORD_WEIGHT = 0.3  # "Center widget" says what is taught, where "Center" could be anything.
_WEAK_WORD = 0.25  # Of the best weight in a phrase. A word with less does not count as a second.
_COMMON_IDF = 0.5  # Added, since a subject may well run through all of a few chapters.
_MIN_SUMMARISED_CHARACTERS = 300  # Less is read as quickly as its summary.
_MAX_SUMMARISED_CHARACTERS = 8000  # About 2,000 tokens, which any server has room for.
_CLAUSE_END = re.compile(
    r"[.,;:!?]+(?:\s|$)|[()\[\]\"\u201c\u201d\u2014\u3001\u3002\uff01\uff0c\uff1f]"
)
_SOUND = re.compile(r"\[[^\]]*\]|\([^)]*\)")  # As subtitles note music and laughter.
Span = tuple[float, float]


class ChapterMaker:
    """Works from whichever of its needs there are.

    `details["title_from"]` is "heading", "speech", "text", or "number" where nothing names it.
    With a `summariser`, a chapter in which enough is said or written has `details["summary"]`.
    """

    name = "chapters"
    needs = ("speech", "text", "scenes")

    def __init__(self, summariser: Summariser | None = None) -> None:
        self._summariser = summariser

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": 3, "summariser": self._summariser and self._summariser.identity}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        evidence = Evidence.of(tracks, round(probe(video).duration, 3))
        found = chapters(evidence)
        words = sorted([*evidence.said, *evidence.written], key=lambda cue: cue.start)
        groups = _by_span([(cue.start, cue.end) for cue in found], words)
        for chapter, cues in list(zip(found, groups, strict=True))[len(done) :]:
            summary = self._summary([cue.text for cue in cues])
            yield (
                replace(chapter, details={**chapter.details, "summary": summary})
                if summary
                else chapter
            )

    def _summary(self, lines: list[str]) -> str:
        """A long chapter is summed up in pieces that fit the model's context."""
        text = " ".join(lines)
        if not self._summariser or len(text) < _MIN_SUMMARISED_CHARACTERS:
            return ""
        count = math.ceil(len(text) / _MAX_SUMMARISED_CHARACTERS)
        pieces = (text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count))
        return " ".join(filter(None, map(self._summariser.summary, pieces)))


def chapters(evidence: Evidence) -> list[Cue]:
    """Returns titled cues from 0 to `evidence.duration`, without gaps."""
    edges = [*chapter_starts(evidence), evidence.duration]
    return _titled(list(itertools.pairwise(edges)), evidence)


def _titled(spans: Sequence[Span], evidence: Evidence) -> list[Cue]:
    """Returns a cue for each span. Only a heading can be the title of two."""
    said = [
        _SOUND.sub(".", " ".join(cue.text for cue in cues))
        for cues in _by_span(spans, evidence.said)
    ]
    written = _by_span(spans, evidence.written)
    headings = evidence.headings()
    chapters: list[Cue] = []
    taken: set[str] = set()
    for n, weights in enumerate(_weights(said, written)):
        prose = ". ".join(cue.text for cue in written[n] if "code" not in cue.details)
        if title := _heading(spans[n], headings, chapters[-1].text if chapters else ""):
            source = "heading"
        elif title := _key_phrase(said[n], weights, taken):
            source = "speech"
        elif title := _key_phrase(prose, weights, taken):
            source = "text"
        else:
            title, source = f"Chapter {n + 1}", "number"
        chapters.append(Cue(*spans[n], title, details={"title_from": source}))
        taken.add(title.casefold())
    return chapters


def _by_span(spans: Sequence[Span], cues: Sequence[Cue]) -> list[list[Cue]]:
    starts, groups = [start for start, _ in spans], [list[Cue]() for _ in spans]
    for cue in cues:
        groups[max(0, bisect.bisect(starts, moment_of(cue)) - 1)].append(cue)
    return groups


def _weights(said: list[str], written: list[list[Cue]]) -> Iterator[dict[Term, float]]:
    """Yields the TF-IDF of each chapter's terms, with the chapters as documents."""
    heard = [Counter(content_terms(text)) for text in said]
    # "AppBar" on the screen is "app bar" in the speech.
    names = (prepared_name(" ".join(cue.text for cue in cues)) for cues in written)
    seen = [Counter(content_terms(text)) for text in names]
    spread = Counter(term for a, b in zip(heard, seen, strict=True) for term in a + b)
    for in_speech, on_screen in zip(heard, seen, strict=True):
        yield {
            term: (1 + math.log(count))
            * (_COMMON_IDF + math.log((len(said) + 1) / spread[term]))
            * (_TAUGHT_WEIGHT if term in in_speech and term in on_screen else 1)
            for term, count in (in_speech + on_screen).items()
        }


def _heading(span: Span, headings: Sequence[Cue], previous: str) -> str:
    """The first new heading that appears in the first half of the span."""
    start, end = span
    for cue in headings:
        if start - _EARLY_SECONDS <= cue.start < (start + end) / 2 and cue.end > start + 1:
            lines = textwrap.wrap(cue.text, _MAX_TITLE_CHARACTERS)
            if lines and lines[0] != previous:
                return lines[0]
    return ""


def _key_phrase(text: str, weights: dict[Term, float], taken: set[str]) -> str:
    """The run of content words that best tells the chapter from the others. Repeats count."""
    phrases = [phrase for clause in _CLAUSE_END.split(text) for phrase in _phrases(clause)]
    repeats = Counter(terms for _, terms in phrases)

    def score(terms: tuple[Term, ...]) -> float:
        each = [weights.get(term, 0.0) for term in set(terms)]
        is_one_word = sum(weight >= _WEAK_WORD * max(each) for weight in each) == 1
        weight = sum(each) / math.sqrt(len(terms)) * (_ONE_WORD_WEIGHT if is_one_word else 1)
        return weight * (1 + math.log(min(repeats[terms], 3)))

    scores = {phrase: score(terms) for phrase, terms in phrases if phrase.casefold() not in taken}
    best = max(scores, key=scores.__getitem__, default="")
    best = best.capitalize() if text.isupper() else best
    return best[:1].upper() + best[1:]


def _phrases(clause: str) -> Iterator[tuple[str, tuple[Term, ...]]]:
    """Yields runs of a few content words, perhaps joined by "of" or "and", and their terms."""
    words = [w[:_MAX_UNSPACED_CHARACTERS] if is_unspaced(w) else w for w in clause.split()]
    terms = [content_terms(word) for word in words]
    for first, word in enumerate(words):
        if not terms[first] or word.isdigit():
            continue
        most = 1 if is_unspaced(word) else _MAX_TITLE_WORDS
        for last in range(first, min(len(words), first + most)):
            if terms[last]:
                run = slice(first, last + 1)
                yield " ".join(words[run]), tuple(itertools.chain(*terms[run]))
            elif words[last].lower() not in ("of", "and"):
                break
