"""Topic segmentation: the division whose chapters hold together best, by dynamic programming.

A chapter may start at a heading, a scene or a break in the speech. Words are scored by lexical
cohesion under a Pitman-Yor language model, and pictures by how closely the scenes' vectors gather
about their mean. The weights were chosen with `python -m benchmarks.chapters --use tune`.
"""

import bisect
import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from preprocessing.vectors import unit
from tracks.cues import Cue, Track
from tracks.scenes.maker import scene_of
from tracks.words import Term, is_unspaced, prepared, terms_in_order

_MIN_CHAPTER_SECONDS = 10.0  # Video sites take no shorter chapter.
_MAX_CHAPTER_SECONDS = 1800.0  # This bounds the search.
_MIN_HEADING_SECONDS = 1.5  # One that goes sooner cannot be read.
_MAX_SLIDE_SECONDS = 180.0  # A heading that stays longer may be that of the whole talk.
_MAX_PAUSE_SECONDS = 5.0  # A longer pause says no more.
_MAX_SCENE_SECONDS = 10.0  # Nor does a longer scene.
_TOGETHER_SECONDS = 2.0  # Between a change of picture and the sentence that goes with it.
_SAME_HEADING_RATIO = 0.85  # The likeness of two readings of one heading.

# Log-odds that a chapter starts at such a moment, in nats like the cohesion.
_NEW_HEADING_NATS = 6.0
_TITLE_SLIDE_NATS = 3.0  # More, if the heading has the screen to itself.
_NEW_SCENE_NATS = 1.0
_PAUSE_NATS = 2.0  # Times the log of one more than its seconds.
_MID_SENTENCE_NATS = -4.0
_MID_SLIDE_NATS = -8.0

_CONCENTRATION = 15.0  # Of the Pitman-Yor process: how readily a topic takes up a new word.
_DISCOUNT = 0.5  # Likewise: how much less a word's first use counts than its later ones.
_PICTURE_NATS = 3.0  # For each second of a scene that is unlike the rest of its chapter.
# Each chapter costs this many nats, times the terms and the seconds of scenes to a power, because
# the more is said, the more a passing subject seems to be a topic.
_CHAPTER_NATS = 0.23
_CHAPTER_POWER = 2 / 3
_BREVITY_NATS = 2.0  # More for a chapter of the usual length, and in inverse proportion.
_USUAL_LENGTH = 4.0  # Times the root of the video's seconds: 100 s in 10 minutes, 5 minutes in 90.

_SENTENCE_END = re.compile("[.?!\u3002\uff01\uff1f\u0964][\"')\u201d\u2019]*$")
_CONTRACTION = re.compile(r"\b\w+n['\u2019]t\b|['\u2019](?:re|ve|ll|d|m)\b")
_SMALL_TALK = """a about above actually after again all almost already also although always am an
and another any anything are around as at away back basically be because been before being below
between bit both but by called came can cannot come comes could did different do does doing done
down during each either else enough even ever every everything example few first for from get gets
getting give go goes going gonna good got great had has have having he hello her here him his how
however i if in inside instead into is it its itself just kind know last later less let like little
look looking looks lot made make makes making many may maybe me mean means might more most much must
my need never new next no not now of off oh ok okay on once one ones only or other others our out
over span please pretty probably put quite rather really right said same say says see she should
since so some something sometimes sort still such sure take takes talk talking tell than thank
thanks that the their them then there these they thing things think this those though three through
time to today together too try two uh um under until up upon us use used uses using very want wanna
was way we welcome well went were what whatever when where whether which while who whom whose why
will with within without would yeah yes yet you your"""
_STOP_WORDS = frozenset(_SMALL_TALK.split())


@dataclass(frozen=True)
class View:
    """A scene, and the unit mean of its frames' vectors."""

    start: float
    end: float
    vector: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """Each sequence is ordered by start, and may be empty. `written` holds no logo or footer."""

    duration: float
    said: Sequence[Cue] = ()
    written: Sequence[Cue] = ()
    views: Sequence[View] = ()

    @classmethod
    def of(cls, tracks: Mapping[str, Track], duration: float) -> "Evidence":
        said, text, scenes = (
            tracks[name].cues if name in tracks else () for name in ("speech", "text", "scenes")
        )
        written = [cue for cue in text if not cue.details.get("standing")]
        return cls(duration, said, written, [_view(cue) for cue in scenes])

    def headings(self) -> list[Cue]:
        """Returns the headings that stay long enough to be read."""
        shown = (cue for cue in self.written if cue.details.get("heading"))
        return [cue for cue in shown if cue.end - cue.start >= _MIN_HEADING_SECONDS]

    def new_headings(self) -> list[Cue]:
        """Returns those that do not repeat the heading before."""
        headings = self.headings()
        pairs = itertools.pairwise(headings)
        return headings[:1] + [b for a, b in pairs if not _is_same_heading(a.text, b.text)]


