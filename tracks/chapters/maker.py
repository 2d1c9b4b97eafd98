"""The `chapters` track: a title for each topic. The chapters cover the video."""

import itertools
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tracks.chapters.segmentation import Evidence, chapter_starts, moment_of
from tracks.chapters.words import WORD, terms
from tracks.cues import Cue, Track
from tracks.media import probe


class ChapterMaker:
    """Works from whichever of its needs there are.

    `details["title_from"]` is "heading", "speech", "text", or "number" where nothing names it.
    """

    name = "chapters"
    needs = ("speech", "text", "scenes")

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": 1}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        evidence = Evidence.of(tracks, round(probe(video).duration, 3))
        yield from chapters(evidence)[len(done) :]


def chapters(evidence: Evidence) -> list[Cue]:
    """Returns titled cues from 0 to `evidence.duration`, without gaps."""
    edges = [*chapter_starts(evidence), evidence.duration]
    return titled(list(itertools.pairwise(edges)), evidence)


# JOINED Chapters' titles. Each is a heading, or a phrase that was said or written, word for word.
Span = tuple[float, float]
_LONGEST_TITLE = 80  # Characters.
_MOST_WORDS, _MOST_UNSPACED = 3, 16
_EARLY = 2.0  # Seconds by which a chapter's heading may precede it.
_CLAUSE_END = re.compile(
    r"[.,;:!?]+(?:\s|$)|[()\[\]\"\u201c\u201d\u2014\u3001\u3002\uff01\uff0c\uff1f]"
)
_SOUND = re.compile(r"\[[^\]]*\]|\([^)]*\)")  # As subtitles note music and laughter.


def titled(spans: Sequence[Span], evidence: Evidence) -> list[Cue]:
    """Returns a cue for each span. Only a heading can be the title of two."""
    said = [_SOUND.sub(".", _within(span, evidence.said, " ")) for span in spans]
    written = [_within(span, evidence.written, ". ") for span in spans]
    counts = [Counter(terms(f"{a}. {b}")) for a, b in zip(said, written, strict=True)]
    spread = Counter(term for own in counts for term in own)
    headings = evidence.headings()
    chapters: list[Cue] = []
    for n, span in enumerate(spans):
        weights = {  # TF-IDF, with the chapters as documents.
            term: (1 + math.log(count)) * math.log((len(spans) + 1) / spread[term])
            for term, count in counts[n].items()
        }
        taken = {chapter.text.casefold() for chapter in chapters}
        titles = {
            "heading": _heading(span, headings, chapters[-1].text if chapters else ""),
            "speech": _key_phrase(said[n], weights, taken),
            "text": _key_phrase(written[n], weights, taken),
            "number": f"Chapter {n + 1}",
        }
        source = next(source for source, title in titles.items() if title)
        chapters.append(Cue(*span, titles[source], details={"title_from": source}))
    return chapters


def _within(span: Span, cues: Sequence[Cue], joint: str) -> str:
    return joint.join(cue.text for cue in cues if span[0] <= moment_of(cue) < span[1])


def _heading(span: Span, headings: Sequence[Cue], previous: str) -> str:
    """The first new heading that appears in the first half of the span."""
    start, end = span
    for cue in headings:
        if start - _EARLY <= cue.start < (start + end) / 2 and cue.end > start + 1:
            lines = textwrap.wrap(cue.text, _LONGEST_TITLE)
            if lines and lines[0] != previous:
                return lines[0]
    return ""


def _key_phrase(text: str, weights: dict[str, float], taken: set[str]) -> str:
    """The run of content words that is most the chapter's own. One that recurs counts for more."""
    phrases = [phrase for clause in _CLAUSE_END.split(text) for phrase in _phrases(clause)]
    repeats = Counter(tuple(terms(phrase)) for phrase in phrases)

    def score(phrase: str) -> float:
        own = tuple(terms(phrase))
        weight = sum(weights.get(term, 0.0) for term in set(own)) / math.sqrt(len(own))
        return weight * (1 + math.log(min(repeats[own], 3)))

    best = max((p for p in phrases if p.casefold() not in taken), key=score, default="")
    best = best.capitalize() if text.isupper() else best
    return best[:1].upper() + best[1:]


def _phrases(clause: str) -> Iterator[str]:
    """Runs of up to three content words, with at most an "of" or an "and" between two of them."""
    words = list(WORD.finditer(clause))
    for n, first in enumerate(words):
        if first["unspaced"]:
            yield first[0][:_MOST_UNSPACED]
        elif terms(first[0]) and not first[0].isdigit():
            for last in words[n : n + _MOST_WORDS]:
                if last["unspaced"] or not (terms(last[0]) or last[0].lower() in ("of", "and")):
                    break
                if terms(last[0]):
                    yield clause[first.start() : last.end()]
