"""The language model in this process: it reads its prompts once, and then writes answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from serving.captioning.describer import search
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.network import KVCache, Network
from serving.captioning.describer.question import Question

_TEMPERATURE = 0.7  # For the further captions of `cutline label`.


class Answer(NamedTuple):
    text: str
    score: float


@dataclass(frozen=True)
class Prefill:
    """The language model's state once it has read some prompts. It can be decoded more than once.

    Attributes:
        logits: [prompts, vocabulary], for the first token that the model writes.
        visible: [prompts, rows of the KV cache], 1 for the rows of each prompt's own tokens.
    """

    network: Network
    chat: Chat
    question: Question
    logits: np.ndarray
    kv_cache: KVCache
    visible: np.ndarray

    @classmethod
    def of(
        cls,
        network: Network,
        chat: Chat,
        question: Question,
        embedded: Sequence[np.ndarray],
        prompts: Sequence[np.ndarray] = (),
    ) -> "Prefill":
        """Reads the ids of the `prompts`, or else the question. What they begin with is read once.

        Args:
            embedded: What `Network.embed_frames` returned. A prompt shows all those frames or none.
        """
        rows: dict[tuple[int, ...], int] = {}
        paths = [
            [
                rows.setdefault(tuple(prompt[: n + 1].tolist()), len(rows))
                for n in range(len(prompt))
            ]
            for prompt in prompts or [chat.prompt(question.text, len(embedded))]
        ]
        mask = np.zeros((len(rows), len(rows)), np.int32)
        for path in paths:
            mask[np.ix_(path, path)] = np.tri(len(path))
        mask = np.pad(mask, ((0, 0), (1, 0)))

        ids = np.array([prefix[-1] for prefix in rows])
        x = network.checkpoint.words(ids)
        x[ids == chat.image] = np.reshape(embedded, (-1, x.shape[1]))
        states, kv_cache = network.forward(x, mask.sum(1) - 1, mask, network.empty_cache())
        last = [path[-1] for path in paths]
        logits = network.logits(np.asarray(states)[last])
        return cls(network, chat, question, logits, kv_cache, mask[last])

    def log_probabilities(self) -> np.ndarray:
        """[prompts, the tokenizer's vocabulary], for the next token."""
        logits = self.logits[:, : len(self.chat.spellings)]
        logits = logits - logits.max(1, keepdims=True)
        return np.asarray(logits - np.log(np.exp(logits).sum(1, keepdims=True)))

    def after(self, tokens: Sequence[int], visible: np.ndarray) -> "Prefill":
        """Reads one more token of each answer, which sees its row of `visible`."""
        x = self.network.checkpoint.words(tokens)
        states, kv_cache = self.network.forward(x, visible.sum(1) - 1, visible, self.kv_cache)
        return replace(self, logits=self.network.logits(states), kv_cache=kv_cache, visible=visible)

    def beam_search(self) -> list[Answer]:
        """Returns the beam's answers to the first prompt, best first."""
        return self._decode(self.question.beam, None)

    def sample(self, count: int, random: np.random.Generator) -> list[Answer]:
        """Returns `count` answers to the first prompt, each sampled apart from the others."""
        return self._decode(count, random)

    def _decode(self, count: int, random: np.random.Generator | None) -> list[Answer]:
        question, classes = self.question, self.chat.token_classes(self.question)

        def drawn(totals: np.ndarray) -> np.ndarray:
            assert random
            scores = (totals + question.ending_bonus * classes.endings[ids]) / _TEMPERATURE
            choices = (scores + random.gumbel(size=scores.shape)).argmax(1)
            return np.asarray(np.arange(count) * search.CHOICES + choices)

        state = replace(self, logits=self.logits[[0] * count])
        answers = search.start(np, count, self.visible[:1], apart=bool(random))
        for n in range(question.most_tokens):
            if n:
                state = state.after(answers.tokens[:, -1], answers.visible)
            each = search.constrain(np, answers, state.log_probabilities(), classes)
            ids = np.argpartition(each, -search.CHOICES)[:, -search.CHOICES :]
            top, choose = np.take_along_axis(each, ids, 1), drawn if random else None
            answers = search.advance(np, answers, top, ids, classes, question.ending_bonus, choose)
            if answers.have_ended.all():
                break
        return [
            Answer(self.chat.text(tokens, question, has_ended), float(score))
            for tokens, score, has_ended in zip(*answers[:3], strict=True)
        ]
