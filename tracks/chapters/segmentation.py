"""What the other tracks say about where a topic changes."""

import bisect
import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from tracks.chapters.words import terms
from tracks.cues import Cue, Track
from tracks.scenes.maker import scene_of

_BRIEFEST_HEADING = 1.5  # Seconds.
_SAME_HEADING = 0.85  # The likeness of two readings of one heading, or of "Costs" and "Costs (2)".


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
        return [cue for cue in shown if cue.end - cue.start >= _BRIEFEST_HEADING]

    def new_headings(self) -> list[Cue]:
        """Returns those that do not repeat the heading before."""
        headings = self.headings()
        pairs = itertools.pairwise(headings)
        return headings[:1] + [b for a, b in pairs if not _is_same_heading(a.text, b.text)]


def moment_of(cue: Cue) -> float:
    """Returns the time that decides which chapter a cue belongs to: a little after its start."""
    return min(cue.start + 2, (cue.start + cue.end) / 2)


def _is_same_heading(before: str, after: str) -> bool:
    before, after = (text.casefold().split(" (")[0] for text in (before, after))
    numbers = [[letter for letter in text if letter.isdigit()] for text in (before, after)]
    return numbers[0] == numbers[1] and SequenceMatcher(None, before, after).ratio() > _SAME_HEADING


def _view(cue: Cue) -> View:
    mean = scene_of(cue).frames.mean(0)
    return View(cue.start, cue.end, mean / (np.linalg.norm(mean) + 1e-9))


# JOINED The moments at which a chapter may start, each with how much speaks for it.
# In nats, like the cohesion that they are added to.
_NEW_HEADING, _TITLE_SLIDE, _NEW_SCENE, _PAUSE = 6.0, 3.0, 1.0, 2.0
_MID_SENTENCE, _MID_SLIDE = -4.0, -8.0
_LONGEST_SLIDE = 180.0  # Seconds. A heading that stays longer may be that of the whole talk.
_LONGEST_PAUSE = 5.0  # Seconds. A longer one says no more.
_TOGETHER = 2.0  # Seconds between a change of picture and the sentence that goes with it.
_SENTENCE_END = re.compile("[.?!\u3002\uff01\uff1f\u0964][\"')\u201d\u2019]*$")


def candidates(evidence: Evidence) -> dict[float, float]:
    """Returns {time: log-odds that a chapter starts there, less a constant}, in order of time."""
    odds = {time: _NEW_HEADING + _TITLE_SLIDE * is_alone for time, is_alone in _slides(evidence)}
    starts = [view.start for view in evidence.views[1:]]
    for time, (moment, headed) in zip(starts, _nearest(starts, sorted(odds)), strict=True):
        if headed:  # The scene has the exact frame, which a reading of the screen may lag.
            odds[time] = odds.pop(moment, 0.0)
        odds[time] = odds.get(time, 0.0) + _NEW_SCENE
    spoken = _breaks_in_speech(evidence)
    heard: dict[float, float] = {}
    for time, (moment, _) in zip(spoken, _nearest(list(spoken), sorted(odds)), strict=True):
        heard[moment] = max(spoken[time], heard.get(moment, 0.0 if moment in odds else -math.inf))
    times = sorted({*odds, *heard})
    total = {time: odds.get(time, 0.0) + heard.get(time, 0.0) for time in times}
    slides = [cue for cue in evidence.headings() if cue.end - cue.start < _LONGEST_SLIDE]
    spans = ((cue.start + _TOGETHER, cue.end - _TOGETHER) for cue in slides)
    for time in {
        t for a, b in spans for t in times[bisect.bisect(times, a) : bisect.bisect(times, b)]
    }:
        total[time] += _MID_SLIDE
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
        pause = min(max(0.0, cue.start - before.end), _LONGEST_PAUSE)
        odds[cue.start] = _PAUSE * math.log1p(pause) + _MID_SENTENCE * (is_punctuated > has_ended)
    return odds


