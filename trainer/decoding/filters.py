"""Which words may come next."""

from typing import Any

from keras import ops

from preprocessing.vocabulary import END, PAD, UNKNOWN

IMPOSSIBLE = -1e9


def allowed(log_probabilities: Any, history: Any, position: Any, longest_echo: int) -> Any:
    """Rules out special tokens, an empty or endless sentence, and a phrase said twice running.

    Args:
        log_probabilities: [rows, words].
        history: [rows, max_words], the sentence so far.
        position: How many words it has.
        longest_echo: The longest phrase, in words, that may not follow itself.
    """
    rows, words = ops.shape(history)[0], log_probabilities.shape[-1]
    max_words = history.shape[1]
    ids = ops.arange(words, dtype="int32")
    banned = ops.where(ids == END, position == 0, (ids <= UNKNOWN) | (position == max_words))[None]

    echoes = []
    for length in range(1, min(longest_echo, max_words // 2) + 1):
        said = history[:, max_words - length + 1 :]
        before = history[:, max_words - 2 * length + 1 : max_words - length]
        echoes.append(ops.where(ops.all(said == before, 1), history[:, -length], PAD))
    if echoes:
        row = ops.repeat(ops.arange(rows, dtype="int32"), len(echoes))
        places = ops.stack([row, ops.reshape(ops.stack(echoes, 1), (-1,))], 1)
        banned = banned | (ops.scatter(places, ops.ones_like(row), (rows, words)) > 0)
    return ops.where(banned, IMPOSSIBLE, log_probabilities)
