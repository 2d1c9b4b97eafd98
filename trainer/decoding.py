"""From a model's word scores to sentences, inside the graph.

A search sees the model as `step(tokens [rows], states) -> (logits [rows, words], states)`.
Sentences are rows of ids, right-aligned: each step shifts them left by one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from preprocessing.text.vocabulary import END, PAD, START, UNKNOWN
from trainer.config import Decoding
from trainer.layers.tuning import compact_rows, on_wanted, taken

IMPOSSIBLE = -1e9
_NEVER_SAID = np.array([PAD, START, UNKNOWN], np.int32)
# Words are searched in blocks of this many, first among the blocks and then inside the best. A
# block's sum or maximum is vectorised, where a running sum or a heap takes one word at a time.
_BLOCK = 64
Step = Callable[[Any, list[Any]], tuple[Any, list[Any]]]


def allowed(scores: Any, history: Any, may_end: Any, longest_echo: int) -> Any:
    """Returns the scores, having ruled out special tokens and a phrase said twice running.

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


def top_k(scores: Any, k: int) -> tuple[Any, Any]:
    """The `k` highest of [rows, words], and their places."""
    if scores.shape[1] <= 2 * k * _BLOCK:
        found, places = ops.top_k(scores, k)
        return found, places
    rows = ops.arange(ops.shape(scores)[0], dtype="int32")[:, None]
    found, _, places = _top_k_of_groups(scores, rows, ops.zeros_like(scores[:, :1]), k)
    return found, places


