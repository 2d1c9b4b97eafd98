"""The soundtracks of a video or a sound file, and the samples of one on the player's clock."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from av.container import InputContainer

from pipeline.errors import VideoError, one_line
from preprocessing.video import Video, open_video
from preprocessing.video.container import blamed_on, open_container, picture_streams
from preprocessing.video.excerpts import Excerpt, Span, split_excerpt
from preprocessing.video.movie import Movie, sound_start
from preprocessing.video.stills import is_still

_WHOLE = (0.0, math.inf)
_MIX_WINDOW = 0.25  # Seconds over which the channels' phase and the peak are judged.
_LIMITED_PEAK = 0.9  # Leaves room for the overshoot of an encoder.
_CANCELLED = 0.1  # The energy of the channels' sum, as a share of that of their difference.
_SECONDARY = av.stream.Disposition.comment | av.stream.Disposition.visual_impaired

log = logging.getLogger("cutline")
# All in seconds.
_JITTER = 0.04  # Timestamps that stray by less are rounded, and mark no gap.
_PRE_ROLL = 1.0  # A decoder needs the packets before the first that is wanted.
_LEAP = 0.5  # A longer step between packets may be a leap of the clock.
_PAST_THE_PICTURES = 60.0  # No gap that ends so long after the last frame is believed.


@dataclass(frozen=True)
class Soundtrack:
    """What a player offers to be heard.

    Attributes:
        number: Counts the file's audio streams from 0. Streams that are mixed come after those.
        mixes: The streams that it is made of, where a camera keeps one for each channel.
    """

    number: int
    language: str | None
    title: str | None
    is_default: bool
    channels: int
    mixes: tuple[int, ...] = ()


@dataclass(frozen=True)
class _Clock:
    """How the timestamps of the file at `path` relate to the player's time.

    Attributes:
        zero, end: The player's 0:00 and the end of the pictures, on the file's clock.
        shifts: As `Timing.shifts`.
    """

    path: Path
    zero: float
    end: float = math.inf
    shifts: Sequence[float] = ()


def soundtracks(video: Path | Video) -> list[Soundtrack]:
    """Returns the soundtracks that can be decoded, beginning with the one a player would choose."""
    file = _file(video)
    if file is None:
        return []
    with blamed_on(file), open_container(file) as container:
        streams = list(container.streams.audio)
        tracks = [
            Soundtrack(
                number,
                stream.language,
                stream.metadata.get("title"),
                bool(stream.disposition & av.stream.Disposition.default),
                stream.channels,
            )
            for number, stream in enumerate(streams)
            if stream.codec_context is not None and stream.channels
        ]
        secondary = [bool(stream.disposition & _SECONDARY) for stream in streams]
        is_split = _has_a_stream_for_each_channel(container)
    tracks.sort(key=lambda track: (not track.is_default, secondary[track.number]))
    channels = sorted(
        t.number for t in tracks if t.language == tracks[0].language and not secondary[t.number]
    )
    if is_split and channels[1:]:
        mixed = Soundtrack(
            len(streams), tracks[0].language, "all channels", True, len(channels), tuple(channels)
        )
        return [mixed, *tracks]
    return tracks


def _has_a_stream_for_each_channel(container: InputContainer) -> bool:
    """MXF always has. So has QuickTime from a professional camera, whose sound is uncompressed."""
    streams, name = container.streams.audio, container.format.name
    if not all(stream.codec_context and stream.channels == 1 for stream in streams):
        return False
    is_uncompressed = all(stream.codec_context.name.startswith("pcm") for stream in streams)
    return name in ("mxf", "gxf") or ("mov" in name and is_uncompressed)


def player_zero(video: Path | Video) -> float:
    """Returns the second of the file's own clock at which a player shows 0:00."""
    file = _file(video)
    return _clock(file, video)[0].zero if file else 0.0


