"""Sentences drawn from the model, with the random numbers given so that draws repeat."""

from functools import partial
from typing import Any

from keras import ops

from preprocessing.text.vocabulary import END, START
from trainer.config import Decoding
from trainer.decoding.beam_search import Step
from trainer.decoding.blocks import quantile
from trainer.decoding.filters import allowed
from trainer.tuning.rows import on_wanted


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
