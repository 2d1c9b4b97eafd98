"""Whisper, from a passage of sound to its words and their times."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import CutlineError, require
from tracks.speech.voice_activity import RATE, Passage, Span

_TEMPERATURES = (0.0, 0.4, 0.8)  # A later one is tried only if the text loops or is improbable.
_IMPROBABLE, _MAYBE_NO_SPEECH = -0.9, 0.25  # A mean log-probability, and a probability.
_LOOPING = 2.4  # Whisper's own limit on how well a text may compress.
_SURE_OF_LANGUAGE = 0.8
_SECONDS_TO_TELL_A_LANGUAGE = 5.0


@dataclass(frozen=True)
class Word:
    """`text` begins with a space, where its language writes one."""

    start: float
    end: float
    text: str
    probability: float


class Recogniser:
    def __init__(self, folder: Path) -> None:
        whisper = require("faster_whisper", "speech")
        try:
            self._model = whisper.WhisperModel(str(folder), device="cpu", compute_type="int8")
        except (RuntimeError, ValueError) as error:
            raise CutlineError(f"{folder}: not a model for faster-whisper ({error})") from error
        # Telling the language and reading the words both encode the passage, the slowest step.
        self._encode, self._model.encode = self._model.encode, self._encode_once
        self._last: tuple[np.ndarray, Any] | None = None

    def check_language(self, language: str) -> None:
        is_known = self._model.hf_tokenizer.token_to_id(f"<|{language}|>") is not None
        if not is_known or language not in self._model.supported_languages:
            raise CutlineError(f"this speech model does not know the language {language!r}")

    def language(self, passage: Passage, so_far: str | None) -> str:
        """The passage's language. It takes clear evidence to leave the one heard `so_far`."""
        if not self._model.model.is_multilingual:
            return "en"
        if so_far and len(passage.samples) < _SECONDS_TO_TELL_A_LANGUAGE * RATE:
            return so_far
        features = self._model.feature_extractor(passage.samples)[:, :-1]
        language, probability, _ = self._model.detect_language(features=features)
        return so_far if so_far and probability < _SURE_OF_LANGUAGE else str(language)

    def words(self, passage: Passage, language: str) -> list[Word]:
        """What is said, on the player's clock. Nothing if the sound was not speech after all."""
        segments, _ = self._model.transcribe(
            passage.samples,
            language,
            beam_size=1,
            best_of=1,
            temperature=_TEMPERATURES,
            without_timestamps=True,
            word_timestamps=True,
        )
        # A second segment would be what Whisper makes of the silence after the last word.
        segment = next(iter(segments), None)
        if segment is None or not _is_speech(segment):
            return []
        words: list[Word] = []
        for word in segment.words:
            if segment.compression_ratio > _LOOPING and word.end <= word.start:
                continue  # A loop's repetitions are aligned with no sound.
            start, end = _trimmed(passage.on_the_clock((word.start, word.end)), passage.voiced)
            start = max(start, words[-1].end) if words else start
            words.append(
                Word(round(start, 2), round(max(start, end), 2), word.word, word.probability)
            )
        return words

    def _encode_once(self, features: np.ndarray) -> Any:
        if self._last is None or not np.array_equal(features, self._last[0]):
            self._last = features, self._encode(features)
        return self._last[1]


def _is_speech(segment: Any) -> bool:
    """Whisper finds words in any sound that gets past the detector, but then doubts them."""
    is_guess = segment.avg_logprob < _IMPROBABLE and segment.no_speech_prob > _MAYBE_NO_SPEECH
    return any(c.isalnum() for c in segment.text) and not is_guess


def _trimmed(word: Span, voiced: list[Span]) -> Span:
    """Whisper counts a pause to the word beside it. This keeps the part that the detector heard."""
    heard = [(max(word[0], start), min(word[1], end)) for start, end in voiced]
    start, end = max(heard, key=lambda span: span[1] - span[0])
    return (start, end) if end > start else word