def _top_k_of_groups(scores: Any, rows: Any, offsets: Any, k: int) -> tuple[Any, Any, Any]:
    """The `k` highest among each group's `rows` [groups, members] of `scores`, plus `offsets`.

    Returns them, their members and their places in the row, [groups, k] each.
    """
    words = scores.shape[1]
    # A size that divides the row, if one is near, spares a padded copy of it.
    size = min(range(_BLOCK, 2 * _BLOCK), key=lambda size: words % size > 0)
    blocks = _in_blocks(scores, float("-inf"), size)
    count = blocks.shape[1]
    peaks = ops.take(ops.max(blocks, -1), rows, 0) + offsets[..., None]
    best = ops.top_k(ops.reshape(peaks, (-1, rows.shape[1] * count)), k)[1]

    members = best // count
    numbers = of_each_row(rows, members) * count + best % count
    inside = ops.take(ops.reshape(blocks, (-1, size)), numbers, 0)
    inside = inside + of_each_row(offsets, members)[..., None]
    found, places = ops.top_k(ops.reshape(inside, (-1, k * size)), k)
    block = of_each_row(best, places // size)
    return found, block // count, ops.minimum(block % count * size + places % size, words - 1)


def quantile(probabilities: Any, share: Any) -> Any:
    """The place [rows] at which the running sum of [rows, words] reaches `share` [rows, 1]."""
    blocks = _in_blocks(probabilities, 0.0)
    sums = ops.cumsum(ops.sum(blocks, -1), -1)
    point = share * sums[:, -1:]
    block = ops.sum(ops.cast(sums < point, "int32"), -1)
    within = ops.cumsum(of_each_row(blocks, block[:, None])[:, 0], -1)
    left = point - ops.max(ops.where(sums < point, sums, 0.0), -1, keepdims=True)
    left = ops.minimum(left, within[:, -1:])  # The two sums of a block may round differently.
    return _BLOCK * block + ops.sum(ops.cast(within < left, "int32"), -1)


def _in_blocks(x: Any, filler: float, size: int = _BLOCK) -> Any:
    padded = ops.pad(x, [[0, 0], [0, -x.shape[1] % size]], constant_values=filler)
    return ops.reshape(padded, (-1, -(-x.shape[1] // size), size))


def of_each_row(x: Any, places: Any) -> Any:
    """`x[row, places[row]]` for each row."""
    first = x.shape[1] * ops.arange(ops.shape(x)[0], dtype="int32")[:, None]
    return ops.take(ops.reshape(x, (-1, *x.shape[2:])), first + places, axis=0)


def beam_search(
    step: Step, states: list[Any], options: Decoding, any_rows: bool = False
) -> tuple[Any, Any]:
    """Returns sentences [batch, beam, max_words] and their scores [batch, beam], best first.

    `states` has `beam` adjacent rows for each video. A score is the log probability, end token
    included, over length ** length_penalty. Where fewer than `beam` sentences exist, the rest are
    empty and score IMPOSSIBLE. With `any_rows`, all that `step` knows of a row is in its states, so
    it is given only the rows that still count.
    """
    beam, max_words = options.beam, options.max_words
    batch = ops.shape(states[0])[0] // beam
    first_row = ops.arange(batch, dtype="int32")[:, None] * beam

    def unfinished(position: Any, done: Any, *_: Any) -> Any:
        return ops.logical_and(position <= max_words, ops.logical_not(ops.all(done)))

    def next_words(position: Any, live: Any, states: Any) -> tuple[Any, ...]:
        logits, states = step(ops.where(position == 0, START, live[:, -1]), list(states))
        log_p = ops.log_softmax(logits)
        return log_p[:, END], allowed(log_p, live, False, options.longest_echo), states

    def advance(
        position: Any, done: Any, live: Any, sums: Any, ended: Any, scores: Any, states: Any
    ) -> tuple[Any, ...]:
        wanted = (sums > IMPOSSIBLE / 2) & ~ops.repeat(done, beam) if any_rows else None
        rows, (history, states) = compact_rows(wanted, (live, states))
        end, moves, states = next_words(position, history, states)
        ending = sums + ops.where(position > 0, taken(end, rows), IMPOSSIBLE)
        norm = ops.cast(position + 1, "float32") ** options.length_penalty
        going_on = sums + ops.where(position < max_words, 0.0, IMPOSSIBLE)
        best, members, words = _top_k_of_groups(
            moves, ops.reshape(rows, (-1, beam)), ops.reshape(going_on, (-1, beam)), beam
        )

        # A sentence ends only if ending is among the beam's best moves. A video that is done
        # takes no more, so its result does not depend on how long its batch runs.
        ending = ops.reshape(ending, (batch, beam))
        bar = ops.top_k(ops.concatenate([best, ending], 1), beam)[0][:, -1:]
        ends = (ending >= bar) & (ending > IMPOSSIBLE / 2) & ~done[:, None]
        offers = ops.concatenate([scores, ops.where(ends, ending / norm, 2 * IMPOSSIBLE)], 1)
        scores, kept = ops.top_k(offers, beam)
        both = ops.concatenate([ended, ops.reshape(live, (batch, beam, max_words))], 1)
        ended = ops.take(ops.reshape(both, (-1, max_words)), 2 * first_row + kept, axis=0)
        done = done | (best[:, 0] / norm <= scores[:, -1])

        parents = ops.reshape(first_row + members, (-1,))
        live = ops.concatenate([taken(live, parents)[:, 1:], ops.reshape(words, (-1, 1))], 1)
        states = taken(tuple(states), taken(rows, parents))
        return position + 1, done, live, ops.reshape(best, (-1,)), ended, scores, states

    start = (
        ops.convert_to_tensor(0, "int32"),
        ops.zeros((batch,), "bool"),
        ops.zeros((batch * beam, max_words), "int32"),
        ops.where(ops.arange(batch * beam) % beam == 0, 0.0, IMPOSSIBLE),
        ops.zeros((batch, beam, max_words), "int32"),
        ops.full((batch, beam), IMPOSSIBLE, "float32"),
        tuple(states),
    )
    *_, ended, scores, _ = ops.while_loop(unfinished, advance, start)
    return ended, scores


def sample(
    step: Step, states: list[Any], uniform: Any, options: Decoding, any_rows: bool = False
) -> Any:
    """A sentence [rows, max_words] for each row of `uniform` [rows, max_words], in (0, 1).

    `any_rows` is as in `beam_search`.
    """
    rows = ops.shape(states[0])[0]

    def unfinished(position: Any, done: Any, *_: Any) -> Any:
        return ops.logical_and(position < options.max_words, ops.logical_not(ops.all(done)))

    def draw(position: Any, said: Any, shares: Any, states: Any) -> tuple[Any, Any]:
        logits, states = step(ops.where(position == 0, START, said[:, -1]), list(states))
        logits = allowed(logits / options.temperature, said, position > 0, options.longest_echo)
        return quantile(ops.softmax(logits), shares), states

    def advance(position: Any, done: Any, said: Any, states: Any) -> tuple[Any, ...]:
        shares = ops.take(uniform, position, axis=1)[:, None]
        wanted = ~done if any_rows else None
        word, states = on_wanted(wanted, partial(draw, position), said, shares, states)
        done = done | (word == END)
        said = ops.where(done[:, None], said, ops.concatenate([said[:, 1:], word[:, None]], 1))
        return position + 1, done, said, tuple(states)

    empty = ops.zeros((rows, options.max_words), "int32")
    start = (ops.convert_to_tensor(0, "int32"), ops.zeros((rows,), "bool"), empty, tuple(states))
    return ops.while_loop(unfinished, advance, start)[2]


def agreement(candidates: Any, samples: Any, rarity: Any) -> Any:
    """Each candidate's mean similarity to the samples, [batch, candidates], from 0 to 1.

    Choosing by it is minimum Bayes risk decoding.
    The similarity is CIDEr's: the cosine of weighted n-gram counts, averaged over n from 1 to 4.
    The model holds no table of phrases, so an n-gram's weight is estimated from its words'.

    Args:
        candidates: [batch, candidates, length] ids, right-aligned.
        samples: [batch, samples, length].
        rarity: [words], inverse document frequencies.
    """

    def products(a: Any, b: Any, weights: list[Any]) -> Any:
        """[n, ...]: the dot products of `a`'s and `b`'s weighted n-gram counts."""
        same = ops.cast(a[..., :, None] == b[..., None, :], "float32")
        run, found = same, []
        for n, weight in enumerate(weights):
            if n:
                run = run[..., :-1, :-1] * same[..., n:, n:]
            found.append(ops.sum(ops.sum(run, -1) * weight * weight, -1))
        return ops.stack(found)

    a, b = candidates[:, :, None], samples[:, None]
    a_weights, b_weights = _weights(a, rarity), _weights(b, rarity)
    norms = ops.sqrt(products(a, a, a_weights) * products(b, b, b_weights))
    return ops.mean(products(a, b, a_weights) / ops.maximum(norms, 1e-6), axis=(0, 3))


def _weights(sentences: Any, rarity: Any) -> list[Any]:
    """For each n, the weight of the n-gram that starts at each place; 0 at padding."""
    word, real = ops.take(rarity, sentences), ops.cast(sentences != PAD, "float32")
    total, weights = word, [word * real]
    for n in range(1, min(4, sentences.shape[-1])):
        total = total[..., :-1] + word[..., n:]
        weights.append(ops.minimum(total + 0.3 * n, ops.max(rarity)) * real[..., :-n])
    return weights
