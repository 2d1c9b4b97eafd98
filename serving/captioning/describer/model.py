"""The describer in this process."""

import functools
import hashlib
import os
from dataclasses import replace

import numpy as np

from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from preprocessing.features.contract import Frames, by_input
from preprocessing.features.key_frames import nearest_key_frames
from preprocessing.runtime.gpu import Runtime, naming_lack_of_memory
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.check import Witness, supported
from serving.captioning.describer.checkpoint import DEFAULT, Checkpoint
from serving.captioning.describer.export import describer_contract, describer_identity
from serving.captioning.describer.generation import Answer, Prefill
from serving.captioning.describer.network import Network
from serving.captioning.describer.question import question_for
from serving.captioning.engine import Engine, packaged_model
from serving.captioning.frame_encoder import without_repeats
from tracks.cues import Caption
from tracks.models import Clip
from trainer.export.styles import PLAIN, checked_style

MAX_BEAM = 16
_KEY_FRAME_PRICE = 0.25  # Lower than a trained model's, so that a shot with movement keeps more.
_CHECK_REVISION = 5  # Raise it when the check comes to keep other words.
_ADVICE = "use --describer smolvlm2-256m"


class Describer(Engine):
    """A vision-language model. Its weights are loaded when the first readable video arrives.

    Args:
        name: `smolvlm2-500m`, `smolvlm2-256m`, or a folder that has the files of either.
        detail: Write a paragraph, not a sentence.
        prompt: Answer this question instead.
        beam: The beam's width, in place of the question's own. One is greedy search.
        n_best: Widens the beam, if need be, to give this many alternatives.
        precise: On a CPU, do as a GPU does: multiply in float32, and see every frame that differs.
        style: "plain" keeps of a caption only what the frames support.
        runtime: The device and precision, in place of those that suit this machine.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] = DEFAULT,
        *,
        detail: bool = False,
        prompt: str | None = None,
        beam: int | None = None,
        n_best: int = 1,
        precise: bool = False,
        style: str = PLAIN,
        runtime: Runtime | None = None,
    ) -> None:
        self._checkpoint, question = Checkpoint.named(name), question_for(detail, prompt)
        self._question = replace(question, beam=max(beam or question.beam, n_best))
        if not 1 <= self._question.beam <= MAX_BEAM:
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
        check = self._checks and [_CHECK_REVISION, packaged_model().identity]
        return fingerprint([answers, self._runtime.in_8_bits, check])

    def caption_clip(self, clip: Clip) -> Caption:
        with naming_lack_of_memory(_ADVICE):
            return _caption(self._ask(self._frames(clip))[1])

    def varied(self, clip: Clip, count: int) -> list[str]:
        """Up to `count` different captions for training, the first being that of `caption_clip`."""
        video = self._frames(clip)
        seed = hashlib.sha256(b"".join(video)).digest()
        with naming_lack_of_memory(_ADVICE):
            prefill, best = self._ask(video)
            random = np.random.default_rng(int.from_bytes(seed))
            drawn = prefill.sample(2 * (count - 1), random) if count > 1 else []
        # Twice as many are drawn as are wanted, since the least likely are the most often wrong.
        drawn.sort(key=lambda answer: -answer.confidence)
        texts = dict.fromkeys(answer.text for answer in [best[0], *drawn, *best] if answer.text)
        return list(texts)[:count]

    def _frames(self, clip: Clip) -> list[bytes]:
        sampling = describer_contract(self._checkpoint, self._question).sampling
        return [sampling.jpeg_of(picture) for picture in clip.pictures(sampling.max_frames)]

    def _ask(self, video: Frames) -> tuple[Prefill, list[Answer]]:
        """The model once it has read the question, and its beam's answers, best first."""
        chat, network = self._loaded
        jpegs = without_repeats(by_input(video)["frames"])
        if self._runtime.in_8_bits and self._question.is_caption:
            jpegs = [jpegs[n] for n in np.unique(nearest_key_frames(jpegs, _KEY_FRAME_PRICE))]
        prefill = Prefill.of(network, chat, self._question, network.embed_frames(jpegs))
        if not self._checks:
            return prefill, prefill.beam_search()
        prefill = prefill.about_a_subject()
        best, *others = prefill.beam_search()
        witness = Witness(by_input(video)["frames"])
        second = packaged_model().from_features([witness.vectors])[0]
        probabilities = prefill.word_probabilities(best.text)
        if text := supported(best.text, probabilities, witness.fits, second, len(jpegs) == 1):
            # With this root, the mean confidence on the tuning clips is near the true share.
            return prefill, [Answer(text, best.score, best.confidence**0.5), *others]
        return prefill, [Answer(str(second), best.score, second.confidence or 0.0), *others]

    @functools.cached_property
    def _loaded(self) -> tuple[Chat, Network]:
        return Chat(self._checkpoint), Network(self._checkpoint, self._runtime)


def _caption(answers: list[Answer]) -> Caption:
    """The best answer. Different tokens can spell one text, which is listed once."""
    ranked: dict[str, Caption] = {}
    for answer in answers:
        ranked.setdefault(answer.text, Caption(answer.text, answer.score))
    best = answers[0]
    return Caption(best.text, best.score, [*ranked.values()], best.confidence)
