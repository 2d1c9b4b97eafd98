"""Groups recognised words into cues that can be read as subtitles.

The limits are those of broadcasters' style guides. Within them, the breaks with the least total
cost are chosen: at the end of a sentence, else of a clause, else in a pause.
"""

import itertools
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from tracks.cues import Cue
from tracks.formats.subtitles import LINE_LENGTH, LINES_IN_CUE
from tracks.speech.recogniser import Word

_LONGEST = 7.0  # Seconds that a cue lasts at most,
_SHORTEST = 1.0  # and at least, where there is room.
_CHARACTERS_A_SECOND = 17  # How fast viewers read.
_LONGEST_PAUSE = 1.5  # Seconds. A cue that outlasted one would give away what follows.
_LINGER = 0.5  # Seconds that a cue may stay on for its reading speed's sake.
_SENTENCE_ENDS = tuple(".?!\u2026\u3002\uff1f\uff01\u061f\u0964")
_CLAUSE_ENDS = tuple(",;:\u2014\u3001\uff0c\uff1b\u060c")
_TITLES = {"mr.", "mrs.", "ms.", "dr.", "st.", "prof."}
_BEGIN_A_CLAUSE = {"and", "but", "or", "so", "because", "which", "that", "when", "if", "who"}
_LEAN_FORWARD = {"a", "an", "the", "of", "to", "in", "and", "my", "his", "our", "their", *_TITLES}

# The costs of a division, in which one more cue costs 1.
_BREAK_AFTER_CLAUSE = 1.0
_BREAK_BEFORE_CONJUNCTION = 3.0
_BREAK_BETWEEN_WORDS = 4.5
_BREAK_AFTER_ARTICLE = 7.0  # Or after another word that leans on the next.
_BREAK_IN_WORD = 9.0
_PAUSE_BONUS = 4.0  # For each second of a pause at a break,
_CLEAR_PAUSE = 0.5  # up to this many seconds.
_SENTENCE_END_INSIDE = 1.5
_BRIEF = 1.3  # Seconds. A cue that is spoken in less costs,
_BRIEFNESS_COST = 8.0  # for each second less,
_NO_DURATION_COST = 100.0  # and one that would never be shown is all but forbidden.


def subtitle_cues(words: Sequence[Word], limit: float) -> Iterator[Cue]:
    """Yields cues that do not overlap, and stay on no later than the second `limit`."""
    groups = _grouped(words)
    for group, following in itertools.zip_longest(groups, groups[1:]):
        start, end, text = group[0].start, group[-1].end, _text(group)
        wanted = max(
            start + _SHORTEST, min(start + len(text) / _CHARACTERS_A_SECOND, end + _LINGER)
        )
        room = min(following[0].start if following else limit, start + _LONGEST)
        yield Cue(
            start,
            round(max(end, min(wanted, room)), 2),
            text,
            round(sum(word.probability for word in group) / len(group), 3),
            {
                "words": [[word.start, word.end, word.text.strip()] for word in group],
                "language": group[0].language,
            },
        )


def _grouped(words: Sequence[Word]) -> list[Sequence[Word]]:
    best = [(0.0, 0)]  # For each count of words: the least cost, and where the last cue begins.
    for stop in range(1, len(words) + 1):
        ending = _break_cost(words[stop - 1], words[stop]) if stop < len(words) else 0.0
        options: list[tuple[float, int]] = []
        for first in reversed(range(stop)):
            if options and not _fits(words[first:stop]):
                break
            options.append((best[first][0] + _cue_cost(words[first:stop]) + ending, first))
        best.append(min(options))
    groups, stop = [], len(words)
    while stop:
        groups.append(words[best[stop][1] : stop])
        stop = best[stop][1]
    return groups[::-1]


def _fits(words: Sequence[Word]) -> bool:
    # A Chinese or Japanese character is as wide as two letters, and such a cue has one line.
    wide = "".join(
        c * (2 * LINES_IN_CUE if unicodedata.east_asian_width(c) in "WF" else 1)
        for c in _text(words)
    )
    return (
        words[-1].end - words[0].start <= _LONGEST
        and words[0].language == words[1].language
        and words[1].start - words[0].end <= _LONGEST_PAUSE
        and len(textwrap.wrap(wide, LINE_LENGTH)) <= LINES_IN_CUE
    )


def _cue_cost(words: Sequence[Word]) -> float:
    seconds = words[-1].end - words[0].start
    brief = _BRIEFNESS_COST * max(0.0, _BRIEF - seconds) + _NO_DURATION_COST * (seconds <= 0)
    return 1 + brief + _SENTENCE_END_INSIDE * sum(map(_ends_sentence, words[:-1]))


def _break_cost(before: Word, after: Word) -> float:
    if _ends_sentence(before):
        return 0.0
    if before.text.endswith(_CLAUSE_ENDS):
        return _BREAK_AFTER_CLAUSE
    if before.text.strip().lower() in _LEAN_FORWARD:
        return _BREAK_AFTER_ARTICLE
    if before.text.startswith(" ") and not after.text.startswith(" "):
        cost = _BREAK_IN_WORD
    elif after.text.strip() in _BEGIN_A_CLAUSE:
        cost = _BREAK_BEFORE_CONJUNCTION
    else:
        cost = _BREAK_BETWEEN_WORDS
    return cost - _PAUSE_BONUS * min(after.start - before.end, _CLEAR_PAUSE)


def _ends_sentence(word: Word) -> bool:
    text = word.text.strip().rstrip("\"'\u201d)")
    return text.endswith(_SENTENCE_ENDS) and text.lower() not in _TITLES


def _text(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).strip()