def sound_blocks(
    video: Path | Video,
    *,
    rate: int = 16_000,
    block: int = 16_000,
    start: float = 0.0,
    track: int | None = None,
    layout: Literal["mono", "stereo"] = "mono",
) -> Iterator[np.ndarray]:
    """Yields float32 samples in blocks, [block] or in stereo [2, block]. The last may be short.

    Where the sound starts late or has a gap, the samples are zeros. A video without sound yields
    nothing. Where a mix of loud channels would exceed 1, it is turned down and not clipped.

    Args:
        start: The player's second of the first sample. An excerpt begins no earlier than its own.
        track: A `Soundtrack.number`, in place of the player's choice.
    """
    file, tracks = _file(video), {found.number: found for found in soundtracks(video)}
    if file is None or not tracks:
        return
    if track is not None and track not in tracks:
        raise VideoError(f"{file}: has no soundtrack {track}, only {sorted(tracks)}")
    chosen = next(iter(tracks.values())) if track is None else tracks[track]
    with blamed_on(file):
        clock, (first, end) = _clock(file, video)
        streams = [
            _in_blocks(
                _stereo_samples(clock, number, rate, max(start, first), end),
                round(_MIX_WINDOW * rate),
            )
            for number in chosen.mixes or [chosen.number]
        ]
        pieces = map(_paired, itertools.zip_longest(*streams)) if chosen.mixes else streams[0]
        yield from _in_blocks(
            limited(map(_downmixed, pieces) if layout == "mono" else pieces), block
        )


