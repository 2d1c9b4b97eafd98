"""The describer in this process. An export has the same search, and no choice after it."""

import functools
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.runtime.gpu import Runtime, naming_lack_of_memory
from preprocessing.vectors import unit
from serving.captioning.describer import search
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.checkpoint import DEFAULT, Checkpoint
from serving.captioning.describer.export import describer_contract, describer_identity
from serving.captioning.describer.frames import telling_frames
from serving.captioning.describer.network import KVCache, Network
from serving.captioning.describer.question import FRAMES, SENTENCE, Question
from serving.captioning.engine import Engine, packaged_model
from tracks.cues import Caption
from tracks.models import Clip
from tracks.scenes.screens import shows_only_text
from tracks.text.lines import SCREEN_CAPTION
from trainer.export.styles import PLAIN, checked_style

MAX_BEAM = 16
_REVISION = 7  # Raise it when other frames or other sentences come to be chosen.
_TEMPERATURE = 0.7  # For the further captions of `cutline label`.
_NATS_PER_COSINE = 50  # Chosen on 16 clips. At twice this, false details begin to win.
# A cosine. A sentence that fits this much worse than the packaged model's has misread the scene.
_MISREAD_BY = 0.04
_ADVICE = "use --describer smolvlm2-256m"


class Answer(NamedTuple):
    text: str
    score: float


class LocalDescriber(Engine):
    """SmolVLM2. Its weights are loaded when the first readable video arrives.

    Its captions have no confidence: the probability of a sentence says little of its truth.

    Args:
        name: `smolvlm2-500m`, `smolvlm2-256m`, or a folder that has the files of either.
        precise: On a CPU, multiply in float32, as a GPU does.
        style: "plain" chooses among the model's sentences by how well each fits the frames.
        runtime: The device and precision, in place of those that suit this machine.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] = DEFAULT,
        question: Question = SENTENCE,
        *,
        precise: bool = False,
        style: str = PLAIN,
        runtime: Runtime | None = None,
    ) -> None:
        self._checkpoint, self._question = Checkpoint.named(name), question
        if not 1 <= question.beam <= MAX_BEAM:
            raise CutlineError(f"the describer's --beam and --n-best are from 1 to {MAX_BEAM}")
        self._checks = checked_style(style) == PLAIN and question.is_caption
        self._runtime = runtime or Runtime.here(in_8_bits=not precise)
        self._checkpoint.check_memory(self._runtime.in_8_bits, to_check=self._checks)

    @property
    def name(self) -> str:
        return self._checkpoint.name

    @functools.cached_property
    def identity(self) -> str:
        answers = describer_identity(self._checkpoint, self._question)
        check = self._checks and packaged_model().identity
        return fingerprint([answers, self._runtime.in_8_bits, check, _REVISION])

    def caption_clip(self, clip: Clip) -> Caption:
        if self._question.is_caption and clip.span and shows_only_text(clip):
            return Caption(SCREEN_CAPTION)  # The model would take seconds to say no more.
        with naming_lack_of_memory(_ADVICE):
            _, answers = self._ask([picture for _, picture in telling_frames(clip, FRAMES)])
        scores: dict[str, float] = {}
        for text, score in answers:  # Different tokens can spell one text.
            scores.setdefault(text, score)
        return Caption.best_of(list(scores), list(scores.values()))

    def varied(self, clip: Clip, count: int) -> list[str]:
        """Returns up to `count` different captions, the first being that of `caption_clip`."""
        pictures = [picture for _, picture in telling_frames(clip, FRAMES)]
        seed = int.from_bytes(hashlib.sha256(pictures[0].tobytes()).digest())
        with naming_lack_of_memory(_ADVICE):
            prefill, best = self._ask(pictures)
            # Twice as many are drawn as are wanted, since the least likely are most often wrong.
            wanted = 2 * (count - 1)
            drawn = prefill.sample(wanted, np.random.default_rng(seed)) if wanted else []
        drawn.sort(key=lambda answer: -answer.score)
        texts = dict.fromkeys(answer.text for answer in [best[0], *drawn, *best] if answer.text)
        return list(texts)[:count]

    def _ask(self, pictures: Sequence[Image.Image]) -> tuple["Prefill", list[Answer]]:
        """Returns the model once it has read the question, and its answers, best first."""
        chat, network = self._loaded
        sampling = describer_contract(self._checkpoint, self._question).sampling
        embedded = network.embed_frames([sampling.jpeg_of(picture) for picture in pictures])
        prefill = Prefill.of(network, chat, self._question, embedded)
        if not self._checks:
            return prefill, prefill.beam_search()
        prefill = prefill.about_a_subject()
        return prefill, _by_fit(prefill.beam_search(), pictures)

    @functools.cached_property
    def _loaded(self) -> tuple[Chat, Network]:
        return Chat(self._checkpoint), Network(self._checkpoint, self._runtime)


def _by_fit(answers: Sequence[Answer], pictures: Sequence[Image.Image]) -> list[Answer]:
    """Ranks whole sentences by their probability, and by SigLIP's cosine with the frames.

    The packaged model's sentence comes first if even the best of them has misread the scene.
    """
    packaged = packaged_model()
    towers, sampling = PICTURE_TEXT[packaged.contract.backbone], packaged.contract.sampling
    vectors = towers.pictures(sampling.jpeg_of(picture) for picture in pictures)
    plain = str(packaged.from_features([vectors])[0])
    *fits, plain_fit = towers.sentences([*(a.text for a in answers), plain]) @ unit(vectors).mean(0)
    scores = np.array([a.score for a in answers]) + _NATS_PER_COSINE * (np.array(fits) - plain_fit)
    ranked = [Answer(answers[n].text, float(scores[n])) for n in np.argsort(-scores, kind="stable")]
    has_misread = fits[scores.argmax()] < plain_fit - _MISREAD_BY
    return [Answer(plain, 0.0), *ranked] if has_misread else ranked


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
        answers = search.start(np, count, mask, apart=random is not None)
        for n in range(question.most_tokens):
            if n:
                x = network.checkpoint.words(answers.tokens[:, -1])
                positions = np.full(count, prompt_length + n - 1)
                states, kv_cache = network.forward(x, positions, answers.visible, kv_cache)
                logits = network.logits(states)
            each = _log_softmax(logits[:, : len(classes.finals)])
            each = search.constrain(np, answers, each, classes)
            ids = np.argpartition(each, -search.CHOICES)[:, -search.CHOICES :]
            top, choose = np.take_along_axis(each, ids, 1), gumbel_max if random else None
            answers = search.advance(np, answers, top, ids, classes, question.ending_bonus, choose)
            if answers.have_ended.all():
                break
        ended = zip(answers.tokens, answers.have_ended, strict=True)
        texts = [chat.text(tokens, question, has_ended) for tokens, has_ended in ended]
        return list(map(Answer, texts, answers.log_probabilities.tolist()))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(1, keepdims=True)))
