"""A question about some frames, answered in this process. An export has the same loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainer.models.describer import search
from trainer.models.describer.chat import Chat
from trainer.models.describer.parts import Memory, Parts
from trainer.models.describer.question import Question

_TEMPERATURE = 0.7


class Answer(NamedTuple):
    text: str
    score: float
    confidence: float


@dataclass(frozen=True)
class Asked:
    """The describer once it has read frames and a question. It can answer more than once.

    Attributes:
        logits: [1, vocabulary], for the answer's first token.
    """

    parts: Parts
    chat: Chat
    question: Question
    logits: np.ndarray
    memory: Memory

    @classmethod
    def about(
        cls, parts: Parts, chat: Chat, question: Question, seen: Sequence[np.ndarray]
    ) -> "Asked":
        """`seen` is what `Parts.see` gave for the frames."""
        ids = chat.prompt(question, len(seen))
        x = np.empty((len(ids), parts.checkpoint.sizes.width), np.float32)
        x[ids == chat.image] = np.concatenate(seen)
        x[ids != chat.image] = parts.checkpoint.words(ids[ids != chat.image])
        visible = np.pad(np.tri(len(ids)), ((0, 0), (1, 0)))
        states, memory = parts.read(x, np.arange(len(ids)), visible, parts.empty_memory())
        return cls(parts, chat, question, parts.logits(states[-1:]), memory)

    def best(self) -> list[Answer]:
        """The answers of a beam search, best first."""
        return self._answers(self.question.beam, None)

    def drawn(self, count: int, random: np.random.Generator) -> list[Answer]:
        """Answers drawn token by token, each apart from the others."""
        return self._answers(count, random)

    def _answers(self, count: int, random: np.random.Generator | None) -> list[Answer]:
        question, chat, parts = self.question, self.chat, self.parts
        logits, memory = np.tile(self.logits, (count, 1)), self.memory
        prompt_length, endings = len(memory[0]) - 1, chat.endings(question)
        visible = np.array([[0] + [1] * prompt_length], np.int32)
        answers = search.begun(np, count, visible, apart=random is not None)
        for step in range(question.most_tokens):
            if step:
                x = parts.checkpoint.words(answers.tokens[:, -1])
                positions = np.full(count, prompt_length + step - 1)
                states, memory = parts.read(x, positions, answers.visible, memory)
                logits = parts.logits(states)
            log_probabilities, ids = _likeliest(logits[:, : len(endings)])
            totals = search.continuations(np, answers, log_probabilities)
            if random is None:
                chosen = search.best(np, answers, totals, ids, endings, question.ending_bonus)
            else:
                eager = totals + question.ending_bonus * endings[ids]
                noisy = eager / _TEMPERATURE + random.gumbel(size=totals.shape)
                chosen = np.arange(count) * search.CHOICES + noisy.argmax(1)
            answers = search.extended(np, answers, totals, ids, chosen, endings, chat.end)
            if answers.have_ended.all():
                break
        ended = zip(answers.tokens, answers.have_ended, strict=True)
        texts = [chat.text(tokens, question, has_ended) for tokens, has_ended in ended]
        scores = answers.log_probabilities.tolist()
        return list(map(Answer, texts, scores, search.confidences(np, answers).tolist()))


def _likeliest(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log-probabilities and ids of each row's likeliest tokens, in no order."""
    logits = logits - logits.max(1, keepdims=True)
    ids = np.argpartition(logits, -search.CHOICES)[:, -search.CHOICES :]
    return np.take_along_axis(logits, ids, 1) - np.log(np.exp(logits).sum(1, keepdims=True)), ids
