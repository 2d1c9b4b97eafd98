"""When a video's soundtrack leaves room for a narrator."""

import bisect
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.soundtrack import Soundtrack, sound_blocks
from tracks.cues import Cue
from tracks.media import probe
from tracks.speech.voice_activity import RATE, Span, voiced_spans

MARGIN = 0.25  # Seconds between a description and any other voice.
_SECONDS_AT_ONCE = 60
_LEVEL_STEP = 0.25  # Seconds.
_SENTENCE_END = re.compile(r"[.?!\u3002\uff1f\uff01]\W*$")
_FARTHEST_BREAK = 6.0  # Seconds that a hold may wait for the end of a sentence.
_LAST_FRAMES = 0.1  # Seconds before a cut, where a hold could land on the next picture.


@dataclass(frozen=True)
class SoundSurvey:
    """What one pass over the soundtrack tells. Times are the player's.

    Attributes:
        said: The cues of the speech track that hold words.
        voiced: Where the voice detector hears speech. Subtitles and Whisper both miss some.
        levels: The root mean square of each quarter of a second, from `start` on.
    """

    start: float
    end: float
    said: Sequence[Cue]
    voiced: Sequence[Span] = ()
    levels: Sequence[float] = ()

    def levels_in(self, span: Span) -> Sequence[float]:
        first, last = (max(0, int((time - self.start) / _LEVEL_STEP)) for time in span)
        return self.levels[first : last + 1]

    def break_near(self, time: float, gone: float = math.inf) -> float:
        """Returns where the video can be held for a description of `time`, before that is `gone`.

        That is the end of the sentence if it comes soon, else that of the cue, else that of a word.
        """
        latest, wanted = gone - _LAST_FRAMES, time
        around = [cue for cue in self.said if cue.start + MARGIN < time < cue.end]
        if around:
            ends = [c for c in self.said if time <= c.end <= min(latest, time + _FARTHEST_BREAK)]
            time = next((c for c in ends if _SENTENCE_END.search(c.text)), around[0]).end
        if time > latest:
            word_ends = (end for cue in around for _, end, _ in cue.details.get("words", ()))
            time = next((end for end in word_ends if wanted <= end <= latest), wanted)
        for start, end in self.voiced:
            if start < time < end:
                edges = (edge for edge in (start - 0.05, end + 0.05) if wanted <= edge <= latest)
                near = (edge for edge in edges if abs(edge - time) <= _FARTHEST_BREAK / 2)
                time = min(near, key=lambda edge: abs(edge - time), default=time)
                break
        return min(max(time, self.start), self.end)


def survey(video: Path, speech: Iterable[Cue], sound: Soundtrack | None) -> SoundSurvey:
    """Finds the voices and the levels in the whole of `sound`, a minute at a time."""
    span = split_excerpt(video)[1]
    start, step = span[0] if span else 0.0, round(_LEVEL_STEP * RATE)
    voiced: list[Span] = []
    levels: list[float] = []
    if sound:
        blocks = sound_blocks(video, rate=RATE, block=_SECONDS_AT_ONCE * RATE, track=sound.number)
        for n, block in enumerate(blocks):
            voiced += voiced_spans(block, start + n * _SECONDS_AT_ONCE)
            steps = np.pad(block, (0, -len(block) % step)).reshape(-1, step)
            levels += np.sqrt(np.square(steps).mean(1)).tolist()
    said = [cue for cue in speech if not _is_only_sounds(cue.text)]
    return SoundSurvey(start, probe(video).duration, said, voiced, levels)


def _is_only_sounds(text: str) -> bool:
    """Subtitles for deaf viewers also name sounds: "[door slams]"."""
    return not re.search(r"\w", re.sub(r"\[[^\]]*\]|\([^)]*\)", "", text))


class Pauses:
    """The time that no voice has taken yet."""

    def __init__(self, sound: SoundSurvey) -> None:
        self._free: list[Span] = [(sound.start, sound.end)]
        for start, end in sorted([*sound.voiced, *((cue.start, cue.end) for cue in sound.said)]):
            self.take(start, end)

    def find(self, earliest: float, latest: float, seconds: float) -> float | None:
        """Returns the first start from `earliest` to `latest` that has `seconds` free after it."""
        for start, end in self._free[self._first_after(earliest) :]:
            start = max(start, earliest)
            if start > latest:
                break
            if end - start >= seconds:
                return start
        return None

    def take(self, start: float, end: float) -> None:
        """Marks a span as spoken, with a margin on both sides."""
        start, end = start - MARGIN, end + MARGIN
        first = self._first_after(start)
        last = bisect.bisect_left(self._free, end, key=lambda span: span[0])
        if first < last:
            rests = (self._free[first][0], start), (end, self._free[last - 1][1])
            self._free[first:last] = [rest for rest in rests if rest[1] > rest[0]]

    def _first_after(self, time: float) -> int:
        return bisect.bisect_right(self._free, time, key=lambda span: span[1])
