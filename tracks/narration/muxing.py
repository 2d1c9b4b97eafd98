"""Copies a video's packets into a new file, beside one more soundtrack.

The picture is never encoded again. To hold it, every later timestamp is put off, so that the frame
on show lasts longer. Decoding and presentation times move by one rising function, which keeps the
order that frames depend on.
"""

import bisect
import io
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from av.container import InputContainer, OutputContainer
from PIL import Image

from pipeline.errors import CutlineError, one_line
from preprocessing.video.container import open_container, picture_stream
from preprocessing.video.movie import Movie
from tracks.narration.mixing import RATE
from tracks.narration.privacy import (
    bare_picture,
    harmless_tags,
    is_font,
    packet_cleaner,
)
from tracks.speech.subtitles import is_telemetry, read_streams

log = logging.getLogger("cutline")
FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_TITLE = "Audio description"
_BITS_A_SECOND = 160_000
_FLAGS = av.stream.Disposition
_QUICKTIME = ("mp4", "mov")
_SHAPE_TOLERANCE = 0.01  # A header rounds the picture's width to whole pixels.
_SHAPE_FILTERS = {
    "h264": "h264_metadata=sample_aspect_ratio={pixel}",
    "hevc": "hevc_metadata=sample_aspect_ratio={pixel}",
    "mpeg2video": "mpeg2_metadata=display_aspect_ratio={frame}",
}


class _Clock:
    """From the original file's seconds to the new one's. `holds` are (player's second, length)."""

    def __init__(self, zero: float, holds: Sequence[tuple[float, float]]) -> None:
        self._zero, self._times = zero, [time for time, _ in holds]
        self._delays = [0.0, *itertools.accumulate(seconds for _, seconds in holds)]

    def moved(self, stamp: int, tick: Any, is_end: bool = False) -> int:
        """Returns the new timestamp. A frame that begins just at a hold is the one that is held."""
        time = float(stamp * tick) - self._zero + (1e-3 if is_end else -1e-3)
        delay: float = self._delays[bisect.bisect(self._times, time)] - self._zero
        return stamp + round(delay / float(tick))


def check_format(movie: Movie, out: Path) -> None:
    """Raises CutlineError unless the picture can be copied into a file called `out`."""
    if out.suffix.lower() not in FORMATS:
        raise CutlineError(f"{out}: end the narrated video's name in {', '.join(FORMATS)}")
    if any(movie.timing.shifts):
        raise CutlineError(
            f"{movie.path}: its clock leaps, so its picture cannot be copied as it is; "
            "rewrite it first, as with ffmpeg -i IN -c copy OUT.mkv"
        )
    kind = FORMATS[out.suffix.lower()]
    with picture_stream(movie.path) as (_, picture), av.open(io.BytesIO(), "w", kind) as output:
        codec = _codec(picture)
        is_reordered = codec in ("h264", "hevc") and picture.codec_context.has_b_frames
        if is_reordered and not movie.timing.stamped:
            raise CutlineError(
                f"{movie.path}: does not say in which order its frames are shown, so they cannot "
                "be copied; convert it first, as with ffmpeg -i IN OUT.mp4"
            )
        if not _fits(picture, output):
            raise CutlineError(
                f"{out}: this format cannot hold the picture's codec, {codec}; end the name in .mkv"
            )
        if _loses_pixel_shape(picture, output) and codec not in _SHAPE_FILTERS:
            raise CutlineError(
                f"{out}: Cutline cannot keep the shape of this video's pixels in that format; "
                "end the name in .mp4 or .mov"
            )


def write(
    movie: Movie,
    draft: Path,
    kind: str,
    described: Iterable[np.ndarray],
    holds: Sequence[tuple[float, float]],
    language: str,
) -> None:
    """Writes the video with `described`, pieces [2, n] at `RATE`, as its last soundtrack.

    With `holds` it is the only one, since the others would fall out of step. `kind` is one of
    the `FORMATS`. Data streams, such as a camera's telemetry, are never copied.
    """
    clock = _Clock(movie.zero, holds)
    # FFmpeg counts the boxes for Dolby Vision and for spherical video as unofficial.
    options = {"strict": "unofficial"}
    with (
        picture_stream(movie.path) as (source, picture),
        draft.open("w+b") as file,
        av.open(file, "w", kind, container_options=options) as output,
    ):
        sounds = [] if holds else list(source.streams.audio)
        copies = _copies([picture, *sounds, *_subtitles(source, movie.path)], output, movie.path)
        cleaned = _set_up_picture(picture, copies[picture.index], output)
        track = _described_track(
            output, language, [c for c in copies.values() if c.type == "audio"]
        )
        output.metadata.update(harmless_tags(source.metadata))
        _copy_chapters(source, output, clock)
        output.mux(_copy_attachments(source, output, movie.path))
        pieces = _encoded(described, track)
        reached = 0.0
        for packet in _packets(source, copies):
            copy = copies[packet.stream.index]
            _retime(packet, clock)
            due = float((packet.pts if packet.dts is None else packet.dts) * packet.time_base)
            while reached < due and (narration := next(pieces, None)):
                reached = float(narration.pts * narration.time_base)
                output.mux(narration)
            for copied in cleaned(packet) if copy.type == "video" else [packet]:
                copied.stream = copy
                output.mux(copied)
        for narration in pieces:
            output.mux(narration)


