"""The describer in this process. An export has the beam search alone, and no drafts."""

import functools
import hashlib
import math
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.runtime.gpu import Runtime, naming_lack_of_memory
from preprocessing.video.sampling import Sampling
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.checkpoint import DEFAULT, Checkpoint
from serving.captioning.describer.drafts import Draft, write_drafts
from serving.captioning.describer.export import describer_identity
from serving.captioning.describer.frames import telling_frames
from serving.captioning.describer.network import Network
from serving.captioning.describer.prefill import Answer, Prefill
from serving.captioning.describer.question import FRAMES, SENTENCE, Question
from serving.captioning.describer.ranking import ranked
from serving.captioning.engine import Engine, packaged_model
from tracks.cues import Caption
from tracks.models import Clip
from tracks.scenes.screens import shows_only_text
from tracks.text.lines import SCREEN_CAPTION
from trainer.export.styles import PLAIN, chosen_style

MAX_BEAM = 16
_REVISION = 9  # Raise it when other frames or other sentences come to be chosen.
# Of the checkpoint's pixels, for a caption in 8 bits. The tower then takes 0.4 of the time. At a
# half, the model's words change ten times as much.
_CAPTION_SCALE = 0.75
_SECONDS_A_FRAME = 2.0
_WINDOW, _SURE_OF_WINDOW = "computer screen", 0.9  # The packaged model's words, and confidence.
_ADVICE = "use --describer smolvlm2-256m"


class LocalDescriber(Engine):
    """SmolVLM2. Its weights are loaded when the first readable video arrives.

    Its captions have no confidence: the probability of a sentence says little of its truth.

    Args:
        name: `smolvlm2-500m`, `smolvlm2-256m`, or a folder that has the files of either.
        precise: On a CPU, multiply in float32, as a GPU does.
        style: "plain" writes several drafts of a caption, and ranks them.
        runtime: The device and precision, in place of those that suit this machine.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] = DEFAULT,
        question: Question = SENTENCE,
        *,
        precise: bool = False,
        style: str | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        self._checkpoint, self._question = Checkpoint.named(name), question
        if not 1 <= question.beam <= MAX_BEAM:
            raise CutlineError(f"the describer's --beam and --n-best are from 1 to {MAX_BEAM}")
        self._writes_drafts = chosen_style(style) == PLAIN and question.is_caption
        self._runtime = runtime or Runtime.here(in_8_bits=not precise)
        self._checkpoint.check_memory(self._runtime.in_8_bits, with_packaged=self._writes_drafts)

    @property
    def name(self) -> str:
        return self._checkpoint.name

    @functools.cached_property
    def identity(self) -> str:
        answers = describer_identity(self._checkpoint, self._question)
        start = self._writes_drafts and packaged_model().identity
        return fingerprint([answers, self._runtime.in_8_bits, start, _REVISION])

    def caption_clip(self, clip: Clip) -> Caption:
        if self._question.is_caption and (caption := _of_a_screen(clip)):
            return caption  # The model would take seconds to say no more.
        with naming_lack_of_memory(_ADVICE):
            _, answers = self._ask(pictures_of(clip))
        scores: dict[str, float] = {}
        for text, score in answers:  # Different tokens can spell one text.
            scores.setdefault(text, score)
        return Caption.best_of(list(scores), list(scores.values()))

    def varied(self, clip: Clip, count: int) -> list[str]:
        """Returns up to `count` different captions, the first being that of `caption_clip`."""
        pictures = pictures_of(clip)
        seed = int.from_bytes(hashlib.sha256(pictures[0].tobytes()).digest())
        with naming_lack_of_memory(_ADVICE):
            prefill, best = self._ask(pictures)
            # Twice as many are drawn as are wanted, since the least likely are most often wrong.
            wanted = 2 * (count - 1)
            drawn = prefill.sample(wanted, np.random.default_rng(seed)) if wanted else []
        drawn.sort(key=lambda answer: -answer.score)
        texts = dict.fromkeys(answer.text for answer in [best[0], *drawn, *best] if answer.text)
        return list(texts)[:count]

    def drafts(self, pictures: Sequence[Image.Image]) -> tuple[Prefill, list[Draft], Caption]:
        """Returns the model once it has read the prompt, its drafts, and the packaged caption."""
        (chat, network), packaged = self._loaded, packaged_model()
        towers, sampling = PICTURE_TEXT[packaged.contract.backbone], packaged.contract.sampling
        (start,) = packaged.from_features([towers.pictures(map(sampling.jpeg_of, pictures))])
        return *write_drafts(network, chat, _embedded(network, pictures), start), start

    def _ask(self, pictures: Sequence[Image.Image]) -> tuple[Prefill, list[Answer]]:
        """Returns the model once it has read the question, and its answers, best first."""
        if self._writes_drafts:
            prefill, drafts, packaged = self.drafts(pictures)
            return prefill, ranked(drafts, packaged)
        chat, network = self._loaded
        prefill = Prefill.of(network, chat, self._question, _embedded(network, pictures))
        return prefill, prefill.beam_search()

    @functools.cached_property
    def _loaded(self) -> tuple[Chat, Network]:
        is_brief = self._runtime.in_8_bits and self._question.is_caption
        pixels = round(self._checkpoint.sizes.pixels * _CAPTION_SCALE) if is_brief else None
        return Chat(self._checkpoint), Network(self._checkpoint, self._runtime, pixels)


def _of_a_screen(clip: Clip) -> Caption | None:
    """The caption of a scene that shows only text, or a program's window with little else."""
    if clip.span and shows_only_text(clip):
        return Caption(SCREEN_CAPTION)
    if clip.view == "slide" and clip.vectors is not None:
        (packaged,) = packaged_model().from_features([clip.vectors])
        if _WINDOW in packaged and (packaged.confidence or 0) >= _SURE_OF_WINDOW:
            return Caption(str(packaged))
    return None


def pictures_of(clip: Clip) -> list[Image.Image]:
    """The frames that the model is shown. A film's many short scenes get fewer."""
    count = math.ceil((clip.span[1] - clip.span[0]) / _SECONDS_A_FRAME) if clip.span else FRAMES
    return [picture for _, picture in telling_frames(clip, min(max(count, 1), FRAMES))]


def _embedded(network: Network, pictures: Sequence[Image.Image]) -> list[np.ndarray]:
    sampling = Sampling(network.pixels, FRAMES)
    return network.embed_frames([sampling.jpeg_of(picture) for picture in pictures])
