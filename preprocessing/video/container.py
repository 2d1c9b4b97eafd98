"""Opens a file with FFmpeg, and says what is wrong with one that cannot be read."""

import errno
import itertools
import logging
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from traceback import walk_tb

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from pipeline.errors import CutlineError, VideoError, one_line

# By Pillow's names. Asking Pillow itself would import all its plug-ins for every video.
_PICTURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])",
    "HEIF": rb"....ftyp(hei[cxms]|mif[12])",
}

log = logging.getLogger("cutline")

MAX_PIXELS = 8192 * 4608
# Playlists, concat scripts and manifests name other files and addresses, so only self-contained
# formats are listed. The sound formats are here for their speech.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,gif,ogg,flv,asf,mxf,nut,h264,hevc,m4v,ivf,dv"
_RARER_FORMATS = "yuv4mpegpipe,obu,mjpeg,mpjpeg,rm,wtv,gxf"
_DECODERS = ("av", "PIL", "pillow_heif")
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EDQUOT)
_COVER_CODECS = ("mjpeg", "png")
_PACKETS_COMPARED = 600  # Enough to tell a moving stream from a few stills.
_OPTIONS = {
    "format_whitelist": f"{_FORMATS},{_RARER_FORMATS},mp3,wav,flac,aac,aiff",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_PIXELS),
}


def picture_format(path: Path) -> str | None:
    """Returns the format of a still or animated picture, or None for all else, GIF included."""
    with path.open("rb") as file:
        head = file.read(64)
    return next((name for name, start in _PICTURES.items() if re.match(start, head, re.S)), None)


def is_page(path: Path) -> bool:
    return _head(path).startswith((b"<!doctype html", b"<html", b"<head", b"<body", b"<?xml"))


def is_text(path: Path) -> bool:
    """Returns whether the file is empty, or starts as text in any encoding does."""
    with path.open("rb") as file:
        head = file.read(4096)
    return head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or not re.search(rb"[\0-\x08]", head)


def what_is(path: Path, expected: str) -> str:
    """Returns words for a file that is not the `expected` kind, judged by its first bytes."""
    head = _head(path)
    if is_page(path):
        return f"an HTML or XML page, not a {expected}; its download probably failed"
    if head.startswith((b"#extm3u", b"ffconcat", b"[playlist]")):
        return f"a playlist, not a {expected}; name the files themselves"
    if head.startswith(b"version https://git-lfs"):
        return f"a Git LFS pointer, not a {expected}; run git lfs pull"
    if head[4:8] == b"ftyp":
        return "an MP4 or MOV file without a readable index; it is probably cut off"
    return f"not a {expected} in a format that can be read"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512).lower().lstrip(b"\xef\xbb\xbf \t\r\n")


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turns what an odd file can cause into a VideoError, so that a batch outlives it.

    A wrong call, a missing package and a lack of memory or descriptors pass unchanged.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, CutlineError) or is_machine_fault(error):
            raise
        if isinstance(error, OSError) or _is_from_a_decoder(error):
            cause = getattr(error, "strerror", None) or f"cannot be decoded ({error!r})"
        elif isinstance(error, ArithmeticError | LookupError | ValueError):
            cause = f"a fault in Cutline stopped its reading ({error!r}); the file may be healthy"
        else:
            raise
        raise VideoError(f"{path}: {cause}") from error


def is_machine_fault(error: Exception) -> bool:
    """Returns whether any other file would have failed too."""
    if isinstance(error, av.FFmpegError):  # A damaged header may ask for absurd amounts of memory.
        return error.errno in _EXHAUSTED and error.errno != errno.ENOMEM
    return isinstance(error, MemoryError | ImportError) or getattr(error, "errno", 0) in _EXHAUSTED


def _is_from_a_decoder(error: Exception) -> bool:
    """Decoders raise errors of every type on odd files, so the place counts and not the type."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    # Compiled code has no module's name, but a path that starts with its package.
    places = (frame.f_globals.get("__name__") or frame.f_code.co_filename for frame in frames)
    return any(re.split(r"[./\\]", place)[0] in _DECODERS for place in places)


def warn_of_damage(path: Path, sign: str) -> str:
    """Logs the warning, and returns its words."""
    words = f"truncated or damaged ({sign}); using what decodes"
    log.warning("warning: %s: %s", one_line(path), words)
    return words


@contextmanager
def picture_stream(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    with open_container(path) as container:
        yield container, _main_stream(path, container)


def decoder_for(stream: VideoStream) -> VideoCodecContext:
    """Returns the stream's decoder, or libvpx's, which alone reads WebM's transparency."""
    codec = stream.codec_context
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and codec.name in ("vp8", "vp9"):
        codec = VideoCodecContext.create("libvpx" if codec.name == "vp8" else "libvpx-vp9", "r")
    codec.options = {"max_pixels": str(MAX_PIXELS)}
    return codec


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Opens the file, and lets FFmpeg open nothing else."""
    kind = "mjpeg" if picture_format(path) == "JPEG" else None
    # An open file, since FFmpeg would read a name with a colon in it as an address.
    with path.open("rb") as file:
        try:
            container = av.open(file, "r", kind, options=_OPTIONS, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise VideoError(f"{path}: {what_is(path, 'video')}") from error
        with container:
            yield container


def picture_streams(container: InputContainer) -> list[VideoStream]:
    cover = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & cover]


def _main_stream(path: Path, container: InputContainer) -> VideoStream:
    streams = picture_streams(container)
    if not streams:
        holds = "sound only" if container.streams.audio else "no pictures"
        raise VideoError(f"{path}: holds {holds}, with no video stream")
    streams = [s for s in streams if s.codec_context is not None]
    if not streams:
        raise VideoError(f"{path}: its video codec is not one that FFmpeg decodes")
    stream = streams[0] if len(streams) == 1 else _moving_stream(path, streams)
    if stream.width * stream.height > MAX_PIXELS:
        raise VideoError(
            f"{path}: {stream.width}x{stream.height} is over the limit of {MAX_PIXELS:,} pixels"
        )
    return stream


def _moving_stream(path: Path, streams: list[VideoStream]) -> VideoStream:
    """Returns the video among cover art and a motion photo's stills, which have few frames."""
    frames: Counter[int] = Counter()
    with open_container(path) as container, suppress(av.FFmpegError, IndexError):
        packets = container.demux([container.streams[stream.index] for stream in streams])
        for packet in itertools.islice(packets, _PACKETS_COMPARED):
            frames[packet.stream.index] += packet.size > 0
    counts = [stream.frames or frames[stream.index] for stream in streams]
    moving = [s for s, count in zip(streams, counts, strict=True) if 4 * count >= max(counts)]

    def rank(stream: VideoStream) -> tuple[bool, bool, bool, int]:
        is_default = bool(stream.disposition & av.stream.Disposition.default)
        may_be_cover = stream.codec_context.name in _COVER_CODECS
        return stream.frames != 1, not may_be_cover, is_default, stream.width

    return max(moving, key=rank)
