"""Decodes a video file by timestamp.

Headers lie about duration and frame count, so one pass over the packets, decoding none, finds when
each frame appears. A second pass decodes only the groups of pictures that hold a wanted frame.
"""

import array
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import Image

from pipeline.errors import VideoError, one_line
from preprocessing.video.container import MAX_PIXELS, picture_stream

log = logging.getLogger("cutline")
MAX_HOURS = 24
_WORTH_SKIPPING = 16  # Packets. Fewer may still be inside the decoder.


class Movie:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._warned = False
        with picture_stream(path) as (container, stream):
            self._scan(container, stream)

    def pictures(self, times: Iterable[float]) -> Iterator[Image.Image]:
        with picture_stream(self.path) as (container, stream):
            aspect = float(stream.sample_aspect_ratio or 1)
            self._resume_at = 0
            frames = self._decode(container, stream)
            shown = ahead = None
            for time in times:
                due = self.timestamps[np.searchsorted(self.timestamps, time + 1e-6, "right") - 1]
                key = np.searchsorted(self._key_times, due, "right") - 1
                self._resume_at = self._keys[key] if key >= 0 else 0
                while not (shown and shown[0] >= due) and (ahead := ahead or next(frames, None)):
                    if shown and ahead[0] > due:
                        break
                    shown, ahead = ahead, None
                if shown is None:
                    raise self._undecodable()
                yield _upright(shown[1], aspect)

    def _scan(self, container: InputContainer, stream: VideoStream) -> None:
        tick = float(stream.time_base or 0)
        step = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        # AVI and raw streams do not say in which order frames are shown; the decoder knows.
        self._stamped = container.format.name != "avi"
        times, keys, hidden = array.array("d"), [], []
        offset, end, last_decoded = 0.0, -np.inf, -np.inf
        for number, packet in enumerate(self._packets(container, stream)):
            self._stamped &= packet.pts is not None
            stamp = packet.pts if self._stamped else packet.dts
            time = (times[-1] + step if times else 0.0) if stamp is None else stamp * tick + offset
            if packet.dts is not None:
                if packet.dts * tick < last_decoded - 0.5:  # Joined recordings restart the clock.
                    offset, time = offset + end - time, end
                last_decoded = packet.dts * tick
            times.append(time)
            end = max(end, time + ((packet.duration or 0) * tick or step))
            if packet.is_keyframe:
                keys.append(number)
            if packet.is_discard:  # Trimmed off by an edit list, but needed to decode the rest.
                hidden.append(number)
        self._times = np.array(times if self._stamped else sorted(times))
        shown = np.sort(np.delete(self._times, hidden))
        if not shown.size:
            raise self._undecodable()
        self._times -= shown[0]
        self.timestamps = shown - shown[0]
        self.duration = float(min(end, shown[-1] + 60) - shown[0])
        if not self._stamped and stream.codec_context.has_b_frames:
            keys = []  # After a leap, it could not be told which frame comes out first.
        self._keys, self._key_times = keys, self._times[keys]
        if self.duration > MAX_HOURS * 3600:
            raise VideoError(f"{self.path}: longer than the limit of {MAX_HOURS} hours; split it")
        stated = (stream.duration or 0) * tick or (container.duration or 0) / av.time_base
        stated = max(stated, stream.frames * step if container.format.name == "avi" else 0)
        if stated > 1.1 * (end - min(times[0], 0)) + 0.25:
            self._warn(f"its header says {stated:.1f} s but it holds {self.duration:.1f} s")

    def _packets(self, container: InputContainer, stream: VideoStream) -> Iterator[Any]:
        try:
            for packet in container.demux(stream):
                if packet.is_corrupt:
                    self._warn("part of it is missing")
                if packet.size:
                    yield packet
        except (av.FFmpegError, OSError, IndexError):  # IndexError: a stream appeared midway.
            self._warn("its end cannot be read")

    def _decode(
        self, container: InputContainer, stream: VideoStream
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """Frames with their times, leaping to packet `_resume_at` whenever that lies ahead."""
        codec = stream.codec_context
        fed = position = 0

        def decoded(packet: Any) -> Iterator[tuple[float, av.VideoFrame]]:
            nonlocal position
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                self._warn("some frames cannot be decoded")
                frames, position = [], position + 1
            for frame in frames:
                number = frame.pts if self._stamped and frame.pts is not None else position
                position += 1
                yield self._times[min(number, len(self._times) - 1)], frame

        for number, packet in enumerate(self._packets(container, stream)):
            if number > fed or (position and self._resume_at > number + _WORTH_SKIPPING):
                if number < self._resume_at:
                    continue
                codec.flush_buffers()
                position = number
            packet.pts, fed = number, number + 1  # A frame comes back with its packet's number.
            yield from decoded(packet)
        yield from decoded(None)

    def _undecodable(self) -> VideoError:
        return VideoError(
            f"{self.path}: no frame can be decoded; it is damaged, "
            f"or its frames are over the limit of {MAX_PIXELS:,} pixels"
        )

    def _warn(self, sign: str) -> None:
        if not self._warned:
            name = one_line(self.path)
            log.warning("warning: %s: truncated or damaged (%s); using what decodes", name, sign)
        self._warned = True


def _upright(frame: av.VideoFrame, pixel_aspect: float) -> Image.Image:
    image: Image.Image = frame.to_image()
    if pixel_aspect != 1 and 0.25 <= pixel_aspect <= 4:
        image = image.resize((max(1, round(image.width * pixel_aspect)), image.height))
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image
