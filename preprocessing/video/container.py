"""Opens a video file's picture stream, and lets FFmpeg open nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from pipeline.errors import VideoError
from preprocessing.video.file_types import what_is

MAX_PIXELS = 8192 * 4608
# Playlists, concat scripts and manifests name other files and addresses, so only self-contained
# formats are listed. The sound formats are here so that the error can say what the file is.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,gif,ogg,flv,asf,mxf,nut,h264,hevc,m4v,ivf,dv"
_ART = ("mjpeg", "png")
_OPTIONS = {
    "format_whitelist": f"{_FORMATS},yuv4mpegpipe,mp3,wav,flac,aac,aiff",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_PIXELS),
}


@contextmanager
def picture_stream(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    # An open file, since FFmpeg would read a name with a colon in it as an address.
    with path.open("rb") as file:
        try:
            container = av.open(file, "r", options=_OPTIONS, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise VideoError(f"{path}: {what_is(path, 'video')}") from error
        with container:
            yield container, _main_stream(path, container)


def _main_stream(path: Path, container: InputContainer) -> VideoStream:
    cover = av.stream.Disposition.attached_pic
    streams = [s for s in container.streams.video if not s.disposition & cover]
    if not streams:
        holds = "sound only" if container.streams.audio else "no pictures"
        raise VideoError(f"{path}: holds {holds}, with no video stream")
    streams = [s for s in streams if s.codec_context is not None]
    if not streams:
        raise VideoError(f"{path}: its video codec is not one that FFmpeg decodes")
    # Unflagged cover art is a stream of one frame.
    stream = max(streams, key=lambda s: (s.frames != 1, s.codec_context.name not in _ART, s.width))
    if stream.width * stream.height > MAX_PIXELS:
        raise VideoError(
            f"{path}: {stream.width}x{stream.height} is over the limit of {MAX_PIXELS:,} pixels"
        )
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    return stream
