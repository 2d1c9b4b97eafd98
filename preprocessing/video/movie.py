"""Decodes a video file by timestamp.

One pass over the packets, decoding none, finds when each frame appears. A second pass decodes only
the groups of pictures that hold a wanted frame.
"""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.stream import VideoStream
from PIL import Image

from pipeline.errors import VideoError
from preprocessing.video.container import (
    MAX_PIXELS,
    blamed_on,
    decoder_for,
    open_container,
    picture_stream,
    warn_of_damage,
)
from preprocessing.video.display import FULL_HD, Display
from preprocessing.video.protocol import Glimpse
from preprocessing.video.timing import LEAST_HOLD, OtherStreams, Timing, scan, scan_other_streams

_WORTH_SKIPPING = 16  # Packets. Fewer may still be inside the decoder.
# A packet under both of these moves no more than a cursor, or a speaker beside a slide.
_STILL_BITS = 0.02  # For each pixel.
_STILL_SHARE = 0.05  # Of the last key frame's size.
_STILL_CHANGE = 1.0  # Of 255, between thumbnails. A fade has small packets too, but changes more.
_STILL_PACKETS = 5  # In a row: a run of B-frames, and the later frame that they refer to.
_INTRA = (PictureType.I, PictureType.NONE)
Timed = tuple[float, av.VideoFrame]

_LONGEST_LAST_FRAME = 60.0  # Seconds. A longer one is a damaged header.
MAX_HOURS = 24


class _FalseKeyError(Exception):
    """Decoding leapt to a key frame that is no whole picture, as with H.264's intra refresh."""


class _Decoder:
    """One pass over the packets, which leaps to `keys` where they lie ahead of it.

    `beginning` is the packet to start from, and the number of the first frame that comes out.
    While `is_still()`, a frame that hardly changes the picture may be given as the one before it.
    """

    def __init__(
        self,
        stream: VideoStream,
        packets: Iterable[Any],
        timing: Timing,
        beginning: tuple[int, int],
        keys: list[int],
        warn: Callable[[str], None],
        is_still: Callable[[], bool],
    ) -> None:
        self._is_still, self._still_bytes = is_still, stream.width * stream.height * _STILL_BITS / 8
        self._codec, self._timing, self._warn = decoder_for(stream), timing, warn
        if timing.stamped and stream.width * stream.height > FULL_HD:
            # Smaller frames gain less than is lost by decoding ahead of the wanted one.
            self._codec.thread_type = "AUTO"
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
        """Returns the frame at `due`, or the nearest before it that decodes. Times ascend."""
        key = np.searchsorted(self._key_times, due, "right") - 1
        self._due, self._resume_at = due, self._keys[key] if key >= 0 else 0
        while not (self._shown and self._shown[0] >= due):
            self._ahead = self._ahead or next(self._frames, None)
            if not self._ahead or (self._shown and self._ahead[0] > due):
                break
            self._shown, self._ahead = self._ahead, None
        return self._shown[1] if self._shown else None

    def _decode(self, packets: Iterable[Any], first: int) -> Iterator[Timed]:
        can_drop = self._timing.stamped and _can_drop_frames(self._codec)
        expected, still_bytes, sizes = first, 0.0, deque[int](maxlen=_STILL_PACKETS)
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
                sizes.append(packet.size)
                if packet.is_keyframe:
                    still_bytes = min(self._still_bytes, _STILL_SHARE * packet.size)
                is_repeat = max(sizes) < still_bytes and self._is_still()
                is_unwanted = is_repeat or self._time(number) < self._due
                self._codec.skip_frame = "NONREF" if is_unwanted else "DEFAULT"
            packet.pts, expected = number, number + 1  # A frame comes back with this number.
            yield from self._frames_of(packet)
        yield from self._frames_of(None)
        if self._leapt_to is not None:
            raise _FalseKeyError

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
                if frame.pts != self._leapt_to or frame.pict_type not in _INTRA:
                    raise _FalseKeyError
                self._leapt_to = None
            yield time, frame

    def _time(self, number: int) -> float:
        return float(self._timing.times[min(number, len(self._timing.times) - 1)])


def _can_drop_frames(codec: VideoCodecContext) -> bool:
    """HEVC's mark for an unneeded frame can be trusted only if there is one temporal layer."""
    settings = codec.extradata or b""
    has_one_layer = settings.startswith(b"\1") and len(settings) > 21 and settings[21] >> 3 & 7 == 1
    return codec.name == "h264" or (codec.name == "hevc" and has_one_layer)


