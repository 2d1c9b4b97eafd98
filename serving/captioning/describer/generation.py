"""A question about some frames, answered in this process. An export has the same loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from serving.captioning.describer import search
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.network import KVCache, Network
from serving.captioning.describer.question import Question

_TEMPERATURE = 0.7


class Answer(NamedTuple):
    text: str
    score: float
    confidence: float


@dataclass(frozen=True)
class Prefill:
    """The language model's state once it has read a prompt. It can be decoded more than once.

    Attributes:
        logits: [1, vocabulary], for the answer's first token.
    """

    network: Network
    chat: Chat
    question: Question
    logits: np.ndarray
    kv_cache: KVCache

    @classmethod
    def of(
        cls, network: Network, chat: Chat, question: Question, embedded: Sequence[np.ndarray]
    ) -> "Prefill":
        """`embedded` is what `Network.embed_frames` returned."""
        ids = chat.prompt(question, len(embedded))
        x = np.empty((len(ids), network.checkpoint.sizes.width), np.float32)
        x[ids == chat.image] = np.concatenate(embedded)
        x[ids != chat.image] = network.checkpoint.words(ids[ids != chat.image])
        causal = np.pad(np.tri(len(ids)), ((0, 0), (1, 0)))
        states, kv_cache = network.forward(x, np.arange(len(ids)), causal, network.empty_cache())
        return cls(network, chat, question, network.logits(states[-1:]), kv_cache)

    def beam_search(self) -> list[Answer]:
        """Returns the beam's answers, best first."""
        return self._decode(self.question.beam, None)

    def sample(self, count: int, random: np.random.Generator) -> list[Answer]:
        """Returns `count` answers, each sampled apart from the others."""
        return self._decode(count, random)

    def about_a_subject(self) -> "Prefill":
        """With only "A", "Two" and the like to begin with. Of text, the model reads out scraps."""
        openings = self.chat.openings
        logits = np.where(openings, self.logits[:, : len(openings)], search.IMPOSSIBLE)
        return replace(self, logits=logits)

    def word_probabilities(self, caption: str) -> dict[str, float]:
        """How likely the model is to write each word of `caption`, after those before it."""
        ids, network, rows = self.chat.answer(caption), self.network, self.kv_cache[0].shape[0]
        visible = np.tri(len(ids), rows + len(ids), rows) * (np.arange(rows + len(ids)) > 0)
        x, positions = network.checkpoint.words(ids), rows - 1 + np.arange(len(ids))
        states, _ = network.forward(x, positions, visible, self.kv_cache)
        each = _log_softmax(network.logits(states))[np.arange(len(ids) - 1), ids[1:]]
        word_of = np.cumsum([self.chat.spellings[n].startswith(b" ") for n in ids[1:]], dtype=int)
        return dict(zip(caption.split(), np.exp(np.bincount(word_of, each)), strict=False))

    def _decode(self, count: int, random: np.random.Generator | None) -> list[Answer]:
        question, chat, network = self.question, self.chat, self.network
        logits, kv_cache = np.tile(self.logits, (count, 1)), self.kv_cache
        prompt_length, classes = kv_cache[0].shape[0] - 1, chat.token_classes(question)

        def gumbel_max(totals: np.ndarray) -> np.ndarray:
            assert random is not None
            scores = (totals + question.ending_bonus * classes.endings[ids]) / _TEMPERATURE
            noisy = scores + random.gumbel(size=totals.shape)
            return np.asarray(np.arange(count) * search.CHOICES + noisy.argmax(1))

        mask = np.array([[0] + [1] * prompt_length], np.int32)
        answers = search.begun(np, count, mask, apart=random is not None)
        for n in range(question.most_tokens):
            if n:
                x = network.checkpoint.words(answers.tokens[:, -1])
                positions = np.full(count, prompt_length + n - 1)
                states, kv_cache = network.forward(x, positions, answers.visible, kv_cache)
                logits = network.logits(states)
            each = _log_softmax(logits[:, : len(classes.finals)])
            each = search.merge_sentence_breaks(np, answers, each, classes)
            ids = np.argpartition(each, -search.CHOICES)[:, -search.CHOICES :]
            top, choose = np.take_along_axis(each, ids, 1), gumbel_max if random else None
            answers = search.advance(np, answers, top, ids, classes, question.ending_bonus, choose)
            if answers.have_ended.all():
                break
        ended = zip(answers.tokens, answers.have_ended, strict=True)
        texts = [chat.text(tokens, question, has_ended) for tokens, has_ended in ended]
        scores = answers.log_probabilities.tolist()
        return list(map(Answer, texts, scores, search.confidences(np, answers).tolist()))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(1, keepdims=True)))