def _codec(stream: Any) -> str:
    return str(stream.codec_context.codec.canonical_name) if stream.codec_context else "unknown"


def _fits(stream: Any, output: OutputContainer) -> bool:
    return stream.codec_context is not None and stream.codec_context.name in output.supported_codecs


def _leave_out(video: Path, what: str, reason: str = "does not fit this format") -> None:
    log.warning("warning: %s", one_line(f"{video}: its {what} {reason}, and is left out"))


def _subtitles(source: InputContainer, video: Path) -> Iterator[Any]:
    """Yields the subtitle streams, but for those in which a camera logs its position."""
    cues = read_streams(video)
    for number, stream in enumerate(source.streams.subtitles, 1):
        texts = [cue.text for cue in cues.get(stream.index, ())]
        if stream.disposition & _FLAGS.metadata or is_telemetry(texts):
            _leave_out(video, f"subtitle track {number}", "holds a camera's readings")
        else:
            yield stream


def _copies(streams: Iterable[Any], output: OutputContainer, video: Path) -> dict[int, Any]:
    """Returns the new file's stream for the index of each that it can hold."""
    copies = {}
    for stream in streams:
        if not _fits(stream, output):
            _leave_out(video, f"{stream.type} track in {_codec(stream)}")
            continue
        copies[stream.index] = copy = output.add_stream_from_template(stream, opaque=True)
        copy.metadata.update(harmless_tags(stream.metadata))
        copy.disposition = stream.disposition.value
    return copies


def _set_up_picture(picture: Any, copy: Any, output: OutputContainer) -> Callable[[Any], list[Any]]:
    """Gives `copy` the tag and the shape of `picture`. Returns the filter for its packets."""
    codec, shape, reshaper = _codec(picture), picture.sample_aspect_ratio, None
    if output.format.name in _QUICKTIME:
        is_tagged = "mov" in picture.container.format.name.split(",")
        if is_tagged and (output.format.name == "mov" or codec in ("h264", "hevc")):
            copy.codec_context.codec_tag = picture.codec_context.codec_tag
        elif codec == "hevc":  # Apple's players refuse FFmpeg's default, hev1.
            copy.codec_context.codec_tag = "hvc1"
    if _loses_pixel_shape(picture, output):
        frame = shape * Fraction(picture.width, picture.height)
        wanted = _SHAPE_FILTERS[codec].format(pixel=shape, frame=frame)
        reshaper = BitStreamFilterContext(wanted, picture, copy)
        copy.codec_context.codec_tag = "\0\0\0\0"
    if shape:
        copy.codec_context.sample_aspect_ratio = shape
    clean = packet_cleaner(picture.codec_context)

    def filtered(packet: Any) -> list[Any]:
        if clean and (bare := clean(data := bytes(packet))) != data:
            packet = _with_data(packet, bare)
        packets = reshaper.filter(packet) if reshaper else [packet]
        for one in packets:
            one.time_base = picture.time_base
        return packets

    return filtered


def _loses_pixel_shape(picture: Any, output: OutputContainer) -> bool:
    """PyAV cannot state the pixels' shape in Matroska's header, so there the stream must."""
    stated, coded = picture.sample_aspect_ratio or 1, picture.codec_context.sample_aspect_ratio or 1
    return output.format.name not in _QUICKTIME and abs(stated / coded - 1) > _SHAPE_TOLERANCE


def _with_data(packet: Any, data: bytes) -> Any:
    changed: Any = av.Packet(data)
    for name in ("pts", "dts", "duration", "is_keyframe"):
        setattr(changed, name, getattr(packet, name))
    for side_data in packet.iter_sidedata():
        changed.set_sidedata(side_data)
    return changed


