"""Batched beam search. A beam of one is greedy search."""

from collections.abc import Callable
from typing import Any

from keras import ops

from preprocessing.text.vocabulary import END, START
from trainer.config import Decoding
from trainer.decoding.blocks import _top_k_of_groups
from trainer.decoding.filters import IMPOSSIBLE, allowed
from trainer.tuning.rows import _spared, taken

Step = Callable[[Any, list[Any]], tuple[Any, list[Any]]]


def beam_search(
    step: Step, states: list[Any], options: Decoding, any_rows: bool = False
) -> tuple[Any, Any]:
    """The best sentences [batch, beam, max_words] and their scores [batch, beam], best first.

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
        rows, (history, states) = _spared(wanted, (live, states))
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