def content_terms(text: str) -> list[Term]:
    """Returns the stems of the words that can name a topic, in order.

    >>> content_terms("We're baking, and don't use the internet")
    [('bake',), ('internet',)]
    """
    found = terms_in_order(_CONTRACTION.sub(" ", prepared(text)))
    return [
        term for term, word in found if word not in _STOP_WORDS and (word[1:] or is_unspaced(word))
    ]


def moment_of(cue: Cue) -> float:
    """Returns the time that decides which chapter a cue belongs to: a little after its start."""
    return min(cue.start + 2, (cue.start + cue.end) / 2)


def _is_same_heading(before: str, after: str) -> bool:
    before, after = (text.casefold().split(" (")[0] for text in (before, after))
    numbers = [[letter for letter in text if letter.isdigit()] for text in (before, after)]
    return (
        numbers[0] == numbers[1]
        and SequenceMatcher(None, before, after).ratio() > _SAME_HEADING_RATIO
    )


def _view(cue: Cue) -> View:
    return View(cue.start, cue.end, unit(scene_of(cue).frames.mean(0)))


def _candidates(evidence: Evidence) -> dict[float, float]:
    """Returns {time: log-odds that a chapter starts there, less a constant}, in order of time."""
    odds = {
        time: _NEW_HEADING_NATS + _TITLE_SLIDE_NATS * is_alone
        for time, is_alone in _slides(evidence)
    }
    starts = [view.start for view in evidence.views[1:]]
    for time, (moment, headed) in zip(starts, _nearest(starts, sorted(odds)), strict=True):
        if headed:  # The scene has the exact frame, which a reading of the screen may lag.
            odds[time] = odds.pop(moment, 0.0)
        odds[time] = odds.get(time, 0.0) + _NEW_SCENE_NATS
    spoken = _breaks_in_speech(evidence)
    heard: dict[float, float] = {}
    for time, (moment, _) in zip(spoken, _nearest(list(spoken), sorted(odds)), strict=True):
        heard[moment] = max(spoken[time], heard.get(moment, 0.0 if moment in odds else -math.inf))
    times = sorted({*odds, *heard})
    total = {time: odds.get(time, 0.0) + heard.get(time, 0.0) for time in times}
    slides = [cue for cue in evidence.headings() if cue.end - cue.start < _MAX_SLIDE_SECONDS]
    spans = ((cue.start + _TOGETHER_SECONDS, cue.end - _TOGETHER_SECONDS) for cue in slides)
    for time in {
        t for a, b in spans for t in times[bisect.bisect(times, a) : bisect.bisect(times, b)]
    }:
        total[time] += _MID_SLIDE_NATS
    return total


def _slides(evidence: Evidence) -> list[tuple[float, bool]]:
    """When each new heading appears, and whether it has the screen to itself."""
    others = [cue.start for cue in evidence.written if not cue.details.get("heading")]
    return [
        (cue.start, bisect.bisect(others, cue.start - 1) == bisect.bisect(others, cue.end - 1))
        for cue in evidence.new_headings()
    ]


def _breaks_in_speech(evidence: Evidence) -> dict[float, float]:
    said = evidence.said
    ends = [bool(_SENTENCE_END.search(cue.text)) for cue in said]
    is_punctuated = sum(ends) > len(ends) / 10
    odds = {}
    for (before, cue), has_ended in zip(itertools.pairwise(said), ends, strict=False):
        pause = min(max(0.0, cue.start - before.end), _MAX_PAUSE_SECONDS)
        odds[cue.start] = _PAUSE_NATS * math.log1p(pause) + _MID_SENTENCE_NATS * (
            is_punctuated > has_ended
        )
    return odds


def _nearest(times: list[float], moments: list[float]) -> list[tuple[float, bool]]:
    """For each time, (the moment that goes with it, True), or (itself, False) if none is near."""
    found = []
    for time in times:
        at = bisect.bisect(moments, time)
        near = [m for m in moments[max(0, at - 1) : at + 1] if abs(m - time) <= _TOGETHER_SECONDS]
        found.append((min(near, key=lambda m: abs(m - time), default=time), bool(near)))
    return found


