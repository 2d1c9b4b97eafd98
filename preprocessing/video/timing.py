"""When each frame of a video appears, from one pass over its packets that decodes none.

Headers lie about duration and frame count. Packets are numbered in the order that the file holds.
"""

import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

# These have no header: their clock may leap, and their files may be joined end to end.
_BROADCAST = ("mpegts", "mpeg")
_LONGEST_PAUSE = 10.0  # Seconds. FFmpeg too takes a longer one for a leap of the clock.
LEAST_HOLD = 1.0  # Seconds. Sound that outlasts the pictures by less is padding.
_FLAGGED_BEFORE_JOIN = 3  # Packets that may still be in the demuxer when it meets a join.


@dataclass(frozen=True)
class Timing:
    """Times are in seconds on the file's clock, with its leaps taken out.

    Attributes:
        times: Each packet's if `stamped`. Otherwise ascending: the decoder gives the order.
        end: When the last frame is over.
        keys: The packets that the file says decoding can start from.
        hidden: Packets that an edit list trims off, but that are needed to decode the rest.
        sound: How long the sound lasts, if the header says that it is the longer. Otherwise 0.
        damage: A sign that some of the file is missing.
        shifts: What was added to the file's timestamps, between one leap and the next.
    """

    times: np.ndarray
    stamped: bool
    end: float
    keys: list[int]
    hidden: list[int]
    sound: float
    damage: str | None
    shifts: list[float]


def scan(
    container: InputContainer,
    stream: VideoStream,
    packets: Iterable[Any],
    sound_length: Callable[[], float],
) -> Timing:
    """`sound_length` reads the file again, so it is called only if the sound may be the longer."""
    tick = float(stream.time_base or 0)
    step = 1 / float(stream.guessed_rate or stream.average_rate or 25)
    is_broadcast = container.format.name in _BROADCAST
    stamped = container.format.name != "avi"  # AVI and raw streams do not say the order.
    stamps, delays, offsets = array.array("d"), array.array("d"), array.array("d")
    keys, hidden, flagged, joins = [], [], [], set()
    offset, end, last_decoded = 0.0, -np.inf, np.nan
    for number, packet in enumerate(packets):
        if stamped and packet.pts is None:  # A DVD stamps some frames only: go by the other clock.
            stamped, stamps, end = False, array.array("d", np.subtract(stamps, delays)), -np.inf
        stamp = packet.pts if stamped else packet.dts
        time = (stamps[-1] + step if stamps else 0.0) if stamp is None else stamp * tick + offset
        if packet.dts is not None:
            pause, last_decoded = packet.dts * tick - last_decoded, packet.dts * tick
            restarts = pause < (-0.1 if is_broadcast else -0.5)
            if restarts:
                offset, time = offset + end - time, end
            if restarts or pause > _LONGEST_PAUSE or (packet.is_keyframe and pause < step + 0.5):
                joins.add(number)
        stamps.append(time)
        offsets.append(offset)
        if stamped:
            delays.append(0 if packet.dts is None else (packet.pts - packet.dts) * tick)
        end = max(end, time + ((packet.duration or 0) * tick or step))
        if packet.is_keyframe:
            keys.append(number)
        if packet.is_discard:
            hidden.append(number)
        if packet.is_corrupt:
            flagged.append(number)

    times = np.array(stamps if stamped else sorted(stamps))
    shifts = np.array(offsets)
    if is_broadcast:
        closed, end = _without_leaps(times, end)
        times, shifts = closed, shifts + closed - times
        # Packet counters start again where two whole streams meet, which looks like a loss.
        flagged = [n for n in flagged if joins.isdisjoint(range(n, n + _FLAGGED_BEFORE_JOIN + 1))]
    damage = "part of it is missing" if flagged else None
    whole, sound = (container.duration or 0) / av.time_base, 0.0
    if stamps and container.streams.audio and whole > end - times.min() + LEAST_HOLD:
        sound = sound_length()
    if stamps and not (damage or is_broadcast):
        stated = (stream.duration or 0) * tick or (whole if whole > sound + LEAST_HOLD else 0)
        stated = max(stated, stream.frames * step if container.format.name == "avi" else 0)
        if stated > 1.1 * (end - min(stamps[0], 0)) + 0.25:
            damage = f"its header says {stated:.1f} s but it holds {end - times.min():.1f} s"
    leaps = np.unique(shifts.round(4)).tolist()
    return Timing(times, stamped, end, keys, hidden, sound, damage, leaps)


def _without_leaps(times: np.ndarray, end: float) -> tuple[np.ndarray, float]:
    """Shortens each leap forward to the usual time between frames."""
    if len(times) < 2:
        return times, end
    order = np.argsort(times)
    gaps = np.diff(times[order])
    usual = np.median(gaps)
    lost = np.cumsum(np.where(gaps > usual + _LONGEST_PAUSE, gaps - usual, 0))
    closed = times.copy()
    closed[order[1:]] -= lost
    return closed, min(end - float(lost[-1]), float(closed.max() + usual + _LONGEST_PAUSE))
