"""The track of what is said: the video's own subtitles, and Whisper for what they leave out."""

import functools
import heapq
import importlib.util
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import CutlineError, MissingError, one_line, require
from pipeline.manifest import fingerprint
from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.soundtrack import Soundtrack, sound_blocks, soundtracks
from tracks.cues import Cue, Track
from tracks.media import chosen_soundtrack
from tracks.speech.checkpoints import DEFAULT_MODEL, Checkpoint
from tracks.speech.coverage import EVERYTHING, not_subtitled, only_within, uncovered, words_of
from tracks.speech.languages import language_code
from tracks.speech.recogniser import Recogniser
from tracks.speech.segmentation import subtitle_cues
from tracks.speech.subtitles import Subtitles, fills_the_video, sidecars, subtitles_of
from tracks.speech.terms import hint_for, with_terms
from tracks.speech.voice_activity import RATE, PassageReader, Span

log = logging.getLogger("cutline")
_UNHEARD = 1.5  # Seconds of speech after Whisper's last word, for which it is asked again.
_BLOCK = 20 * RATE  # Samples that are decoded at once.


class SpeechMaker:
    """Reads the video's own subtitles, and recognises the speech that they do not cover.

    A recognised cue's details hold "words", each [start, end, text], and "language". Those of a
    cue from subtitles hold their "source".

    Args:
        model: The name of a Whisper model, or a folder that holds one.
        language: What is spoken, such as "de". By default it is told from the sound.
        soundtrack: Which one to listen to, counted from 1. By default, a player's choice.
        subtitles: Without it, speech is recognised even where the video has subtitles.
        context: A synopsis, names and terms that may be said.
        screen_terms: Whether the recogniser is also given the words of the track `text`.
    """

    name = "speech"

    def __init__(
        self,
        model: str | None = None,
        *,
        language: str | None = None,
        soundtrack: int | None = None,
        subtitles: bool = True,
        context: str = "",
        screen_terms: bool = False,
    ) -> None:
        self.needs = ("text",) if screen_terms else ()
        self._checkpoint = Checkpoint(model or DEFAULT_MODEL)
        self._language = language_code(language) if language else None
        if language and not self._language:
            raise CutlineError(f"{language!r} is not a language; give a code such as en, de or zh")
        if soundtrack is not None and soundtrack < 1:
            raise CutlineError(f"there is no soundtrack {soundtrack}; they are counted from 1")
        self._soundtrack, self._reads_subtitles, self._context = soundtrack, subtitles, context
        self._loaded: Recogniser | MissingError | None = None

    def provenance(self, video: Path) -> Mapping[str, Any]:
        beside = sidecars(split_excerpt(video)[0]) if self._reads_subtitles else ()
        return {
            "algorithm": 4,
            "model": self._checkpoint.identity(),
            "language": self._language,
            "soundtrack": self._soundtrack,
            "reads_subtitles": self._reads_subtitles,
            "context": self._context,
            "can_listen": _can_listen(),
            "subtitle_files": [_digest(file) for file in beside],
        }

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        sound = chosen_soundtrack(video, self._soundtrack)
        subtitles, to_hear = self._plan(video, sound)
        written = subtitles.cues if subtitles else ()
        if subtitles:
            rest = ", and the rest is recognised" if to_hear else ""
            log.info("%s", one_line(f"{video.name}: speech is read from {subtitles.name}{rest}"))
        recognised = [cue for cue in done if "words" in cue.details]
        heard: Iterable[Cue] = ()
        if sound and to_hear:
            screen = tracks["text"].cues if "text" in tracks else ()
            heard = self._recognise(video, sound, to_hear, written, screen, recognised)
        yield from heapq.merge(written[len(done) - len(recognised) :], heard, key=lambda c: c.start)

    def _plan(
        self, video: Path, sound: Soundtrack | None
    ) -> tuple[Subtitles | None, Sequence[Span]]:
        """Returns the subtitles to use, and the spans in which to recognise speech."""
        # Subtitles are of the main soundtrack, not of a commentary or a dubbing.
        if not self._reads_subtitles or (self._soundtrack and sound != soundtracks(video)[0]):
            return None, EVERYTHING
        spoken, sparse = language_code(sound.language) if sound else None, None
        for subtitles in subtitles_of(video, self._language, spoken):
            if not (sound and _can_listen()):
                return subtitles, ()
            start = _start(video)
            gaps = uncovered(subtitles.cues, _samples(video, sound, start), start)
            try:
                if gaps:
                    self._recogniser()
                if self._are_refuted(subtitles, video, sound, gaps == EVERYTHING):
                    log.info(
                        "%s: %s is not what is said", *map(one_line, (video.name, subtitles.name))
                    )
                elif gaps != EVERYTHING:
                    return subtitles, gaps
                else:
                    sparse = sparse or subtitles
            except MissingError as error:
                warning = f"{video.name}: only the speech in {subtitles.name} is given: {error}"
                log.warning("warning: %s", one_line(warning))
                return subtitles, ()
        return sparse, EVERYTHING

    def _are_refuted(
        self, subtitles: Subtitles, video: Path, sound: Soundtrack, is_sparse: bool
    ) -> bool:
        """Whether the first speech shows that doubtful subtitles are no record of it.

        A few lines are not if they are in another language. Cues that fill the video may be
        captions of its scenes, and are if they have other words.
        """
        may_be_captions = fills_the_video(subtitles.cues, video)
        if not (may_be_captions or (is_sparse and subtitles.language)):
            return False
        start = _start(video)
        passage = next(iter(PassageReader(_samples(video, sound, start), start)), None)
        if not (words := passage and self._recogniser().words(passage, language=self._language)):
            return False
        if subtitles.language and subtitles.language not in {word.language for word in words}:
            return is_sparse
        return may_be_captions and not any(words_of(cue, words) for cue in subtitles.cues)

    def _recognise(
        self,
        video: Path,
        sound: Soundtrack,
        spans: Sequence[Span],
        written: Sequence[Cue],
        screen: Sequence[Cue],
        done: Sequence[Cue],
    ) -> Iterator[Cue]:
        """Yields the cues after `done`. It goes on from the passage of the last of them."""
        start, language, said_until, shown_until = _start(video), None, -1.0, 0.0
        if done:
            last = done[-1].details
            start, language, said_until = last["from"], last["language"], last["words"][-1][1]
            shown_until = done[-1].end
        passages = PassageReader(only_within(spans, _samples(video, sound, start), start), start)
        for passage in passages:
            recogniser, span = self._recogniser(), (passage.voiced[0][0], passage.voiced[-1][1])
            hint = hint_for(self._context, screen, *span, recogniser.is_rare)
            words = recogniser.words(passage, language=self._language, so_far=language, hint=hint)
            score = functools.partial(recogniser.log_probability, passage)
            words, limit = with_terms(words, self._context, score), passage.next_voice
            if words:
                language, end = words[-1].language, words[-1].end
                unheard = sum(max(0.0, b - max(a, end)) for a, b in passage.voiced)
                if unheard > _UNHEARD and end > start + 1:
                    passages.position = limit = end
            near = [cue for cue in written if cue.end > start and cue.start < passages.position]
            fresh = [word for word in not_subtitled(words, near) if word.end > said_until]
            for cue in subtitle_cues(fresh, limit):
                begins = min(max(cue.start, shown_until), cue.end)
                yield replace(cue, start=begins, details={**cue.details, "from": start})
                shown_until = cue.end
            start = passages.position

    def _recogniser(self) -> Recogniser:
        """Loaded at the first speech. A download that failed is not tried again for each video."""
        if self._loaded is None:
            try:
                require("faster_whisper", "speech")
                self._loaded = Recogniser(self._checkpoint.folder())
            except MissingError as error:
                self._loaded = error
        if isinstance(self._loaded, MissingError):
            raise self._loaded.with_traceback(None)
        if self._language:
            self._loaded.check_language(self._language)
        return self._loaded


def _can_listen() -> bool:
    return importlib.util.find_spec("faster_whisper") is not None


def _digest(file: Subtitles) -> str:
    return fingerprint([file.language, file.fault, [[c.start, c.end, c.text] for c in file.cues]])


def _start(video: Path) -> float:
    """Returns the player's second at which a video or an excerpt begins."""
    return (split_excerpt(video)[1] or (0.0, 0.0))[0]


def _samples(video: Path, sound: Soundtrack, start: float) -> Iterator[np.ndarray]:
    return sound_blocks(video, rate=RATE, block=_BLOCK, start=start, track=sound.number)