def chapter_starts(evidence: Evidence) -> list[float]:
    """Returns when each chapter starts, the first at 0."""
    end = evidence.duration
    inside = {
        t: odds
        for t, odds in _candidates(evidence).items()
        if _MIN_CHAPTER_SECONDS <= t <= end - _MIN_CHAPTER_SECONDS
    }
    edges, odds = np.array([0.0, *inside, end]), [0.0, *inside.values()]
    words, pictures = _Words(evidence, edges), _Pictures(evidence, edges)
    penalty = _CHAPTER_NATS * (words.count + pictures.seconds) ** _CHAPTER_POWER
    best, came_from = np.append(0.0, np.full(len(odds), -np.inf)), np.zeros(len(edges), int)
    for first in range(len(odds)):
        soonest, latest = edges.searchsorted(
            edges[first] + np.array([_MIN_CHAPTER_SECONDS, _MAX_CHAPTER_SECONDS])
        )
        lasts = np.arange(soonest, min(latest + 1, len(edges)))
        if not lasts.size:
            continue
        cost = penalty + _BREVITY_NATS * _USUAL_LENGTH * math.sqrt(end) / (
            edges[lasts] - edges[first]
        )
        cohesion = words.cohesion(first, lasts) + pictures.cohesion(first, lasts)
        scores = best[first] + odds[first] + cohesion - cost
        is_better = scores > best[lasts]
        best[lasts[is_better]], came_from[lasts[is_better]] = scores[is_better], first
    starts = [came_from[-1]]
    while starts[-1]:
        starts.append(came_from[starts[-1]])
    return [float(edges[n]) for n in reversed(starts)]


class _Words:
    """The terms that are said and written, in order."""

    def __init__(self, evidence: Evidence, edges: np.ndarray) -> None:
        timed = [(moment_of(cue), cue.text) for cue in (*evidence.said, *evidence.written)]
        stream = [(time, term) for time, text in sorted(timed) for term in content_terms(text)]
        seen: Counter[Term] = Counter()
        earlier = []
        for _, term in stream:
            earlier.append(seen[term])
            seen[term] += 1
        numbers = {term: n for n, term in enumerate(seen)}
        self._ids = np.array([numbers[term] for _, term in stream], int)
        self._earlier = np.array(earlier, int)
        self.count = len(stream)
        self._shares = np.bincount(self._ids)[self._ids] / max(1, self.count)
        self._offsets = np.searchsorted([time for time, _ in stream], edges)
        self._before, self._counted = np.zeros(len(numbers), int), 0  # Each term's earlier uses.

    def cohesion(self, first: int, lasts: np.ndarray) -> np.ndarray:
        """The log-likelihood of the terms from edge `first` to each of `lasts`, as one topic.

        `first` must not be less than at the last call.
        """
        start, ends = self._offsets[first], self._offsets[lasts]
        span = slice(start, ends[-1])
        np.add.at(self._before, self._ids[self._counted : start], 1)
        self._counted = start
        repeats = self._earlier[span] - self._before[self._ids[span]]
        is_new = repeats == 0
        unseen = (_CONCENTRATION + _DISCOUNT * (is_new.cumsum() - is_new)) * self._shares[span]
        seen = repeats - _DISCOUNT * ~is_new
        chances = (seen + unseen) / (np.arange(len(repeats)) + _CONCENTRATION)
        sums: np.ndarray = np.append(0.0, np.log(chances).cumsum())[ends - start]
        return sums


class _Pictures:
    """Running sums of the scenes' vectors, each weighted by its length."""

    def __init__(self, evidence: Evidence, edges: np.ndarray) -> None:
        views = evidence.views
        spoken = sum(cue.end - cue.start for cue in evidence.said) / max(evidence.duration, 1.0)
        share = max(0.2, 1 - spoken)  # Where people talk, pictures change within one topic.
        weights = np.array([0, *(min(view.end - view.start, _MAX_SCENE_SECONDS) for view in views)])
        vectors = np.array([view.vector for view in views] or np.zeros((0, 1)))
        self._sums = (np.pad(vectors, [(1, 0), (0, 0)]) * weights[:, None]).cumsum(0)
        self._squares = np.square(self._sums).sum(1)
        self._weights, self._scale = weights.cumsum(), _PICTURE_NATS * share
        self.seconds = float(weights.sum()) * share
        self._offsets = np.searchsorted([(view.start + view.end) / 2 for view in views], edges)

    def cohesion(self, first: int, lasts: np.ndarray) -> np.ndarray:
        """Minus the scatter of the vectors from edge `first` to each of `lasts`."""
        start, ends = self._offsets[first], self._offsets[lasts]
        # |a - b|² = |a|² + |b|² - 2ab, which takes one product for all the ends.
        products = (self._sums[start : ends[-1] + 1] @ self._sums[start])[ends - start]
        squares = self._squares[ends] + self._squares[start] - 2 * products
        weights = self._weights[ends] - self._weights[start]
        scatter = (weights - squares / np.maximum(weights, 1e-9)) * (weights > 0)
        return np.asarray(-self._scale * scatter)