def limited(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yields the pieces, turned down around those that exceed 1. The gain never jumps."""
    held, entering, allowed = None, 1.0, 1.0
    for piece in itertools.chain((piece for piece in pieces if piece.size), [None]):
        peak = 0.0 if piece is None else float(np.abs(piece).max())
        next_allowed = _LIMITED_PEAK / peak if peak > 1 else 1.0
        leaving = min(allowed, next_allowed)
        if held is not None:
            is_untouched = entering == leaving == 1
            yield (
                held
                if is_untouched
                else held * np.linspace(entering, leaving, held.shape[-1], dtype="f")
            )
        held, entering, allowed = piece, leaving, next_allowed


def _paired(channels: Sequence[np.ndarray | None]) -> np.ndarray:
    """Puts the odd channels on the left and the even ones on the right, as editors do."""
    stereo = np.zeros((2, max(one.shape[1] for one in channels if one is not None)), np.float32)
    for number, samples in enumerate(channels):
        if samples is not None:  # A mono stream has been spread over two sides, at -3 dB.
            stereo[number % 2, : samples.shape[1]] += samples[0] * 2**0.5
    return stereo


def _downmixed(stereo: np.ndarray) -> np.ndarray:
    """Returns the channels' sum, or their difference if one is wired the wrong way round."""
    mid, side = stereo[0] + stereo[1], stereo[0] - stereo[1]
    mix: np.ndarray = (side if mid @ mid < _CANCELLED * (side @ side) else mid) * 0.5**0.5
    return mix


def _in_blocks(pieces: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    held, count = [], 0
    for piece in pieces:
        held.append(piece)
        count += piece.shape[-1]
        if count >= size:
            *blocks, rest = np.split(np.concatenate(held, -1), range(size, count + 1, size), -1)
            yield from blocks
            held, count = [rest], rest.shape[-1]
    if count:
        yield np.concatenate(held, -1)


def _file(video: Path | Video) -> Path | None:
    """Returns the file that holds the streams. Pictures and folders of frames have none."""
    if not isinstance(video, str | Path):
        whole = video.whole if isinstance(video, Excerpt) else video
        return whole.path if isinstance(whole, Movie) else None
    video = Path(video)
    file = split_excerpt(video)[0]
    with blamed_on(video):
        if file.is_file() and file.stat().st_size and not is_still(file):
            return file
    return _file(open_video(video))


def _clock(file: Path, video: Path | Video) -> tuple[_Clock, Span]:
    """Returns the file's clock, and the span of it that `video` stands for."""
    if isinstance(video, str | Path):
        with blamed_on(file), open_container(file) as container:
            if not picture_streams(container):
                zero = sound_start(container) or 0.0
                return _Clock(file, zero), split_excerpt(Path(video))[1] or _WHOLE
        video = open_video(video)
    movie = video.whole if isinstance(video, Excerpt) else video
    assert isinstance(movie, Movie)
    end = movie.zero + movie.start + movie.duration
    span = _WHOLE if movie is video else (video.start, video.start + video.duration)
    return _Clock(file, movie.zero, end, movie.timing.shifts), span


def _stereo_samples(
    clock: _Clock, track: int, rate: int, start: float, end: float
) -> Iterator[np.ndarray]:
    """Yields consecutive pieces [2, n], from the player's second `start` to `end` at the latest."""
    origin, position = clock.zero + start, 0
    total = round((end - start) * rate) if end < math.inf else math.inf
    for time, samples in _resampled(_frames(clock, track, origin - _PRE_ROLL), rate):
        first = round((time - origin) * rate)
        while (gap := int(min(first - position, total - position, rate))) > 0:
            yield np.zeros((2, gap), np.float32)
            position += gap
        if position >= total:
            return
        new = samples[:, position - first : int(min(total - first, samples.shape[1]))]
        position += new.shape[1]
        yield np.nan_to_num(new, posinf=1.0, neginf=-1.0)


def _resampled(frames: Iterable[av.AudioFrame], rate: int) -> Iterator[tuple[float, np.ndarray]]:
    """Yields (time, samples). A new resampler takes over after a gap, or if the format changes."""
    resampler, form, due, began, made = None, None, 0.0, 0.0, 0

    def output(frame: av.AudioFrame | None) -> Iterator[tuple[float, np.ndarray]]:
        nonlocal made
        pieces: list[av.AudioFrame] = resampler.resample(frame) if resampler else []
        for piece in pieces:
            yield began + made / rate, piece.to_ndarray()
            made += piece.samples

    for frame in frames:
        time = due if frame.time is None else frame.time
        new_form = frame.format.name, frame.layout.name, frame.sample_rate
        if new_form != form or abs(time - due) > _JITTER:
            yield from output(None)
            resampler, form = av.AudioResampler("fltp", "stereo", rate), new_form
            due = began = time
            made = 0
        due += frame.samples / frame.sample_rate
        frame.pts = None
        yield from output(frame)
    yield from output(None)


def _frames(clock: _Clock, track: int, earliest: float) -> Iterator[av.AudioFrame]:
    """Yields what decodes from `earliest` on, timed as the pictures are, and warns of the rest."""
    damage = None
    with open_container(clock.path) as container:
        stream = container.streams.audio[track]
        for pictures in container.streams.video:
            pictures.discard = av.stream.Discard.all  # Their bytes then need not be read.
        try:
            for packet in _restamped(container.demux(stream), clock):
                if packet.pts is not None and _end_of(packet) < earliest:
                    continue
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError as error:
                    damage = damage or _warn(clock, error)
        except (av.FFmpegError, OSError, IndexError) as error:  # IndexError: a new stream midway.
            damage = damage or _warn(clock, error)


def _restamped(packets: Iterable[Any], clock: _Clock) -> Iterator[Any]:
    """Takes the leaps of the file's clock out of the sound, by as much as out of the pictures."""
    shifts, shift, last = clock.shifts, 0.0, None
    latest = clock.end + _PAST_THE_PICTURES
    for packet in packets:
        if packet.pts is not None:
            stamp = float(packet.pts * packet.time_base)
            if last is not None and abs(stamp + shift - last) > _LEAP:
                fitting = (s for s in (shift, *shifts) if last - _LEAP < stamp + s < latest)
                shift = min(fitting, default=last - stamp)
            packet.pts += round(shift / packet.time_base)
            last = _end_of(packet)
        yield packet


def _end_of(packet: Any) -> float:
    return float((packet.pts + (packet.duration or 0)) * packet.time_base)


def _warn(clock: _Clock, error: Exception) -> str:
    words = f"its sound is damaged ({getattr(error, 'strerror', None) or error})"
    log.warning("warning: %s: %s; using what decodes", one_line(clock.path), words)
    return words
