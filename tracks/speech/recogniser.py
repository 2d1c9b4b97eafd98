"""Whisper, from a passage of sound to its words and their times."""

import functools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import CutlineError, require
from pipeline.parallel import usable_cores
from tracks.speech.voice_activity import Passage, Span

_TEMPERATURES = (0.0, 0.4, 0.8)  # A later one is tried only if the text loops or is improbable.
_IMPROBABLE = -0.9  # A mean log-probability below which a text may be a guess,
_MAYBE_NO_SPEECH = 0.25  # and is one if Whisper gives silence more than this probability.
_LOOPING = 2.4  # Whisper's own limit on how well a text may compress.
_SURE_OF_LANGUAGE = 0.8  # The probability above which no other language is tried.
_CLEARLY_BETTER = 0.1  # By how much likelier its words must be for an unsure language to win.
_SECONDS_TO_TELL_A_LANGUAGE = 2.0
SLOWEST_SPEECH = 5.0  # Bytes of text a second. People say 10 to 20, so with fewer some is missing.
_DOUBTED_WORDS = 0.5  # The mean probability below which a span's words may be of another language.
_INVENTED_WORDS = 0.35  # And that below which a second hearing is not believed.
_WORTH_A_RETRY = 0.8  # Seconds of voice. Less is mostly a breath or a laugh.
_SHORT_FRAMES = 1500  # Of 10 ms. Half of Whisper's window takes a quarter of the time to encode,
_SHORT_PADDING = 500  # and is heard as well if it ends in this much silence.
_MOST_RETRIES = 2  # How often a part of a passage, and then a part of that, is heard again.


@dataclass(frozen=True)
class Word:
    """`text` begins with a space, where its language writes one."""

    start: float
    end: float
    text: str
    probability: float
    language: str = ""


class Recogniser:
    """Whisper, with a second hearing of the speech that it passes over."""

    def __init__(self, folder: Path) -> None:
        whisper = require("faster_whisper", "speech")
        try:
            self._model = whisper.WhisperModel(
                str(folder), "cpu", compute_type="int8", cpu_threads=min(usable_cores(), 4)
            )
        except (RuntimeError, ValueError) as error:
            raise CutlineError(f"{folder}: not a model for faster-whisper ({error})") from error
        require("ctranslate2", "speech").set_random_seed(0)  # Higher temperatures draw samples.
        # Telling the language and reading the words both encode the passage, the slowest step.
        self._encode, self._model.encode = self._model.encode, self._encode_once
        self._last: tuple[np.ndarray, Any] | None = None

    def check_language(self, language: str) -> None:
        is_known = self._model.hf_tokenizer.token_to_id(f"<|{language}|>") is not None
        if not is_known or language not in self._model.supported_languages:
            raise CutlineError(f"this speech model does not know the language {language!r}")

    def is_rare(self, word: str) -> bool:
        """Whether Whisper has no token of its own for a word, and so may misspell it."""
        encode = functools.partial(self._model.hf_tokenizer.encode, add_special_tokens=False)
        return all(len(encode(f" {form}")) > 1 for form in (word.lower(), word.capitalize()))

    def words(
        self,
        passage: Passage,
        *,
        language: str | None = None,
        so_far: str | None = None,
        hint: str = "",
        retries: int = _MOST_RETRIES,
    ) -> list[Word]:
        """Returns what is said, on the player's clock. Sound that was not speech gives nothing.

        Whisper reads a passage in one language and one voice, and skips or garbles the rest. So
        the spans for which it has few or improbable words are heard again on their own.

        Args:
            language: The one that the user named. Otherwise it is told from the sound.
            so_far: The language of the speech before this passage.
            hint: Names and terms that may be said.
        """
        languages, is_sure = ([language], True) if language else self._languages(passage, so_far)
        heard_in, words = languages[0], self._transcribe(passage, languages[0], hint)
        for rival in languages[1:]:
            reading = self._transcribe(passage, rival, hint)
            if _probability(reading) > _probability(words) + _CLEARLY_BETTER:
                heard_in, words = rival, reading
        if hint and _is_sparse(words, passage.voiced):  # A prompt can make Whisper stop early.
            words = max(words, self._transcribe(passage, heard_in, ""), key=_size)
        parts = _doubtful_spans(passage, words, is_named=bool(language)) if retries else []
        if words and not (parts or is_sure) and retries == _MOST_RETRIES:
            parts = _halves(passage.voiced)  # Whisper may have translated one of them fluently.
        for voiced in parts:
            part, before = passage.only(voiced), _words_in(words, voiced, passage.voiced)
            again = self.words(
                part, language=language, so_far=heard_in, hint=hint, retries=retries - 1
            )
            if _probability(again) >= _INVENTED_WORDS and _is_better(again, before, voiced):
                others = [word for word in words if word not in before]
                if before and len(parts) == 1:  # They may be a neighbour's words, wrongly timed.
                    rest = passage.only([span for span in passage.voiced if span not in voiced])
                    others = self.words(
                        rest, language=language, so_far=heard_in, hint=hint, retries=0
                    )
                words = sorted(others + again, key=lambda word: word.start)
        return words

    def log_probability(self, passage: Passage, words: Sequence[Word]) -> float:
        """Returns the log of the probability that the passage says these words."""
        whisper = self._model
        tokenizer = require("faster_whisper.tokenizer", "speech").Tokenizer(
            whisper.hf_tokenizer, whisper.model.is_multilingual, "transcribe", words[0].language
        )
        features = whisper.feature_extractor(passage.samples)[:, :-1]
        window = require("faster_whisper.audio", "speech").pad_or_trim(features)
        tokens = tokenizer.encode("".join(word.text for word in words))
        frames = min(features.shape[-1], window.shape[-1])
        (aligned,) = whisper.model.align(
            whisper.encode(window), tokenizer.sot_sequence, [tokens], frames
        )
        return float(np.log(np.maximum(aligned.text_token_probs, np.finfo(float).tiny)).sum())

    def _languages(self, passage: Passage, so_far: str | None) -> tuple[list[str], bool]:
        """Returns the languages to try, and whether one is sure. In doubt, `so_far` is one."""
        if not self._model.model.is_multilingual:
            return ["en"], True
        if so_far and _seconds(passage.voiced) < _SECONDS_TO_TELL_A_LANGUAGE:
            return [so_far], True
        features = self._model.feature_extractor(passage.samples)[:, :-1]
        likeliest, probability, _ = self._model.detect_language(features=features)
        if probability >= _SURE_OF_LANGUAGE:
            return [likeliest], True
        return list(dict.fromkeys([so_far or likeliest, likeliest])), False

    def _transcribe(self, passage: Passage, language: str, hint: str) -> list[Word]:
        segments, _ = self._model.transcribe(
            passage.samples,
            language,
            beam_size=1,
            best_of=1,
            temperature=_TEMPERATURES[:1] if hint else _TEMPERATURES,
            without_timestamps=True,
            word_timestamps=True,
            initial_prompt=hint or None,
        )
        # A second segment would be what Whisper makes of the silence after the last word.
        segment = next(iter(segments), None)
        if segment is None or not _is_speech(segment):
            return []
        if hint and (segment.compression_ratio > _LOOPING or segment.avg_logprob < _IMPROBABLE):
            return []  # The prompt has misled it, and drawing samples would give nonsense.
        words: list[Word] = []
        for word in segment.words:
            if segment.compression_ratio > _LOOPING and word.end <= word.start:
                continue  # A loop's repetitions are aligned with no sound.
            start, end = _trimmed(passage.on_the_clock((word.start, word.end)), passage.voiced)
            start = max(start, words[-1].end) if words else start
            times = round(start, 2), round(max(start, end), 2)
            words.append(Word(*times, word.word, float(word.probability), language))
        return words

    def _encode_once(self, features: np.ndarray) -> Any:
        if self._last is None or not np.array_equal(features, self._last[0]):
            is_short = not features[..., _SHORT_FRAMES - _SHORT_PADDING :].any()
            self._last = (
                features,
                self._encode(features[..., : _SHORT_FRAMES if is_short else None]),
            )
        return self._last[1]


