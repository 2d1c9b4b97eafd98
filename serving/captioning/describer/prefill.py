"""The language model in this process: it reads its prompts once, and then writes answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from serving.captioning.describer import search
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.network import KVCache, Network
from serving.captioning.describer.question import Question

_TEMPERATURE = 0.7  # For the further captions of `cutline label`.


class Prompt(NamedTuple):
    """A question's text, and the words that its answer must begin with."""

    text: str
    start: str = ""


class Answer(NamedTuple):
    text: str
    score: float


@dataclass(frozen=True)
class Prefill:
    """The language model's state once it has read some prompts. It can be decoded more than once.

    Attributes:
        logits: [prompts, vocabulary], for the first token that the model writes.
        visible: [prompts, rows of the KV cache], 1 for the rows of each prompt's own tokens.
        starts: For each prompt, the ids that its answer has begun with.
    """

    network: Network
    chat: Chat
    question: Question
    logits: np.ndarray
    kv_cache: KVCache
    visible: np.ndarray
    starts: Sequence[list[int]]

    @classmethod
    def of(
        cls,
        network: Network,
        chat: Chat,
        question: Question,
        embedded: Sequence[np.ndarray],
        prompts: Sequence[Prompt] = (),
    ) -> "Prefill":
        """Reads the `prompts`, or else the question. The frames, which they share, are read once.

        Args:
            embedded: What `Network.embed_frames` returned.
        """
        prompts = prompts or [Prompt(question.text)]
        starts = [chat.start(prompt.start) for prompt in prompts]
        each = [
            [*chat.prompt(replace(question, text=prompt.text), len(embedded)), *start]
            for prompt, start in zip(prompts, starts, strict=True)
        ]
        shared = max(np.flatnonzero(np.equal(each[0], chat.image))) + 1
        parts = [each[0][:shared], *(one[shared:] for one in each)]
        ids, lengths = np.concatenate(parts), np.array([len(part) for part in parts])
        owners = np.repeat(np.arange(len(parts)), lengths)
        mask = np.tri(len(ids), dtype=bool) & ((owners == 0) | (owners == owners[:, None]))
        mask = np.pad(mask, ((0, 0), (1, 0))).astype(np.int32)

        x = network.checkpoint.words(ids)
        x[ids == chat.image] = np.concatenate(embedded)
        states, kv_cache = network.forward(x, mask.sum(1) - 1, mask, network.empty_cache())
        last = lengths.cumsum()[1:] - 1
        logits = network.logits(np.asarray(states)[last])
        return cls(network, chat, question, logits, kv_cache, mask[last], starts)

    def beam_search(self) -> list[Answer]:
        """Returns the beam's answers to the first prompt, best first."""
        return self._decode([0] * self.question.beam, None)

    def greedy_search(self) -> list[Answer]:
        """Returns an answer to each prompt, but no caption that ran out of tokens."""
        prompts = list(range(len(self.logits)))
        return self._decode(prompts, lambda scores: scores, whole=self.question.is_caption)

    def sample(self, count: int, random: np.random.Generator) -> list[Answer]:
        """Returns `count` answers to the first prompt, each sampled apart from the others."""
        return self._decode([0] * count, lambda s: s / _TEMPERATURE + random.gumbel(size=s.shape))

    def about_a_subject(self) -> "Prefill":
        """With only "A", "Two" and the like to begin with. Of text, the model reads out scraps."""
        allowed = self.chat.openings | np.array([[bool(start)] for start in self.starts])
        logits = np.where(allowed, self.logits[:, : allowed.shape[1]], search.IMPOSSIBLE)
        return replace(self, logits=logits)

    def _decode(
        self,
        prompts: list[int],
        perturb: Callable[[np.ndarray], np.ndarray] | None,
        whole: bool = False,
    ) -> list[Answer]:
        """Each answer takes the token of the highest `perturb(scores)`, or all form one beam."""
        question, chat, network = self.question, self.chat, self.network
        logits, kv_cache, classes = (
            self.logits[prompts],
            self.kv_cache,
            chat.token_classes(question),
        )

        def each_alone(totals: np.ndarray) -> np.ndarray:
            assert perturb
            scores = perturb(totals + question.ending_bonus * classes.endings[ids])
            return np.asarray(np.arange(len(prompts)) * search.CHOICES + scores.argmax(1))

        answers = search.start(np, len(prompts), self.visible[:1], apart=bool(perturb))
        answers = answers._replace(visible=self.visible[prompts])
        for n in range(question.most_tokens):
            if n:
                x = network.checkpoint.words(answers.tokens[:, -1])
                positions = answers.visible.sum(1) - 1
                states, kv_cache = network.forward(x, positions, answers.visible, kv_cache)
                logits = network.logits(states)
            each = _log_softmax(logits[:, : len(classes.finals)])
            each = search.constrain(np, answers, each, classes)
            ids = np.argpartition(each, -search.CHOICES)[:, -search.CHOICES :]
            top, choose = np.take_along_axis(each, ids, 1), each_alone if perturb else None
            answers = search.advance(np, answers, top, ids, classes, question.ending_bonus, choose)
            if answers.have_ended.all():
                break
        rows = zip(prompts, *answers[:3], strict=True)
        return [
            Answer(chat.text([*self.starts[prompt], *tokens], question, has_ended), float(score))
            for prompt, tokens, score, has_ended in rows
            if has_ended or not whole
        ]


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(1, keepdims=True)))
