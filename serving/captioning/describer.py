"""The describer in this process, alone or behind a faster model."""

import functools
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from pipeline.errors import CutlineError, VideoError
from pipeline.manifest import fingerprint
from preprocessing.runtime.gpu import has_gpu, naming_lack_of_memory
from preprocessing.video import open_video
from serving.captioning.described_scenes import described_parts
from serving.captioning.engine import Engine, VideoPath
from serving.captioning.results import Caption, Segment, Timeline
from serving.captioning.timeline import OnProgress
from trainer.export.contract import Contract
from trainer.export.describer import describer_contract, describer_identity
from trainer.export.padding import Features, Frames, by_input
from trainer.models.describer.answering import Answer, Asked
from trainer.models.describer.chat import Chat
from trainer.models.describer.checkpoint import DEFAULT, Checkpoint
from trainer.models.describer.parts import Parts
from trainer.models.describer.question import question_for

MAX_BEAM = 16
# The describer was right about this share of the videos used for tuning, so it is the better bet
# against any caption of lower confidence.
_ASK_BELOW = 0.75
_ADVICE = "use --describer smolvlm2-256m"


class Describer(Engine):
    """A vision-language model. Its weights are loaded when the first readable video arrives.

    Args:
        name: `smolvlm2-500m`, `smolvlm2-256m`, or a folder that has the files of either.
        detail: Write a paragraph, not a sentence.
        prompt: Answer this question instead.
        beam: The beam's width, in place of the question's own. One is greedy search.
        n_best: Widens the beam, if need be, to give this many alternatives.
        precise: On a CPU, multiply in float32 as a GPU does, not in 8 bits.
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
    ) -> None:
        self._checkpoint, question = Checkpoint.named(name), question_for(detail, prompt)
        self._question = replace(question, beam=max(beam or question.beam, n_best))
        if not 1 <= self._question.beam <= MAX_BEAM:
            raise CutlineError(f"the describer's --beam and --n-best are from 1 to {MAX_BEAM}")
        self._in_8_bits = not (precise or has_gpu())
        self._checkpoint.check_memory(self._in_8_bits)

    @property
    def name(self) -> str:
        return self._checkpoint.name

    @property
    def contract(self) -> Contract:
        return describer_contract(self._checkpoint, self._question)

    @functools.cached_property
    def identity(self) -> str:
        return fingerprint([describer_identity(self._checkpoint, self._question), self._in_8_bits])

    def caption_many(self, videos: Iterable[VideoPath]) -> Iterator[Caption | VideoError]:
        for video in videos:  # One takes seconds, so none waits for a batch to finish.
            yield from super().caption_many([video])

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        with naming_lack_of_memory(_ADVICE):
            return [_caption(self._asked(video).best()) for video in videos]

    def varied(self, video: Frames, count: int) -> list[str]:
        """Up to `count` different captions for training, the first being that of `from_frames`."""
        seed = hashlib.sha256(b"".join(by_input(video)["frames"])).digest()
        with naming_lack_of_memory(_ADVICE):
            asked = self._asked(video)
            best = asked.best()
            random = np.random.default_rng(int.from_bytes(seed))
            drawn = asked.drawn(2 * (count - 1), random) if count > 1 else []
        # Twice as many are drawn as are wanted, since the least likely are the most often wrong.
        drawn.sort(key=lambda answer: -answer.confidence)
        texts = dict.fromkeys(answer.text for answer in [best[0], *drawn, *best] if answer.text)
        return list(texts)[:count]

    def from_features(self, videos: Sequence[Features]) -> NoReturn:
        raise CutlineError("the describer reads frames, not ready-made features")

    def segment(self, frames: Frames) -> NoReturn:
        raise CutlineError("the describer has no boundary detector; the packaged model has")

    def _asked(self, video: Frames) -> Asked:
        chat, parts = self._loaded
        return Asked.about(parts, chat, self._question, parts.see(by_input(video)["frames"]))

    @functools.cached_property
    def _loaded(self) -> tuple[Chat, Parts]:
        return Chat(self._checkpoint), Parts(self._checkpoint, self._in_8_bits)


class DescriberIfUnsure(Engine):
    """Captions with `first`, and asks `describer` about each video or part where that is unsure."""

    def __init__(self, first: Engine, describer: Engine) -> None:
        self._first, self._describer = first, describer

    @property
    def contract(self) -> Contract:
        return self._first.contract

    @property
    def identity(self) -> str:
        return fingerprint([self._first.identity, self._describer.identity])

    def caption_many(self, videos: Iterable[VideoPath]) -> Iterator[Caption | VideoError]:
        paths = list(videos)
        for path, result in zip(paths, self._first.caption_many(paths), strict=True):
            asks = isinstance(result, Caption) and needs_describer(result)
            yield from self._describer.caption_many([path]) if asks else [result]

    def timeline(
        self,
        video: VideoPath,
        *,
        longest: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Timeline:
        first = self._first.timeline(video, longest=longest, on_progress=on_progress)
        unsure = [(part.start, part.end) for part in first.segments if needs_describer(part)]
        described = iter(described_parts(self._describer, open_video(Path(video)), unsure))
        parts = tuple(next(described) if needs_describer(p) else p for p in first.segments)
        if len(parts) == 1:
            return Timeline(parts[0].caption, parts)
        asks = needs_describer(first.caption)
        return Timeline(self._describer.caption(video) if asks else first.caption, parts)

    # Frames that were sampled for the first model are too small for the describer.
    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        return self._first.from_frames(videos)

    def from_features(self, videos: Sequence[Features]) -> list[Caption]:
        return self._first.from_features(videos)

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        return self._first.segment(frames)


def needs_describer(result: Caption | Segment) -> bool:
    """Whether `DescriberIfUnsure` would replace this result of its first model."""
    return result.confidence is not None and result.confidence < _ASK_BELOW


def _caption(answers: list[Answer]) -> Caption:
    """The best answer. Different tokens can spell one text, which is listed once."""
    ranked: dict[str, Caption] = {}
    for answer in answers:
        ranked.setdefault(answer.text, Caption(answer.text, answer.score))
    best = answers[0]
    return Caption(best.text, best.score, [*ranked.values()], best.confidence)
