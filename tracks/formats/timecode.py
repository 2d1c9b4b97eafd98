"""SMPTE timecode: frames counted as hours, minutes, seconds and frames."""

import re
from dataclasses import dataclass
from fractions import Fraction

_TIMECODE = re.compile(r"(\d\d?)[:;.](\d\d)[:;.](\d\d)([:;.,])(\d{2,3})")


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

    def timecode(self, frame: int) -> str:
        """Returns the label of the frame that is `frame` after midnight. It wraps at 24 hours."""
        minute = 60 * self._nominal - self._dropped
        tens, rest = divmod(frame, 10 * minute + self._dropped)
        frame += self._dropped * (9 * tens + max(0, rest - self._dropped) // minute)
        seconds, frames = divmod(frame, self._nominal)
        clock = f"{seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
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


def parse(timecode: str, rate: Fraction) -> tuple[Timebase, int] | None:
    """Returns (timebase, frames after midnight), or None for a text that is no timecode."""
    if not (found := _TIMECODE.fullmatch(timecode.strip())):
        return None
    can_drop = rate % Fraction(30000, 1001) == 0
    timebase = Timebase(rate, can_drop and found[4] != ":")
    return timebase, timebase.frame(*(int(found[n]) for n in (1, 2, 3, 5)))