def _copy_attachments(source: InputContainer, output: OutputContainer, video: Path) -> list[Any]:
    """Copies fonts, and covers without their metadata. Returns the packets that MP4 needs."""
    packets = []
    for name, mimetype, data in _attachments(source, video):
        picture = bare_picture(data)
        if not (picture or is_font(data)):
            _leave_out(video, f"attachment {name}", "may be private, being no picture or font")
        elif output.format.name == "matroska":
            if picture and mimetype != f"image/{picture[1]}":
                name, mimetype = f"{Path(name).stem}.{picture[1]}", f"image/{picture[1]}"
            output.add_attachment(name, mimetype, picture[0] if picture else data)
        elif output.format.name == "mp4" and picture:
            packets.append(_cover_packet(output, *picture))
        else:
            _leave_out(video, f"attachment {name}")
    return packets


def _attachments(source: InputContainer, video: Path) -> Iterator[tuple[str, str, bytes]]:
    """Yields (file name, media type, content). FFmpeg gives a cover as a stream of one packet."""
    stream: Any
    for stream in source.streams:
        tags = {name.lower(): text for name, text in stream.metadata.items()}
        if stream.type == "attachment":
            data = stream.data
        elif stream.disposition & _FLAGS.attached_pic:
            with open_container(video) as again:
                data = bytes(next(again.demux(again.streams[stream.index])))
        else:
            continue
        yield tags.get("filename", "cover"), tags.get("mimetype", "application/octet-stream"), data


def _cover_packet(output: OutputContainer, data: bytes, kind: str) -> Any:
    width, height = Image.open(io.BytesIO(data)).size
    codec = "mjpeg" if kind == "jpeg" else kind
    stream: Any = output.add_mux_stream(codec, width=width, height=height)
    stream.disposition = _FLAGS.attached_pic.value
    packet: Any = av.Packet(data)
    packet.stream, packet.pts, packet.dts, packet.time_base = stream, 0, 0, Fraction(1, RATE)
    return packet


def _described_track(output: OutputContainer, language: str, others: Sequence[Any]) -> Any:
    """Adds the new soundtrack, marked so that players offer it to those who want descriptions."""
    codec = "libopus" if output.format.name == "webm" else "aac"
    track: Any = output.add_stream(codec, RATE, layout="stereo", bit_rate=_BITS_A_SECOND)
    track.metadata.update(title=_TITLE, handler_name=_TITLE, language=language)
    flags = _FLAGS.visual_impaired | _FLAGS.descriptions
    track.disposition = (flags if others else flags | _FLAGS.default).value
    if others and not any(other.disposition & _FLAGS.default for other in others):
        others[0].disposition = (others[0].disposition | _FLAGS.default).value
    return track


def _copy_chapters(source: InputContainer, output: OutputContainer, clock: _Clock) -> None:
    chapters = source.chapters()
    for chapter in chapters:
        chapter["metadata"] = harmless_tags(chapter["metadata"])
        chapter["start"] = max(0, clock.moved(chapter["start"], chapter["time_base"]))
        chapter["end"] = max(chapter["start"], clock.moved(chapter["end"], chapter["time_base"]))
    output.set_chapters(chapters)


def _packets(source: InputContainer, copies: dict[int, Any]) -> Iterator[Any]:
    """Yields packets as far as the file can be read. Opening it has warned of any damage."""
    with suppress(av.FFmpegError, IndexError):
        for packet in source.demux([source.streams[index] for index in copies]):
            if packet.size and (packet.pts is not None or packet.dts is not None):
                yield packet


def _retime(packet: Any, clock: _Clock) -> None:
    tick, shown = packet.time_base, packet.dts if packet.pts is None else packet.pts
    packet.pts = clock.moved(shown, tick)
    if packet.dts is not None:
        packet.dts = clock.moved(packet.dts, tick)
    if packet.duration and packet.stream.type == "video":
        packet.duration = clock.moved(shown + packet.duration, tick, is_end=True) - packet.pts


def _encoded(pieces: Iterable[np.ndarray], track: Any) -> Iterator[Any]:
    position = 0
    for piece in pieces:
        if piece.size:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(piece, "f4"), "fltp", "stereo")
            frame.sample_rate, frame.pts, frame.time_base = RATE, position, Fraction(1, RATE)
            position += frame.samples
            yield from track.encode(frame)
    yield from track.encode(None)
