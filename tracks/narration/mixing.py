"""The described soundtrack: the original, lowered under each description."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import av
import numpy as np

from tracks.descriptions.pauses import MARGIN, SoundSurvey
from tracks.narration.voice import Line, Schedule

RATE = 48_000
_USUAL_LEVEL = 0.1  # The narrator's root mean square where nobody else speaks: -20 dB.
_LEVELS = (0.05, 0.14)  # Its limits where somebody does: -26 to -17 dB.
_LOWERED = 0.35  # The soundtrack's gain under a description, at most: -9 dB.
_BELOW_THE_VOICE = 0.18  # Its level beside the narrator's, at most: -15 dB.
_CENTRE = 0.5**0.5  # The gain in each channel of a sound between the two.
_CLICK = 0.01  # Seconds of fading on each side of a hold.


def mixed(
    blocks: Iterable[np.ndarray], plan: Schedule, sound: SoundSurvey, voice_rate: int
) -> Iterator[np.ndarray]:
    """Yields the new soundtrack in pieces [2, n], from the original's `blocks` at `RATE`."""
    source, level = _Tape(blocks), _narrators_level(sound)
    for line in plan.lines:
        voice = _resampled(np.load(line.recording), voice_rate)
        voice *= _CENTRE * level / max(_rms(voice), 1e-6)
        if line.holds:
            yield from source.until(line.start - _CLICK)
            yield _faded(source.read_to(line.start), 1, 0)
            yield np.pad(np.stack([voice, voice]), [(0, 0), (round(MARGIN * RATE),) * 2])
            source.fades_in = True
            continue
        gain, end = _gain_under(line, sound, level), line.start + line.seconds
        yield from source.until(line.start - MARGIN)
        yield _faded(source.read_to(line.start), 1, gain)
        under = gain * source.read_to(end)
        yield under + np.pad(voice, (0, 2))[: under.shape[1]]
        following = next((other.start for other in plan.lines if other.start >= end), np.inf)
        yield _faded(source.read_to(min(end + MARGIN, (end + following) / 2)), gain, 1)
    yield from source.until(sound.end)


class _Tape:
    """Reads a soundtrack forward, with silence after its end."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks = itertools.chain(blocks, itertools.repeat(np.zeros((2, RATE), np.float32)))
        self._rest, self._position = np.zeros((2, 0), np.float32), 0
        self.fades_in = False

    def until(self, time: float) -> Iterator[np.ndarray]:
        while (wanted := round(time * RATE) - self._position) > 0:
            block = self._rest if self._rest.size else next(self._blocks)
            piece, self._rest = block[:, :wanted], block[:, wanted:]
            if self.fades_in:
                ramp = np.minimum(np.arange(piece.shape[1]) / (_CLICK * RATE), 1)
                piece, self.fades_in = piece * ramp, False
            self._position += piece.shape[1]
            yield piece

    def read_to(self, time: float) -> np.ndarray:
        return np.concatenate([self._rest[:, :0], *self.until(time)], 1)


def _narrators_level(sound: SoundSurvey) -> float:
    """Returns the level of the video's own speech, within limits."""
    levels = [level for span in sound.voiced for level in sound.levels_in(span)]
    return float(np.clip(_rms(levels), *_LEVELS)) if levels else _USUAL_LEVEL


def _gain_under(line: Line, sound: SoundSurvey, level: float) -> float:
    loudest = max(sound.levels_in((line.start, line.start + line.seconds)), default=0.0)
    return min(_LOWERED, _BELOW_THE_VOICE * level / max(loudest, 1e-6))


def _faded(piece: np.ndarray, first: float, last: float) -> np.ndarray:
    return np.asarray(piece * np.linspace(first, last, piece.shape[1]))


def _rms(values: Sequence[float] | np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _resampled(samples: np.ndarray, rate: int) -> np.ndarray:
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.sample_rate = rate
    resampler = av.AudioResampler("fltp", "mono", RATE)
    pieces = [*resampler.resample(frame), *resampler.resample(None)]
    return np.concatenate([piece.to_ndarray()[0] for piece in pieces])