def _nearest(times: list[float], moments: list[float]) -> list[tuple[float, bool]]:
    """For each time, (the moment that goes with it, True), or (itself, False) if none is near."""
    found = []
    for time in times:
        at = bisect.bisect(moments, time)
        near = [m for m in moments[max(0, at - 1) : at + 1] if abs(m - time) <= _TOGETHER]
        found.append((min(near, key=lambda m: abs(m - time), default=time), bool(near)))
    return found


# JOINED Topic segmentation: the division whose chapters hold together best, by dynamic programming.
# JOINED
# JOINED Words are scored by lexical cohesion under a Pitman-Yor language model, and pictures by how
# JOINED closely the scenes' vectors gather about their mean.
SHORTEST, _LONGEST = 10.0, 1800.0  # Seconds. Video sites take no shorter chapter.
_CONCENTRATION, _DISCOUNT = 15.0, 0.5  # Of the Pitman-Yor process.
# Nats for each chapter. The more is said, the more a passing subject seems to be a topic.
_PENALTY, _GROWTH = 0.23, 2 / 3  # Times the terms, and seconds of scenes, to this power.
_BREVITY = 2.0  # Nats more for a chapter of the usual length, and in inverse proportion.
_USUAL_LENGTH = 4.0  # Times the root of the video's seconds: 100 s in 10 minutes, 5 minutes in 90.
_PICTURES, _LONGEST_VIEW = 3.0, 10.0  # Nats a second; the seconds of one scene that count.


def chapter_starts(evidence: Evidence) -> list[float]:
    """Returns when each chapter starts, the first at 0."""
    end = evidence.duration
    inside = {
        t: odds for t, odds in candidates(evidence).items() if SHORTEST <= t <= end - SHORTEST
    }
    edges, odds = np.array([0.0, *inside, end]), [0.0, *inside.values()]
    words, pictures = _Words(evidence, edges), _Pictures(evidence, edges)
    penalty = _PENALTY * (words.count + pictures.seconds) ** _GROWTH
    best, came_from = np.append(0.0, np.full(len(odds), -np.inf)), np.zeros(len(edges), int)
    for first in range(len(odds)):
        soonest, latest = edges.searchsorted(edges[first] + np.array([SHORTEST, _LONGEST]))
        lasts = np.arange(soonest, min(latest + 1, len(edges)))
        if not lasts.size:
            continue
        cost = penalty + _BREVITY * _USUAL_LENGTH * math.sqrt(end) / (edges[lasts] - edges[first])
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
        stream = [(time, term) for time, text in sorted(timed) for term in terms(text)]
        seen: Counter[str] = Counter()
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

    def cohesion(self, first: int, lasts: np.ndarray) -> np.ndarray:
        """The log-likelihood of the terms from edge `first` to each of `lasts`, as one topic."""
        start, ends = self._offsets[first], self._offsets[lasts]
        own = slice(start, ends[-1])
        before = np.bincount(self._ids[:start], minlength=len(self._ids))
        repeats = self._earlier[own] - before[self._ids[own]]
        is_new = repeats == 0
        unseen = (_CONCENTRATION + _DISCOUNT * (is_new.cumsum() - is_new)) * self._shares[own]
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
        weights = np.array([0, *(min(view.end - view.start, _LONGEST_VIEW) for view in views)])
        vectors = np.array([view.vector for view in views] or np.zeros((0, 1)))
        self._sums = (np.pad(vectors, [(1, 0), (0, 0)]) * weights[:, None]).cumsum(0)
        self._weights, self._scale = weights.cumsum(), _PICTURES * share
        self.seconds = float(weights.sum()) * share
        self._offsets = np.searchsorted([(view.start + view.end) / 2 for view in views], edges)

    def cohesion(self, first: int, lasts: np.ndarray) -> np.ndarray:
        """Minus the scatter of the vectors from edge `first` to each of `lasts`."""
        start = self._offsets[first]
        ends, places = np.unique(self._offsets[lasts], return_inverse=True)
        weights = self._weights[ends] - self._weights[start]
        squares = np.square(self._sums[ends] - self._sums[start]).sum(1)
        scatter: np.ndarray = weights - squares / np.maximum(weights, 1e-9)
        return np.asarray(-self._scale * scatter[places])
