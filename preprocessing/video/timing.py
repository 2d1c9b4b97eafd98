"""When each frame of a video appears, from one pass over its packets that decodes none.

Headers lie about duration and frame count. Packets are numbered in the order that the file holds.
"""

import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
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
_HEADER_ERROR = 0.1  # The share by which a healthy header may overstate the length.
_HEADER_SLACK = 0.25  # Seconds more, which matter in a very short file.
_FLAGGED_BEFORE_JOIN = 3  # Packets that may still be in the demuxer when it meets a join.


@dataclass(frozen=True)
class Timing:
    """Times are in seconds on the file's clock, with its leaps taken out.

    Attributes:
        times: Each packet's if `stamped`. Otherwise ascending: the decoder gives the order.
        end: When the last frame is over.
        keys: The packets that the file says decoding can start from.
        hidden: Packets that an edit list trims off, but that are needed to decode the rest.
        sound: How long the sound lasts, if it may be the longer. Otherwise 0.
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


@dataclass(frozen=True)
class OtherStreams:
    """How far a file's sound and subtitles reach.

    Attributes:
        sound: Seconds of the longest soundtrack.
        end: When the last of them is over, on the file's clock.
    """

    sound: float = 0.0
    end: float = 0.0


def scan_other_streams(container: InputContainer) -> OtherStreams:
    starts: dict[Any, float] = {}
    ends: dict[Any, float] = {}
    played: dict[Any, float] = defaultdict(float)
    with suppress(av.FFmpegError, IndexError):
        for packet in container.demux([*container.streams.audio, *container.streams.subtitles]):
            if packet.size and not packet.is_discard:
                stream, seconds = packet.stream, float((packet.duration or 0) * packet.time_base)
                played[stream] += seconds
                if packet.pts is not None:
                    starts.setdefault(stream, time := float(packet.pts * packet.time_base))
                    ends[stream] = max(ends.get(stream, time), time + seconds)
    # Matroska rounds a packet's length or omits it, but a clock that may leap is no better.
    if container.format.name not in _BROADCAST:
        played |= {stream: max(played[stream], ends[stream] - starts[stream]) for stream in ends}
    sound = max((played[stream] for stream in container.streams.audio), default=0.0)
    return OtherStreams(sound, max(ends.values(), default=0.0))


def scan(
    container: InputContainer,
    stream: VideoStream,
    packets: Iterable[Any],
    other_streams: Callable[[], OtherStreams],
) -> Timing:
    """`other_streams` reads the file again, so it is called only if they may be the longer."""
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
    stated, others = (container.duration or 0) / av.time_base, OtherStreams()
    may_be_longer = stamps and (not stated or stated > end - times.min() + LEAST_HOLD)
    if may_be_longer and (container.streams.audio or container.streams.subtitles):
        others = other_streams()
    if stamps and not (damage or is_broadcast):
        present = end - min(stamps[0], 0)
        if container.format.name == "avi":
            stated = max((stream.duration or 0) * tick, stream.frames * step)
        elif "mov" in container.format.name and stream.duration:
            stated = stream.duration * tick
        else:  # The header gives one length for all streams.
            present = max(present, others.end, others.sound)
        if stated > present * (1 + _HEADER_ERROR) + _HEADER_SLACK:
            damage = f"its header says {stated:.1f} s but it holds {end - times.min():.1f} s"
    leaps = np.unique(shifts.round(4)).tolist()
    return Timing(times, stamped, end, keys, hidden, others.sound, damage, leaps)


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