def _doubtful_spans(passage: Passage, words: list[Word], is_named: bool) -> list[list[Span]]:
    """Returns the spans to hear again, as one group or none.

    Improbable words hint at another language, so they do not count if the language `is_named`.
    """
    doubtful = []
    for span in passage.voiced:
        said = _words_in(words, [span], passage.voiced)
        if _is_sparse(said, [span]) or (not is_named and _probability(said) < _DOUBTED_WORDS):
            doubtful.append(span)
    is_worth_it = _seconds(doubtful) >= _WORTH_A_RETRY and doubtful != passage.voiced
    return [doubtful] if is_worth_it else []


def _halves(voiced: list[Span]) -> list[list[Span]]:
    """Returns the spans before and after the longest pause, if each side can tell a language."""
    cuts = [
        n
        for n in range(1, len(voiced))
        if min(_seconds(voiced[:n]), _seconds(voiced[n:])) >= _SECONDS_TO_TELL_A_LANGUAGE
    ]
    cut = max(cuts, key=lambda n: voiced[n][0] - voiced[n - 1][1], default=0)
    return [voiced[:cut], voiced[cut:]] if cut else []


def _is_better(again: list[Word], before: list[Word], voiced: list[Span]) -> bool:
    """Whether a second hearing found what was missing, or another language."""
    if _is_sparse(before, voiced):
        return _size(again) > _size(before)
    return {word.language for word in again} != {word.language for word in before}


def _words_in(words: list[Word], spans: list[Span], voiced: list[Span]) -> list[Word]:
    """Returns the words that are nearer to one of `spans` than to any other of `voiced`."""

    def nearest(word: Word) -> Span:
        return max(voiced, key=lambda span: min(span[1], word.end) - max(span[0], word.start))

    return [word for word in words if nearest(word) in spans]


def _is_sparse(words: list[Word], voiced: list[Span]) -> bool:
    return _size(words) < SLOWEST_SPEECH * _seconds(voiced)


def _size(words: list[Word]) -> int:
    return sum(len(word.text.encode()) for word in words)


def _seconds(spans: list[Span]) -> float:
    return sum(end - start for start, end in spans)


def _probability(words: list[Word]) -> float:
    return statistics.fmean(word.probability for word in words) if words else 0.0


def _is_speech(segment: Any) -> bool:
    """Whisper finds words in any sound that gets past the detector, but then doubts them."""
    is_guess = segment.avg_logprob < _IMPROBABLE and segment.no_speech_prob > _MAYBE_NO_SPEECH
    return any(c.isalnum() for c in segment.text) and not is_guess


def _trimmed(word: Span, voiced: list[Span]) -> Span:
    """Whisper counts a pause to the word beside it. This keeps the part that the detector heard."""
    heard = [(max(word[0], start), min(word[1], end)) for start, end in voiced]
    start, end = max(heard, key=lambda span: span[1] - span[0])
    return (start, end) if end > start else word
