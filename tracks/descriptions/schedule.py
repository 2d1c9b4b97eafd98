"""Speaks each description, and fixes when it is heard, now that its true length is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.progress import track
from tracks.cues import Cue
from tracks.descriptions.pauses import MARGIN, Pauses, SoundSurvey
from tracks.formats.voice import Voice

_SPEEDS = (1.0, 1.15, 1.3)  # Faster ones are tried only where the pause is too short.
_DELAY = 2.0  # Seconds that a description may begin late, or longer if its cue has the time.
_ROUNDING = 0.002  # Seconds. A cue's times are kept to the millisecond.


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
        """When each line begins in the narrated video."""
        starts, held = [], 0.0
        for line in self.lines:
            starts.append(line.start + held + MARGIN * line.holds)
            held += (line.seconds + 2 * MARGIN) * line.holds
        return starts


def schedule(
    cues: Sequence[Cue], sound: SoundSurvey, voice: Voice, extended: bool, folder: Path
) -> Schedule:
    """No line overlaps speech or another line. Recordings are kept in `folder`."""
    pauses, lines, left_out = Pauses(sound), [], []
    for n, cue in enumerate(track(sorted(cues, key=lambda c: c.start), "Speaking", "descriptions")):
        start, samples, may_fit = None, None, cue.details.get("fits", True)
        # Where the video can be held, nothing needs to be hurried.
        for speed in _SPEEDS[: 1 if extended else None] if may_fit else ():
            samples = voice.say(cue.text, speed)
            seconds = len(samples) / voice.rate
            latest = max(cue.start + _DELAY, cue.end - seconds)
            if (start := pauses.find(cue.start - _ROUNDING, latest, seconds)) is not None:
                pauses.take(start, start + seconds)
                break
        holds = start is None
        if holds and not (extended and cue.start <= sound.end + _ROUNDING):
            left_out.append(cue)
            continue
        samples = voice.say(cue.text) if samples is None else samples
        if len(samples):
            np.save(recording := folder / f"{n}.npy", samples)
            if start is None:
                start = sound.break_near(cue.start) if may_fit else cue.start
            lines.append(Line(cue.text, start, len(samples) / voice.rate, holds, recording))
    spoken = [line for line in lines if not line.holds]
    lines = [_between(line, spoken) if line.holds else line for line in lines]
    return Schedule(sorted(lines, key=lambda line: (line.start, not line.holds)), left_out)


def _between(held: Line, spoken: Sequence[Line]) -> Line:
    """A hold must not cut another description in two."""
    for line in spoken:
        if line.start < held.start < line.start + line.seconds:
            return replace(held, start=line.start + line.seconds)
    return held
