"""The narrator: a Piper voice, from text to samples."""

import re
from pathlib import Path

import numpy as np

from pipeline.errors import CutlineError, MissingError, require
from preprocessing.backbones.hub import HubModel

DEFAULT_VOICE = "en_US-ljspeech-medium"
_VOICES = HubModel(
    "rhasspy/piper-voices", "CUTLINE_VOICES_DIR", "787e2bde51f316fdd6727dbe37b765f37c766413"
)
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_BETWEEN_SENTENCES = 0.2  # Seconds.
_SILENT = 0.01  # As a share of the loudest sample.


def voice_files(name: str) -> tuple[Path, Path]:
    """The network and the settings of a published voice, or of an .onnx file of the user's."""
    require("piper", "voice")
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
        network, settings = voice_files(name)
        try:
            self._voice = self._piper.PiperVoice.load(network, settings)
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise CutlineError(f"{network}: not a Piper voice ({type(error).__name__})") from error
        self.rate = int(self._voice.config.sample_rate)
        self.language = str(self._voice.config.espeak_voice)

    def say(self, text: str, speed: float = 1.0) -> np.ndarray:
        """Samples without silence at their ends. A text always takes the same time."""
        settings = self._piper.SynthesisConfig(length_scale=1 / speed, noise_w_scale=0.0)
        gap = np.zeros(round(_BETWEEN_SENTENCES * self.rate), np.float32)
        # Piper takes what stands in double brackets for phonemes.
        sentences = self._voice.synthesize(re.sub(r"[\[\]]", " ", text), settings)
        parts = [part for one in sentences for part in (gap, _trimmed(one.audio_float_array))]
        return np.concatenate([gap[:0], *parts[1:]], dtype=np.float32)


def _trimmed(samples: np.ndarray) -> np.ndarray:
    audible = np.flatnonzero(np.abs(samples) > _SILENT)
    return samples[audible[0] : audible[-1] + 1] if audible.size else samples[:0]
