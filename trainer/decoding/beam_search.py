"""Batched beam search. A beam of one is greedy search."""

from collections.abc import Callable
from functools import partial
from typing import Any

from keras import ops

from preprocessing.text.vocabulary import END, START
from trainer.config import Decoding
from trainer.decoding import blocks
from trainer.decoding.filters import IMPOSSIBLE, allowed
from trainer.tuning.rows import on_wanted, taken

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

    def best_moves(position: Any, live: Any, states: Any) -> tuple[Any, ...]:
        """A video's best moves are among each sentence's, so only those leave the vocabulary."""
        logits, states = step(ops.where(position == 0, START, live[:, -1]), list(states))
        log_p, each = ops.log_softmax(logits), min(beam, logits.shape[-1])
        moves, words = blocks.top_k(allowed(log_p, live, False, options.longest_echo), each)
        return log_p[:, END], moves, words, states

    def advance(
        position: Any, done: Any, live: Any, sums: Any, ended: Any, scores: Any, states: Any
    ) -> tuple[Any, ...]:
        wanted = (sums > IMPOSSIBLE / 2) & ~ops.repeat(done, beam) if any_rows else None
        end, moves, words, states = on_wanted(wanted, partial(best_moves, position), live, states)
        ending, each = sums + ops.where(position > 0, end, IMPOSSIBLE), moves.shape[1]
        norm = ops.cast(position + 1, "float32") ** options.length_penalty
        totals = sums[:, None] + ops.where(position < max_words, moves, IMPOSSIBLE)
        best, choice = ops.top_k(ops.reshape(totals, (batch, beam * each)), beam)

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

        parents = ops.reshape(first_row + choice // each, (-1,))
        word = ops.take(ops.reshape(words, (-1,)), ops.reshape(first_row * each + choice, (-1, 1)))
        live, states = taken((live, tuple(states)), parents)
        live = ops.concatenate([live[:, 1:], word], 1)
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