def _first_whole_frame(
    stream: VideoStream, packets: Iterable[Any], key: int
) -> tuple[int, int] | None:
    """Finds the first frame that needs nothing from before the start of the file.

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
                if decoded or number >= key or frame.pict_type in _INTRA:
                    decoded.append(number)
    return (decoded[0], len(set(range(decoded[0], fed)) - set(decoded))) if decoded else None


class Movie:
    """A video file. `zero` is the second of its own clock at which a player shows 0:00."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: str | None = None
        with picture_stream(path) as (container, stream):
            packets = self._packets(container, stream)
            self.timing = timing = scan(container, stream, packets, self._other_streams)
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            sound = sound_start(container)
        shown = np.sort(np.delete(timing.times, timing.hidden))
        if shown.size:
            self._beginning_at = self._beginning()
            shown = shown[shown >= timing.times[self._beginning_at[1]]]
        if not shown.size:
            raise self._undecodable()
        self._shown, self._keys = shown, timing.keys
        self.timestamps = shown - shown[0]
        self.duration = float(min(timing.end, shown[-1] + _LONGEST_LAST_FRAME) - shown[0])
        self.start = 0.0 if sound is None else max(0.0, float(shown[0]) - sound)
        self.zero = float(shown[0]) - self.start
        held_until = (sound or 0.0) + timing.sound - float(shown[0])
        if timing.sound and held_until > self.duration + LEAST_HOLD and not timing.damage:
            self.duration = held_until
        if self.duration > MAX_HOURS * 3600:
            raise VideoError(f"{self.path}: longer than the limit of {MAX_HOURS} hours; split it")
        if timing.damage:
            self._warn(timing.damage)

    def pictures(self, times: Iterable[float], reduced: bool = False) -> Iterator[Image.Image]:
        display = Display(self._pixel_aspect, reduced)
        return (self._picture(display, frame) for frame in self._frames(times))

    def glimpses(self, side: int, first: int = 0) -> Iterator[Glimpse]:
        display = Display(self._pixel_aspect, reduced=True)
        last, small, change = None, np.zeros(1, np.uint8), np.inf
        for frame in self._frames(self.timestamps[first:], lambda: change < _STILL_CHANGE):  # noqa: B023
            if frame is not last:
                with blamed_on(self.path):
                    last, before, small = frame, small, display.thumbnail(frame, side)
                change = np.abs(small.astype(np.int16) - before).mean()
            yield small, functools.partial(self._picture, display, frame)

    def _picture(self, display: Display, frame: av.VideoFrame) -> Image.Image:
        with blamed_on(self.path):
            return display.picture(frame)

    def _frames(
        self, times: Iterable[float], is_still: Callable[[], bool] = lambda: False
    ) -> Iterator[av.VideoFrame]:
        decoder = None
        with ExitStack() as opened:
            for time in times:
                due = self._shown[max(0, self.timestamps.searchsorted(time + 1e-6, "right") - 1)]
                with blamed_on(self.path):
                    decoder = decoder or self._decoder(opened, is_still)
                    try:
                        frame = decoder.frame_at(due)
                    except _FalseKeyError:
                        self._keys = []
                        decoder = self._decoder(opened, is_still)
                        frame = decoder.frame_at(due)
                if frame is None:
                    raise self._undecodable()
                yield frame

    def _decoder(self, opened: ExitStack, is_still: Callable[[], bool]) -> _Decoder:
        container, stream = opened.enter_context(picture_stream(self.path))
        packets = self._packets(container, stream)
        return _Decoder(
            stream, packets, self.timing, self._beginning_at, self._keys, self._warn, is_still
        )

    def _beginning(self) -> tuple[int, int]:
        """Returns the packet to decode from, and the number of the first frame that decodes.

        A capture may start between key frames, or on one that earlier frames are sent after.
        """
        times, key = self.timing.times, next(iter(self.timing.keys), 0)
        if self.timing.keys[:1] == [0] and times[0] == times.min():
            return 0, 0
        with picture_stream(self.path) as (container, stream):
            found = _first_whole_frame(stream, self._packets(container, stream), key)
        if found is None:
            raise self._undecodable()
        whole, lost = found
        # Unstamped frames are counted as they come out, so the count starts past those lost.
        return min(whole, key), whole if self.timing.stamped else whole + lost

    def _packets(self, container: InputContainer, stream: VideoStream) -> Iterator[Any]:
        try:
            for packet in container.demux(stream):
                if packet.size:
                    yield packet
                elif packet.is_corrupt:
                    self._warn("part of it is missing")
        except (av.FFmpegError, OSError, IndexError):  # IndexError: a stream appeared midway.
            self._warn("its end cannot be read")

    def _other_streams(self) -> OtherStreams:
        with open_container(self.path) as container:
            return scan_other_streams(container)

    def _undecodable(self) -> VideoError:
        return VideoError(
            f"{self.path}: no frame can be decoded; it is damaged, "
            f"or its frames are over the limit of {MAX_PIXELS:,} pixels"
        )

    def _warn(self, sign: str) -> None:
        self.damage = self.damage or warn_of_damage(self.path, sign)


def sound_start(container: InputContainer) -> float | None:
    """Returns when the first soundtrack begins. Samples before 0 only prime their decoder."""
    starts = [
        float(stream.start_time * stream.time_base)
        for stream in container.streams.audio
        if stream.start_time is not None and stream.time_base
    ]
    return max(0.0, min(starts)) if starts else None
