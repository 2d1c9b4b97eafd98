"""The track of what is said."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError, MissingError, require
from pipeline.manifest import fingerprint
from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.soundtrack import Soundtrack, sound_blocks, soundtracks
from tracks.cues import Cue, Track
from tracks.media import chosen_soundtrack
from tracks.speech.checkpoints import DEFAULT_MODEL, Checkpoint
from tracks.speech.recogniser import Recogniser
from tracks.speech.segmentation import subtitle_cues
from tracks.speech.subtitles import language_code, own_subtitles, sidecars
from tracks.speech.voice_activity import RATE, PassageReader

_UNHEARD = 1.5  # Seconds of speech after Whisper's last word, for which it is asked again.


class SpeechMaker:
    """Reads the video's own subtitles, or else recognises its speech with Whisper.

    A recognised cue's details hold "words", each [start, end, text], and "language". Those of a
    cue from subtitles hold their "source".

    Args:
        model: The name of a Whisper model, or a folder that holds one.
        language: What is spoken, such as "de". By default it is told from the sound.
        soundtrack: Which one to listen to, counted from 1. By default, a player's choice.
        subtitles: Without it, speech is recognised even where the video has subtitles.
    """

    name = "speech"
    needs: tuple[str, ...] = ()

    def __init__(
        self,
        model: str | None = None,
        *,
        language: str | None = None,
        soundtrack: int | None = None,
        subtitles: bool = True,
    ) -> None:
        self._checkpoint = Checkpoint(model or DEFAULT_MODEL)
        self._language = language_code(language) if language else None
        if language and not self._language:
            raise CutlineError(f"{language!r} is not a language; give a code such as en, de or zh")
        if soundtrack is not None and soundtrack < 1:
            raise CutlineError(f"there is no soundtrack {soundtrack}; they are counted from 1")
        self._soundtrack, self._reads_subtitles = soundtrack, subtitles
        self._loaded: Recogniser | MissingError | None = None

    def provenance(self, video: Path) -> Mapping[str, Any]:
        beside = sidecars(split_excerpt(video)[0]) if self._reads_subtitles else ()
        return {
            "algorithm": 1,
            "model": self._checkpoint.identity(),
            "language": self._language,
            "soundtrack": self._soundtrack,
            "reads_subtitles": self._reads_subtitles,
            "subtitle_files": [
                fingerprint([file.language, [vars(cue) for cue in file.cues]]) for file in beside
            ],
        }

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        sound = chosen_soundtrack(video, self._soundtrack)
        # Subtitles are of the main soundtrack, not of a commentary or a dubbing.
        if self._reads_subtitles and (not self._soundtrack or sound == soundtracks(video)[0]):
            spoken = language_code(sound.language) if sound and sound.language else None
            if cues := own_subtitles(video, self._language, spoken):
                yield from cues[len(done) :]
                return
        if sound:
            yield from self._recognised(video, sound, done[-1] if done else None)

    def _recognised(self, video: Path, sound: Soundtrack, last: Cue | None) -> Iterator[Cue]:
        """Goes on from the passage that `last` was in, as if it had never stopped."""
        span = split_excerpt(video)[1]
        start = last.details["from"] if last else span[0] if span else 0.0
        language = self._language or (last.details["language"] if last else None)
        said_until = last.details["words"][-1][1] if last else -1.0
        shown_until = last.end if last else 0.0
        passages = PassageReader(
            sound_blocks(video, rate=RATE, start=start, track=sound.number), start
        )
        for passage in passages:
            recogniser = self._recogniser()
            heard_in = self._language or recogniser.language(passage, language)
            words = recogniser.words(passage, heard_in)
            details = {"language": heard_in, "from": start}
            limit = passage.next_voice
            if words:
                language, end = heard_in, words[-1].end
                unheard = sum(max(0.0, b - max(a, end)) for a, b in passage.voiced)
                if unheard > _UNHEARD and end > start + 1:
                    passages.position = limit = end
            for cue in subtitle_cues([word for word in words if word.end > said_until], limit):
                begins = min(max(cue.start, shown_until), cue.end)
                yield replace(cue, start=begins, details={**cue.details, **details})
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
