"""Says what a file is from its first bytes, whatever its name claims."""

import itertools
import logging
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from pipeline.errors import VideoError, one_line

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


def picture_format(path: Path) -> str | None:
    """The format of a still or animated picture. None for all else, GIF included."""
    with path.open("rb") as file:
        head = file.read(64)
    return next((name for name, start in _PICTURES.items() if re.match(start, head, re.S)), None)


def is_page(path: Path) -> bool:
    return _head(path).startswith((b"<!doctype html", b"<html", b"<head", b"<body", b"<?xml"))


def is_text(path: Path) -> bool:
    """Whether the file is empty, or starts as text in any encoding does."""
    with path.open("rb") as file:
        head = file.read(4096)
    return head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or not re.search(rb"[\0-\x08]", head)


def what_is(path: Path, expected: str) -> str:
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


# JOINED Keeps whatever goes wrong in one file that file's error or warning.
log = logging.getLogger("cutline")


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Decoders raise errors of every type on odd files, and a batch must outlive them all."""
    try:
        yield
    except VideoError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"cannot be decoded ({error!r})"
        raise VideoError(f"{path}: {cause}") from error


def warn_of_damage(path: Path, sign: str) -> str:
    """Logs the warning, and returns its words."""
    words = f"truncated or damaged ({sign}); using what decodes"
    log.warning("warning: %s: %s", one_line(path), words)
    return words


# JOINED Opens a video file's picture stream, and lets FFmpeg open nothing else.
MAX_PIXELS = 8192 * 4608
# Playlists, concat scripts and manifests name other files and addresses, so only self-contained
# formats are listed. The sound formats are here for their speech.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,gif,ogg,flv,asf,mxf,nut,h264,hevc,m4v,ivf,dv"
_RARER_FORMATS = "yuv4mpegpipe,obu,mjpeg,mpjpeg,rm,wtv,gxf"
_ART = ("mjpeg", "png")
_PACKETS_COMPARED = 600
_OPTIONS = {
    "format_whitelist": f"{_FORMATS},{_RARER_FORMATS},mp3,wav,flac,aac,aiff",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_PIXELS),
}


@contextmanager
def picture_stream(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    with open_container(path) as container:
        yield container, _main_stream(path, container)


def decoder_for(stream: VideoStream) -> VideoCodecContext:
    """WebM keeps transparency beside the picture, where only libvpx's decoders look for it."""
    codec = stream.codec_context
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and codec.name in ("vp8", "vp9"):
        codec = VideoCodecContext.create("libvpx" if codec.name == "vp8" else "libvpx-vp9", "r")
    codec.options = {"max_pixels": str(MAX_PIXELS)}
    return codec


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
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
    stream = streams[0] if len(streams) == 1 else _best(path, streams)
    if stream.width * stream.height > MAX_PIXELS:
        raise VideoError(
            f"{path}: {stream.width}x{stream.height} is over the limit of {MAX_PIXELS:,} pixels"
        )
    return stream


def _best(path: Path, streams: list[VideoStream]) -> VideoStream:
    """Unflagged cover art and a motion photo's stills are tracks too, but of far fewer frames."""
    frames: Counter[int] = Counter()
    with open_container(path) as container, suppress(av.FFmpegError, IndexError):
        packets = container.demux([container.streams[stream.index] for stream in streams])
        for packet in itertools.islice(packets, _PACKETS_COMPARED):
            frames[packet.stream.index] += packet.size > 0
    counts = [stream.frames or frames[stream.index] for stream in streams]
    moving = [s for s, count in zip(streams, counts, strict=True) if 4 * count >= max(counts)]

    def rank(stream: VideoStream) -> tuple[bool, bool, bool, int]:
        is_default = bool(stream.disposition & av.stream.Disposition.default)
        return stream.frames != 1, stream.codec_context.name not in _ART, is_default, stream.width

    return max(moving, key=rank)
