"""Finds where somebody speaks, with the Silero detector, and cuts the sound into passages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.errors import require

RATE = 16_000
Span = tuple[float, float]
_WINDOW = 30.0  # Seconds that Whisper hears at once.
_LOOKAHEAD = 60.0  # Seconds of sound in memory.
_FULL_ENOUGH = 22.0  # Seconds. Whisper takes as long over a short passage as over a full one.
_MARGIN = 0.4  # Seconds kept around speech, since the detector misses faint beginnings and ends.
_SHORTEST_PAUSE_MS = 100  # A passage may end in any pause between words,
_SHORTEST_SPEECH_MS = 100  # and "no" takes little longer.
_QUIET = 10 ** (-26 / 20)  # Sound whose loudest moments are below -26 dB is raised to that level,
_MOST_GAIN = 10 ** (24 / 20)  # by at most 24 dB, lest a room's noise pass for a voice.
_LEVEL_STEP, _LEVEL_REACH = 0.1, 0.6  # Seconds: of one measure of loudness, and around a moment.


@dataclass(frozen=True)
class Passage:
    """At most 30 seconds of speech, with its long pauses cut out. Times are the player's.

    Attributes:
        pieces: The spans of the soundtrack that `samples` joins.
        voiced: Where the detector heard speech in them.
        next_voice: No other speech begins before this second.
    """

    samples: np.ndarray
    pieces: list[Span]
    voiced: list[Span]
    next_voice: float

    def on_the_clock(self, span: Span) -> Span:
        """A span of `samples` in the player's time, within the piece that holds most of it."""
        edges = np.cumsum([0.0, *(end - start for start, end in self.pieces)])
        n = int(np.argmax(np.minimum(edges[1:], span[1]) - np.maximum(edges[:-1], span[0])))
        start, end = np.clip(np.add(span, self.pieces[n][0] - edges[n]), *self.pieces[n])
        return float(start), float(end)

    def only(self, voiced: list[Span]) -> "Passage":
        """Returns the passage with just these of its `voiced` spans."""
        others = [span for span in self.voiced if span not in voiced]
        edges = np.cumsum([0.0, *(end - start for start, end in self.pieces)])
        pieces, parts = [], []
        for start, end in _padded(voiced, others):
            for (first, last), edge in zip(self.pieces, edges, strict=False):
                if (a := max(start, first)) < (b := min(end, last)):
                    pieces.append((a, b))
                    parts.append(_between(self.samples, a - first + edge, b - first + edge))
        return Passage(np.concatenate(parts), pieces, voiced, self.next_voice)


def voiced_spans(samples: np.ndarray, start: float = 0.0) -> list[Span]:
    """The seconds in which somebody speaks, in 16 kHz `samples` that begin at `start`."""
    found = require("faster_whisper", "speech").vad.get_speech_timestamps(
        _levelled(samples),
        min_silence_duration_ms=_SHORTEST_PAUSE_MS,
        min_speech_duration_ms=_SHORTEST_SPEECH_MS,
        max_speech_duration_s=_WINDOW - 3 * _MARGIN,
        speech_pad_ms=0,
    )
    return [(start + span["start"] / RATE, start + span["end"] / RATE) for span in found]


class PassageReader:
    """Reads passages from blocks of 16 kHz samples that begin at the player's second `start`.

    Attributes:
        position: Where the next passage is looked for. What it finds depends on nothing earlier,
            so a run can be taken up from there. It may be set back into the last passage.
    """

    def __init__(self, blocks: Iterable[np.ndarray], start: float) -> None:
        self.position = self._held_from = start
        self._blocks, self._held = iter(blocks), np.zeros(0, np.float32)

    def __iter__(self) -> Iterator[Passage]:
        while len(samples := self._from_position()):
            start, end = self.position, self.position + len(samples) / RATE
            voiced = voiced_spans(samples, start)
            is_last = len(samples) < _LOOKAHEAD * RATE
            cut_off = voiced.pop() if voiced and not is_last and voiced[-1][1] > end - 1 else None
            horizon = cut_off[0] if cut_off else end if is_last else end - 1
            if not voiced:
                self.position = end if is_last else round(horizon - _MARGIN, 2)
                continue
            count = _passage_length(voiced, horizon)
            next_voice = voiced[count][0] if count < len(voiced) else horizon
            stop = min(voiced[count - 1][1] + _MARGIN, (voiced[count - 1][1] + next_voice) / 2)
            if is_last and count == len(voiced):
                stop = min(voiced[-1][1] + _MARGIN, end)
            pieces = [(max(a, start), min(b, stop)) for a, b in _padded(voiced[:count])]
            levelled = _levelled(samples)
            parts = [_between(levelled, a - start, b - start) for a, b in pieces]
            self.position = round(stop, 2)
            yield Passage(np.concatenate(parts), pieces, voiced[:count], next_voice)

    def _from_position(self) -> np.ndarray:
        passed = round((self.position - self._held_from) * RATE)
        held, self._held_from = [self._held[passed:]], self.position
        while sum(map(len, held)) < _LOOKAHEAD * RATE:
            if (block := next(self._blocks, None)) is None:
                break
            held.append(np.nan_to_num(block))
        self._held = np.concatenate(held)
        return self._held[: round(_LOOKAHEAD * RATE)].clip(-1, 1)


def _passage_length(voiced: list[Span], horizon: float) -> int:
    """How many spans make the first passage. It ends in the longest pause near its window's end."""

    def seconds(count: int) -> float:
        return sum(end - start for start, end in _padded(voiced[:count]))

    fitting = [n for n in range(1, len(voiced) + 1) if n == 1 or seconds(n) <= _WINDOW]
    if fitting[-1] == len(voiced) and horizon - voiced[-1][1] > _MARGIN:
        return len(voiced)
    starts = [*(start for start, _ in voiced), horizon]
    late = [n for n in fitting if seconds(n) >= _FULL_ENOUGH] or fitting[-1:]
    return max(late, key=lambda n: starts[n] - voiced[n - 1][1])


def _padded(voiced: list[Span], others: Sequence[Span] = ()) -> list[Span]:
    """Returns the spans with margins, joined where those meet. None reaches into `others`."""
    pieces: list[Span] = []
    for start, end in voiced:
        first = max([start - _MARGIN, *(b for _, b in others if b <= start)])
        last = min([end + _MARGIN, *(a for a, _ in others if a >= end)])
        pieces.append((pieces.pop()[0] if pieces and first <= pieces[-1][1] else first, last))
    return pieces


def _levelled(samples: np.ndarray) -> np.ndarray:
    """Raises quiet stretches. Beside a loud voice, the detector and Whisper miss a quiet one."""
    if not len(samples):
        return samples
    step, reach = round(_LEVEL_STEP * RATE), round(_LEVEL_REACH / _LEVEL_STEP)
    starts = np.arange(0, len(samples), step)
    levels = np.pad(np.sqrt(np.add.reduceat(samples**2, starts) / step), reach)
    loudest = np.lib.stride_tricks.sliding_window_view(levels, 2 * reach + 1).max(1)
    gains = np.clip(_QUIET / np.maximum(loudest, _QUIET / _MOST_GAIN), 1, None)
    gain = np.interp(np.arange(len(samples)), starts + step / 2, gains)
    return np.asarray(samples * gain, np.float32)


def _between(samples: np.ndarray, start: float, end: float) -> np.ndarray:
    return samples[round(start * RATE) : round(end * RATE)]
