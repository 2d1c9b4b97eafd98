"""Speaks descriptions in a Piper voice, and fixes when each is heard, given its true length."""

import functools
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.errors import CutlineError, MissingError, one_line, require
from pipeline.progress import track
from preprocessing.backbones.hub import HubModel
from tracks.cues import Cue
from tracks.descriptions.pauses import MARGIN, Pauses, SoundSurvey

log = logging.getLogger("cutline")
DEFAULT_VOICE = "en_US-ljspeech-medium"
_VOICES = HubModel(
    "rhasspy/piper-voices", "CUTLINE_VOICES_DIR", "787e2bde51f316fdd6727dbe37b765f37c766413"
)
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_BETWEEN_SENTENCES = 0.2  # Seconds.
_SILENT = 0.01  # As a share of the loudest sample.

_SPEEDS = (1.0, 1.15, 1.3)  # Faster ones are tried only where the pause is too short.
_DELAY = 2.0  # Seconds that a description may begin late, or longer if its cue has the time.
_ROUNDING = 0.002  # Seconds. A cue's times are kept to the millisecond.


def _voice_files(name: str) -> tuple[Path, Path]:
    """Returns the network and the settings of a published voice, or of the user's own."""
    if name.endswith(".onnx"):
        files = Path(name), Path(f"{name}.json")
        if missing := [file for file in files if not file.is_file()]:
            raise CutlineError(
                f"{missing[0]}: no such file; a voice is NAME.onnx and NAME.onnx.json"
            )
        return files
    if not (parts := _NAME.fullmatch(name)):
        raise CutlineError(
            f"there is no voice {name!r}; name one of {_VOICES.repository}, "
            f"such as {DEFAULT_VOICE}, or an .onnx file"
        )
    locale, language, speaker, quality = parts.groups()
    network = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx"
    try:
        return _VOICES.file(network), _VOICES.file(f"{network}.json")
    except CutlineError as error:
        raise MissingError(str(error)) from error


class Voice:
    """One of Piper's published voices, by name, or an .onnx file.

    Attributes:
        rate: Samples a second.
        language: As a locale, such as "en-us".
    """

    def __init__(self, name: str) -> None:
        self._piper = require("piper", "voice")
        network, settings = _voice_files(name)
        try:
            self._voice = self._piper.PiperVoice.load(network, settings)
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise CutlineError(f"{network}: not a Piper voice ({type(error).__name__})") from error
        self.rate = int(self._voice.config.sample_rate)
        self.language, self._name = str(self._voice.config.espeak_voice), name
        if self._voice.config.phoneme_type == "pinyin":
            raise CutlineError(
                f"{name}: this voice would fetch a further model from its own site into the "
                "current folder; choose another, such as zh_CN-huayan-medium"
            )
        self.say("a")  # Piper finds out only now whether it can speak the voice's language.

    def say(self, text: str, speed: float = 1.0) -> np.ndarray:
        """Returns samples without silence at their ends. A text always takes the same time."""
        settings = self._piper.SynthesisConfig(length_scale=1 / speed, noise_w_scale=0.0)
        gap = np.zeros(round(_BETWEEN_SENTENCES * self.rate), np.float32)
        # Piper takes what stands in double brackets for phonemes.
        try:
            sentences = list(self._voice.synthesize(re.sub(r"[\[\]]", " ", text), settings))
        except ImportError as error:
            raise MissingError(
                f"{self._name}: this voice needs the package {error.name or error}; "
                "install it, or choose another voice"
            ) from error
        except Exception as error:  # From eSpeak, ONNX Runtime or a language's own library.
            raise CutlineError(
                f"{self._name}: this voice cannot say {text[:40]!r} ({error}); choose another"
            ) from error
        parts = [part for one in sentences for part in (gap, _trimmed(one.audio_float_array))]
        return np.concatenate([gap[:0], *parts[1:]], dtype=np.float32)


@functools.lru_cache(maxsize=1)
def load_voice(name: str | None = None) -> Voice:
    return Voice(name or DEFAULT_VOICE)


def _trimmed(samples: np.ndarray) -> np.ndarray:
    audible = np.flatnonzero(np.abs(samples) > _SILENT)
    return samples[audible[0] : audible[-1] + 1] if audible.size else samples[:0]


@dataclass(frozen=True)
class Line:
    """A description as it is spoken.

    Attributes:
        start: On the original video's clock.
        holds: Whether the video stands still at `start` until it has been said.
        recording: A NumPy file of its samples, so that memory does not grow with the video.
    """

    text: str
    start: float
    seconds: float
    holds: bool
    recording: Path


@dataclass(frozen=True)
class Schedule:
    """`lines` are in the order in which they are heard."""

    lines: Sequence[Line]
    left_out: Sequence[Cue]

    @property
    def holds(self) -> list[tuple[float, float]]:
        """When the video stands still, on its own clock, and for how long."""
        return [(line.start, line.seconds + 2 * MARGIN) for line in self.lines if line.holds]

    def heard_at(self) -> list[float]:
        """Returns when each line begins in the narrated video."""
        starts, held = [], 0.0
        for line in self.lines:
            starts.append(line.start + held + MARGIN * line.holds)
            held += (line.seconds + 2 * MARGIN) * line.holds
        return starts


def schedule(
    cues: Sequence[Cue], sound: SoundSurvey, voice: Voice, extended: bool, folder: Path
) -> Schedule:
    """Records each cue in `folder`, and times it to overlap no speech and no other line."""
    pauses, lines, left_out = Pauses(sound), [], []
    for n, cue in enumerate(track(sorted(cues, key=lambda c: c.start), "Speaking", "descriptions")):
        start, samples, may_fit = None, None, cue.details.get("fits", True)
        # Where the video can be held, nothing needs to be hurried.
        for speed in _SPEEDS[: 1 if extended else None] if may_fit else ():
            samples = voice.say(cue.text, speed)
            seconds = len(samples) / voice.rate
            latest = max(cue.start + _DELAY, cue.end - seconds)
            if shown := cue.details.get("shown"):  # A draft knows when its subject goes.
                latest = min(latest, max(cue.start, shown[1] - seconds))
            if (start := pauses.find(cue.start - _ROUNDING, latest, seconds)) is not None:
                pauses.take(start, start + seconds)
                break
        holds = start is None
        if holds and not (extended and cue.start <= sound.end + _ROUNDING):
            left_out.append(cue)
            continue
        samples = voice.say(cue.text) if samples is None else samples
        if not len(samples):
            log.warning("warning: the voice has no sounds for: %s", one_line(cue.text))
            continue
        np.save(recording := folder / f"{n}.npy", samples)
        if start is None:
            gone = cue.details["shown"][1] if "shown" in cue.details else math.inf
            start = sound.break_near(cue.start, gone) if may_fit else cue.start
        lines.append(Line(cue.text, start, len(samples) / voice.rate, holds, recording))
    spoken = [line for line in lines if not line.holds]
    lines = [_after_any_line(line, spoken) if line.holds else line for line in lines]
    return Schedule(sorted(lines, key=lambda line: (line.start, not line.holds)), left_out)


def _after_any_line(held: Line, spoken: Sequence[Line]) -> Line:
    """Moves a hold that would cut another description in two to that one's end."""
    for line in spoken:
        if line.start < held.start < line.start + line.seconds:
            return replace(held, start=line.start + line.seconds)
    return held
