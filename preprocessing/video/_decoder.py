"""Decodes a stream's wanted frames, and as few of the others as it can."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import av
import numpy as np
from av.video.frame import PictureType
from av.video.stream import VideoStream

from preprocessing.video._timing import Timing
from preprocessing.video.container import decoder_for

_WORTH_SKIPPING = 16  # Packets. Fewer may still be inside the decoder.
_WHOLE = (PictureType.I, PictureType.NONE)
Timed = tuple[float, av.VideoFrame]


class FalseKeyError(Exception):
    """Decoding leapt to a key frame that is no whole picture, as with H.264's intra refresh."""


class Decoder:
    """One pass over the packets, which leaps to `keys` where they lie ahead of it.

    `beginning` is the packet to start from, and the number of the first frame that comes out.
    """

    def __init__(
        self,
        stream: VideoStream,
        packets: Iterable[Any],
        timing: Timing,
        beginning: tuple[int, int],
        keys: list[int],
        warn: Callable[[str], None],
    ) -> None:
        self._codec, self._timing, self._warn = decoder_for(stream), timing, warn
        # After a leap, it could not be told which of unstamped frames comes out first.
        self._keys = keys if timing.stamped or not stream.codec_context.has_b_frames else []
        self._key_times = timing.times[self._keys]
        self._due, self._resume_at = -np.inf, 0
        first, self._position = beginning
        self._leapt_to: int | None = None
        self._frames = self._decode(packets, first)
        self._shown: Timed | None = None
        self._ahead: Timed | None = None

    def frame_at(self, due: float) -> av.VideoFrame | None:
        """The frame whose time is `due`, or the nearest before it that decodes. Times ascend."""
        key = np.searchsorted(self._key_times, due, "right") - 1
        self._due, self._resume_at = due, self._keys[key] if key >= 0 else 0
        while not (self._shown and self._shown[0] >= due):
            self._ahead = self._ahead or next(self._frames, None)
            if not self._ahead or (self._shown and self._ahead[0] > due):
                break
            self._shown, self._ahead = self._ahead, None
        return self._shown[1] if self._shown else None

    def _decode(self, packets: Iterable[Any], first: int) -> Iterator[Timed]:
        can_drop = self._timing.stamped and self._codec.name == "h264"
        expected = first
        for number, packet in enumerate(packets):
            if number < first:
                continue
            # The start is always decoded: it may hold settings that later key frames lack.
            if number > expected or (self._shown and self._resume_at > number + _WORTH_SKIPPING):
                if number < self._resume_at:
                    continue
                self._codec.flush_buffers()
                self._position = self._leapt_to = number
            if can_drop:  # A frame that is neither wanted nor referred to need not be decoded.
                self._codec.skip_frame = "NONREF" if self._time(number) < self._due else "DEFAULT"
            packet.pts, expected = number, number + 1  # A frame comes back with this number.
            yield from self._frames_of(packet)
        yield from self._frames_of(None)
        if self._leapt_to is not None:
            raise FalseKeyError

    def _frames_of(self, packet: Any) -> Iterator[Timed]:
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            if self._leapt_to is None:
                self._warn("some frames cannot be decoded")
            frames, self._position = [], self._position + 1
        for frame in frames:
            number = frame.pts if self._timing.stamped else None
            time = self._time(self._position if number is None else number)
            self._position += 1
            if self._leapt_to is not None and time >= self._time(self._leapt_to):
                if frame.pts != self._leapt_to or frame.pict_type not in _WHOLE:
                    raise FalseKeyError
                self._leapt_to = None
            yield time, frame

    def _time(self, number: int) -> float:
        return float(self._timing.times[min(number, len(self._timing.times) - 1)])


def first_whole_frame(
    stream: VideoStream, packets: Iterable[Any], key: int
) -> tuple[int, int] | None:
    """The first frame that needs nothing from before the start of the file.

    `key` is the first packet flagged as a key frame. Before it, some decoders give grey mush.

    Returns:
        The frame's packet, and how many of the packets after that give no frame.
    """
    codec, fed = decoder_for(stream), 0
    decoded: list[int] = []

    def numbered() -> Iterator[Any]:
        nonlocal fed
        for packet in packets:
            if decoded and fed > decoded[0] + _WORTH_SKIPPING:
                break
            packet.pts, fed = fed, fed + 1
            yield packet
        yield None

    for packet in numbered():
        with suppress(av.FFmpegError):
            for frame in codec.decode(packet):
                number = frame.pts or 0
                if decoded or number >= key or frame.pict_type in _WHOLE:
                    decoded.append(number)
    return (decoded[0], len(set(range(decoded[0], fed)) - set(decoded))) if decoded else None
