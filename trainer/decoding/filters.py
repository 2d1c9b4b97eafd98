"""Which words may come next."""

from typing import Any

import numpy as np
from keras import ops

from preprocessing.text.vocabulary import END, PAD, START, UNKNOWN

IMPOSSIBLE = -1e9
_NEVER_SAID = np.array([PAD, START, UNKNOWN], np.int32)


def allowed(scores: Any, history: Any, may_end: Any, longest_echo: int) -> Any:
    """Rules out special tokens and a phrase said twice running.

    Args:
        scores: [rows, words].
        history: [rows, max_words], the sentence so far.
        may_end: Whether the end token stays allowed.
        longest_echo: The longest phrase, in words, that may not follow itself.
    """
    row = ops.arange(ops.shape(history)[0], dtype="int32")[:, None]
    every = ops.zeros_like(row)
    end = every + ops.where(may_end, PAD, END)  # Banning padding again bans nothing more.
    banned = ops.concatenate([every + _NEVER_SAID, end, _echoes(history, longest_echo)], 1)
    places = ops.reshape(ops.stack([row + ops.zeros_like(banned), banned], -1), (-1, 2))
    return ops.scatter_update(scores, places, ops.full(ops.shape(places)[:1], IMPOSSIBLE))


def _echoes(history: Any, longest: int) -> Any:
    """[rows, lengths]: the word that would complete an echo of each length, or else padding."""
    end = history.shape[1]
    length = np.arange(1, min(longest, end // 2) + 1, dtype=np.int32)
    back = np.arange(1, len(length), dtype=np.int32)
    # Where a phrase has fewer words to compare than the longest, one is compared with itself.
    said = np.broadcast_to(end - back, (len(length), len(back)))
    before = said - length[:, None] * (back < length[:, None])
    repeats = ops.all(ops.take(history, said, axis=1) == ops.take(history, before, axis=1), -1)
    return ops.where(repeats, ops.take(history, end - length, axis=1), PAD)
