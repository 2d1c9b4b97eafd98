"""One step of the search for an answer, for NumPy here and for `keras.ops` in an export.

All the answers share one KV cache, which only grows. An answer is the set of its rows that its
attention mask, `visible`, lets it see, so nothing is copied when answers branch or die.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

CHOICES = 16
"""How many of the likeliest next tokens are considered for each answer."""
IMPOSSIBLE = -1e9
LOOP = 16
"""An answer that writes a run of this many tokens a second time is taken to be in a loop."""


class Answers(NamedTuple):
    """The hypotheses of a beam search, or of sampling."""

    tokens: Any  # [answers, steps], filled with the end mark after an answer's end
    log_probabilities: Any  # [answers]
    have_ended: Any  # [answers]
    visible: Any  # [answers, rows of the KV cache], those of the newest tokens included


def start(xp: ModuleType, count: int, prompt_visible: Any, apart: bool = False) -> Answers:
    """Returns empty answers. For a beam only the first is live, or all would grow alike."""
    zeros = xp.zeros((count,), "float32")
    is_real = xp.arange(count) < (count if apart else 1)
    return Answers(
        xp.zeros((count, 0), "int32"),
        xp.where(is_real, zeros, IMPOSSIBLE),
        zeros > 0,
        xp.tile(prompt_visible, (count, 1)),
    )


def _continuations(xp: ModuleType, answers: Answers, log_probabilities: Any) -> Any:
    """[answers, CHOICES]: the log-probability of each answer with each next token.

    An answer that has ended has one continuation, which is itself.
    """
    unchanged = xp.where(xp.arange(CHOICES) == 0, 0.0, IMPOSSIBLE)
    added = xp.where(answers.have_ended[:, None], unchanged, log_probabilities)
    return answers.log_probabilities[:, None] + added


def _best(
    xp: ModuleType, answers: Answers, totals: Any, ids: Any, endings: Any, ending_bonus: float
) -> Any:
    """Beam search: the places of the best continuations, in order, in `totals` made flat."""
    have_ended = xp.logical_or(answers.have_ended[:, None], xp.take(endings, ids))
    scores = xp.where(have_ended, totals + ending_bonus, totals)
    return xp.argsort(-xp.reshape(scores, (-1,)))[: totals.shape[0]]


def _extended(
    xp: ModuleType, answers: Answers, totals: Any, ids: Any, chosen: Any, endings: Any, end: int
) -> Answers:
    """The answers after the `chosen` continuations, whose tokens are `ids` [answers, CHOICES]."""

    def of_parents(x: Any) -> Any:
        return xp.take(x, chosen // CHOICES, axis=0)

    def of_chosen(x: Any) -> Any:
        return xp.take(xp.reshape(x, (-1,)), chosen)

    tokens = of_chosen(xp.where(answers.have_ended[:, None], end, ids))
    return Answers(
        xp.concatenate([of_parents(answers.tokens), tokens[:, None]], 1),
        of_chosen(totals),
        xp.take(endings, tokens),
        xp.concatenate([of_parents(answers.visible), xp.eye(totals.shape[0], dtype="int32")], 1),
    )


class TokenClasses(NamedTuple):
    """The end mark's id, and masks over the vocabulary. For a paragraph, only that mark is in any.

    A caption is one sentence, but a full stop need not end it, as in "B.Sc", "3.5" or "Dr. Lee".
    """

    end: int
    endings: np.ndarray  # Get the search's bonus for ending: `finals` and `stops`.
    finals: np.ndarray  # End the answer.
    stops: np.ndarray  # End a sentence if a break follows, and no abbreviation went before.
    closers: np.ndarray  # Quotation marks and brackets, which may stand between the two.
    abbreviations: np.ndarray
    commas: np.ndarray  # The search writes none: most of what is invented comes after one.
    breaks: np.ndarray  # Begin with white space, or are the end mark.


def constrain(
    xp: ModuleType, answers: Answers, log_probabilities: Any, classes: TokenClasses
) -> Any:
    """Returns [answers, vocabulary] without commas. After a stop, a break becomes the end mark."""
    before, last = (_padded(xp, answers.tokens, 2, classes.end)[:, n] for n in (-2, -1))
    stopped = xp.take(classes.stops, last) & ~xp.take(classes.abbreviations, before)
    stopped = stopped | (xp.take(classes.closers, last) & xp.take(classes.stops, before))
    breaking = xp.sum(xp.where(classes.breaks, xp.exp(log_probabilities), 0.0), 1, keepdims=True)
    is_end = np.arange(len(classes.breaks)) == classes.end
    merged = xp.where(is_end, xp.log(breaking + 1e-30), IMPOSSIBLE)
    allowed = xp.where(classes.commas, IMPOSSIBLE, log_probabilities)
    return xp.where(stopped[:, None] & classes.breaks, merged, allowed)


def advance(
    xp: ModuleType,
    answers: Answers,
    log_probabilities: Any,
    ids: Any,
    classes: TokenClasses,
    ending_bonus: float,
    choose: Callable[[Any], Any] | None = None,
) -> Answers:
    """Returns the answers one token longer, of the candidates `ids` [answers, CHOICES].

    Args:
        choose: Takes the candidates' total log-probabilities, and returns the flat indices of
            those that go on. The default is a beam search's choice.
    """
    totals = _continuations(xp, answers, log_probabilities)
    if choose is None:
        chosen = _best(xp, answers, totals, ids, classes.endings, ending_bonus)
    else:
        chosen = choose(totals)
    longer = _extended(xp, answers, totals, ids, chosen, classes.finals, classes.end)
    return _without_loops(xp, longer, classes.end)


def _without_loops(xp: ModuleType, answers: Answers, end: int) -> Answers:
    """Ends each answer whose last LOOP tokens stand earlier in it too, and takes those back."""
    tokens, places = _padded(xp, answers.tokens, LOOP, -1), xp.cumsum(answers.tokens[0] * 0 + 1) - 1
    earlier = xp.take(tokens, places[:, None] + np.arange(LOOP, dtype="int32"), axis=1)
    is_looping = xp.any(xp.all(earlier == tokens[:, None, -LOOP:], 2), 1)
    repeated = is_looping[:, None] & (places > places[-1] - LOOP)
    return answers._replace(
        tokens=xp.where(repeated, end, answers.tokens), have_ended=answers.have_ended | is_looping
    )


def _padded(xp: ModuleType, tokens: Any, count: int, filler: int) -> Any:
    return xp.concatenate([np.full((tokens.shape[0], count), filler, "int32"), tokens], 1)
