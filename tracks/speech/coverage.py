"""Compares subtitles with the sound, to find the speech that they leave out."""

import bisect
import difflib
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tracks.cues import Cue
from tracks.speech.recogniser import SLOWEST_SPEECH, Word
from tracks.speech.voice_activity import RATE, Span, voiced_spans

EVERYTHING = ((0.0, math.inf),)
_SLACK = 0.5  # Seconds by which speech may begin before its subtitle, or outlast it.
_SHORT_CUE = 2.0  # Seconds that even a cue of one word may cover.
_SHORTEST_OMISSION = 0.7  # Seconds of voice with no subtitle. Less is a cry or a timing error.
_NEARLY_ALL = 0.8  # Subtitles that cover this share of the speech were meant to cover all of it,
_SUBTITLERS_OMISSION = 3.0  # and so a gap counts only if it holds this many seconds of voice.
_ALIKE = 0.5  # The share of its letters in which a correction agrees with what was recognised.


def uncovered(cues: Sequence[Cue], blocks: Iterable[np.ndarray], start: float) -> Sequence[Span]:
    """Returns the spans between `cues` in which somebody speaks.

    If those hold more speech than the cues do, it returns `EVERYTHING`: such subtitles may be an
    advertisement or a translated sign, and no record of the speech beneath them.

    Args:
        blocks: The sound at 16 kHz, from the player's second `start`.
    """
    gaps, covered, reached = [], 0.0, 0.0
    for cue in cues:
        end = min(cue.end, cue.start + _SHORT_CUE + len(cue.text.encode()) / SLOWEST_SPEECH)
        gaps.append((reached + _SLACK * bool(reached), cue.start - _SLACK))
        covered += max(0.0, end - max(reached, cue.start))
        reached = max(reached, end)
    gaps = [(a, b) for a, b in [*gaps, (reached + _SLACK * bool(reached), math.inf)] if a < b]
    voiced = dict.fromkeys(gaps, 0.0)
    for block in only_within(gaps, blocks, start):
        for first, last in voiced_spans(block, start) if block.any() else ():
            for gap in _overlapping(gaps, first, last):
                voiced[gap] += min(last, gap[1]) - max(first, gap[0])
        start += len(block) / RATE
    missing = sum(seconds for seconds in voiced.values() if seconds >= _SHORTEST_OMISSION)
    if missing > covered:
        return EVERYTHING
    is_whole = covered >= _NEARLY_ALL * (covered + missing)
    least = _SUBTITLERS_OMISSION if is_whole else _SHORTEST_OMISSION
    return [gap for gap in gaps if voiced[gap] >= least]


def only_within(
    spans: Sequence[Span], blocks: Iterable[np.ndarray], start: float
) -> Iterator[np.ndarray]:
    """Yields the blocks of sound, which begin at the second `start`, silent outside `spans`."""
    for block in blocks:
        end, kept = start + len(block) / RATE, np.zeros_like(block)
        for first, last in _overlapping(spans, start, end):
            a, b = (round((time - start) * RATE) for time in (max(first, start), min(last, end)))
            kept[a:b] = np.nan_to_num(block[a:b]).clip(-1, 1)
        yield kept
        start = end


def not_subtitled(words: Sequence[Word], cues: Sequence[Cue]) -> list[Word]:
    """Returns the words but for those that a cue repeats or corrects."""
    replaced = {word for cue in cues for word in words_of(cue, words)}
    return [word for word in words if word not in replaced]


def words_of(cue: Cue, words: Sequence[Word]) -> list[Word]:
    """Returns the words that are said during a cue, if it is a record of them."""
    during = [word for word in words if cue.start <= (word.start + word.end) / 2 <= cue.end]
    said = "".join(word.text for word in during).casefold()
    matcher = difflib.SequenceMatcher(None, said, cue.text.casefold(), autojunk=False)
    # Any two texts share single letters.
    alike = sum(block.size for block in matcher.get_matching_blocks() if block.size > 1)
    return during if during and alike >= _ALIKE * len(said) else []


def _overlapping(spans: Sequence[Span], start: float, end: float) -> Sequence[Span]:
    first = bisect.bisect_right(spans, start, key=lambda span: span[1])
    return spans[first : bisect.bisect_left(spans, end, key=lambda span: span[0])]
