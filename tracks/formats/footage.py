"""Videos and their clips as an editor counts them: whole frames at one rate, with timecodes."""

import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import numpy as np

from pipeline.errors import CutlineError, VideoError
from preprocessing.video import Video, open_video
from preprocessing.video.container import blamed_on, picture_stream
from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.filenames import in_utf8
from preprocessing.video.movie import Movie
from preprocessing.video.soundtrack import soundtracks

_TIMECODE = re.compile(r"(\d\d?)[:;.](\d\d)[:;.](\d\d)([:;.,])(\d{2,3})")

USUAL_RATE = Fraction(25)
_NTSC_RATES = [Fraction(1000 * n, 1001) for n in (24, 30, 48, 60, 120, 240)]
_HIGHEST_VARIABLE_RATE = 120  # A header that states more counts the ticks of its clock.
_UNSPECIFIED = 2  # As video streams number their colour matrices.


@dataclass(frozen=True)
class Timebase:
    """A frame rate, and the way its frames are numbered.

    Attributes:
        is_drop_frame: At 29.97 frames a second, the numbers 00 and 01 are skipped in each minute
            but every tenth, so that timecode keeps up with the clock. At 59.94, 00 to 03 are.

    >>> Timebase(Fraction(30000, 1001), is_drop_frame=True).timecode(1800)
    '00:01:00;02'
    """

    rate: Fraction
    is_drop_frame: bool = False

    def span(self, first: int, end: int) -> tuple[str, str]:
        """Returns the timecodes of an in and an out point, in frames after midnight.

        Past midnight the out point counts on from hour 24, since readers refuse an earlier one.
        """
        day = self.frame(hours=24)
        return self.timecode(first), self._label(first % day + end - first)

    def timecode(self, frame: int) -> str:
        """Returns the label of the frame that is `frame` after midnight. It wraps at 24 hours."""
        return self._label(frame % self.frame(hours=24))

    def _label(self, frame: int) -> str:
        minute = 60 * self._nominal - self._dropped
        tens, rest = divmod(frame, 10 * minute + self._dropped)
        frame += self._dropped * (9 * tens + max(0, rest - self._dropped) // minute)
        seconds, frames = divmod(frame, self._nominal)
        clock = f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
        return f"{clock}{';' if self.is_drop_frame else ':'}{frames:02d}"

    def frame(self, hours: int, minutes: int = 0, seconds: int = 0, frames: int = 0) -> int:
        """Returns how many frames after midnight that timecode is."""
        minutes += 60 * hours
        skipped = self._dropped * (minutes - minutes // 10)
        return (60 * minutes + seconds) * self._nominal + frames - skipped

    @property
    def label(self) -> str:
        """The rate as people write it, such as 25 or 29.97."""
        return f"{float(self.rate):.3f}".rstrip("0").rstrip(".")

    @property
    def _nominal(self) -> int:
        return max(1, int(self.rate + Fraction(1, 2)))

    @property
    def _dropped(self) -> int:
        return self._nominal // 15 if self.is_drop_frame else 0


def parse_timecode(timecode: str, rate: Fraction) -> tuple[Timebase, int] | None:
    """Returns (timebase, frames after midnight), or None for a text that is no timecode."""
    if not (found := _TIMECODE.fullmatch(timecode.strip())):
        return None
    can_drop = rate % Fraction(30000, 1001) == 0
    timebase = Timebase(rate, can_drop and found[4] != ":")
    return timebase, timebase.frame(*(int(found[n]) for n in (1, 2, 3, 5)))


@dataclass(frozen=True, eq=False)
class Source:
    """An open video.

    Attributes:
        first_frame: The timecode of its first frame, in frames after midnight.
        channels: Of the soundtrack that a player would choose; 0 if there is none.
        states_colours: Whether its stream says which colour matrix it uses.
    """

    path: Path
    video: Video
    timebase: Timebase
    first_frame: int
    channels: int
    states_colours: bool

    @classmethod
    def open(cls, path: Path) -> "Source":
        video, stated, tags, states_colours = open_video(path), None, [], True
        if isinstance(video, Movie):
            with blamed_on(path), picture_stream(path) as (container, stream):
                stated = stream.guessed_rate or stream.average_rate
                states_colours = stream.codec_context.colorspace != _UNSPECIFIED
                tables = (
                    stream.metadata,
                    container.metadata,
                    *(s.metadata for s in container.streams),
                )
                tags = [v for table in tables for k, v in table.items() if k.lower() == "timecode"]
        rate = _frame_rate(video.timestamps, stated)
        start = next(filter(None, (parse_timecode(tag, rate) for tag in tags)), (Timebase(rate), 0))
        channels = next((track.channels for track in soundtracks(video)), 0)
        return cls(path.absolute(), video, *start, channels, states_colours)

    @property
    def rate(self) -> Fraction:
        return self.timebase.rate

    @property
    def frames(self) -> int:
        return max(1, round(self.video.duration * self.rate))

    @functools.cached_property
    def size(self) -> tuple[int, int]:
        """(width, height) as shown: upright, in square pixels."""
        return next(self.video.pictures([0])).size


def _frame_rate(timestamps: np.ndarray, stated: Fraction | None) -> Fraction:
    """Returns the header's rate, unless the frames come steadily at another.

    A header may count fields, or the ticks of its clock. Phones and screen recorders vary the
    rate, and an editor then lays their frames on the grid of the header's.
    """
    steps = np.diff(timestamps)
    steady = steps[abs(steps - np.median(steps)) < 0.3 * np.median(steps)] if steps.size else steps
    if steady.size > 0.9 * steps.size:
        measured = 1 / float(steady.mean())
        rate = float(stated) if stated and abs(stated / measured - 1) < 0.02 else measured
    else:
        rate = float(stated if stated and 1 <= stated <= _HIGHEST_VARIABLE_RATE else USUAL_RATE)
    standard = min(*_NTSC_RATES, Fraction(max(1, round(rate))), key=lambda usual: abs(usual - rate))
    return standard if abs(standard / rate - 1) < 0.02 else Fraction(rate).limit_denominator(1001)


@dataclass(frozen=True)
class Clip:
    """From `start` up to `end`, in the player's seconds.

    Attributes:
        extra: Further columns for a table, such as a search result's score.
    """

    video: Path
    start: float
    end: float
    text: str = ""
    extra: Mapping[str, str | float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Event:
    """A clip and its handles: frames `first` up to `end`, where the source begins at 0."""

    source: Source
    first: int
    end: int
    text: str

    @property
    def frames(self) -> int:
        return self.end - self.first

    @property
    def timecodes(self) -> tuple[str, str]:
        """Its in and out points in the source."""
        offset = self.source.first_frame
        return self.source.timebase.span(offset + self.first, offset + self.end)


class NoPictureError(VideoError):
    """A clip lies outside its video, as a subtitle of a longer cut may."""


class Conformer:
    """Turns clips into events, and opens each source once.

    Args:
        handles: Seconds to add before and after each clip, as far as its source reaches.
    """

    def __init__(self, handles: float) -> None:
        if not 0 <= handles < math.inf:
            raise CutlineError(f"handles of {handles} s; they must be 0 s or more")
        self._handles = handles
        self._sources: dict[Path, Source] = {}

    def event(self, clip: Clip) -> Event:
        """Returns the clip with each end at the nearest start of a frame."""
        path = split_excerpt(clip.video)[0]
        if path not in self._sources:
            self._sources[path] = Source.open(path)
        source = self._sources[path]
        begins, ends = source.video.start, source.video.start + source.video.duration
        if not (clip.start < clip.end and clip.start < ends and clip.end > begins):
            raise NoPictureError(
                f"{path}: no picture lies from {clip.start:g} to {clip.end:g} s; the video runs "
                f"from {begins:.1f} to {ends:.1f} s"
            )
        first, end = (
            round((min(max(time, begins), ends) - begins) * source.rate)
            for time in (clip.start, clip.end)
        )
        first, handle = min(first, source.frames - 1), round(self._handles * source.rate)
        end = min(max(end, first + 1) + handle, source.frames)
        return Event(source, max(0, first - handle), end, clip.text)


def plain(text: object) -> str:
    """Returns `text` on one line, with only characters that UTF-8 and XML can hold."""
    return re.sub(
        "[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]", " ", in_utf8(str(text))
    )
