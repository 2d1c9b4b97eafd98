"""What a copy of a video may keep of all that is neither its picture nor its sound.

Cameras store their position and serial number in tags, in the metadata of pictures, and between
the slices of the video stream, under names that each maker invents. So only what is known to be
harmless is kept.
"""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from PIL import Image

# What a person types to name a work or a track, and what a player needs to show it rightly.
_HARMLESS_TAGS = {
    *("title", "artist", "album", "album_artist", "composer", "director", "genre", "copyright"),
    *("show", "season_number", "episode_id", "episode_sort", "track", "disc", "synopsis"),
    *("language", "name", "handler_name", "timecode", "alpha_mode", "stereo_mode"),
}
_FONT_SIGNATURES = (b"\0\1\0\0", b"OTTO", b"ttcf", b"true", b"wOFF", b"wOF2")

_JPEG_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_JPEG_START, _JPEG_END, _JPEG_SCAN, _JPEG_COMMENT = 0xD8, 0xD9, 0xDA, 0xFE
_JPEG_APPLICATION = range(0xE0, 0xF0)
_JPEG_RENDERING = (b"JFIF\0", b"AVI1", b"ICC_PROFILE\0", b"Adobe")  # Colours and field order.
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_RENDERING = b"IHDR PLTE IDAT IEND tRNS gAMA cHRM sRGB iCCP cICP sBIT pHYs".split()

# H.264 and HEVC streams are made of NAL units. Those called SEI hold messages beside the picture.
_SEI_USER_DATA = 5
_ENCODER_UUIDS = (  # x264's and x265's notes of their versions, by which decoders avoid old bugs.
    bytes.fromhex("dc45e9bde6d948b7962cd820d923eeef"),
    bytes.fromhex("2ca2de09b51747dbbb55a4fe7fc2fc4e"),
)
_H264_SEI, _H264_UNSPECIFIED = (6,), (0, *range(24, 32))
_HEVC_SEI, _HEVC_UNSPECIFIED = (39, 40), range(48, 62)  # 62 and 63 are Dolby Vision's.


def harmless_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Returns those of a file's, a stream's or a chapter's tags that may be published."""
    return {name: text for name, text in tags.items() if name.lower() in _HARMLESS_TAGS}


def is_font(data: bytes) -> bool:
    return data.startswith(_FONT_SIGNATURES)


def bare_picture(data: bytes) -> tuple[bytes, str] | None:
    """Returns a picture file with no metadata, and "jpeg" or "png". None if it is no picture.

    JPEG and PNG keep their compressed pixels. Other formats become PNG.
    """
    try:
        with Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "WEBP", "GIF", "BMP"]) as image:
            if image.format in ("JPEG", "MPO"):
                return _bare_jpeg(data), "jpeg"
            if image.format != "PNG":
                image.convert("RGBA").save(converted := io.BytesIO(), "PNG")
                data = converted.getvalue()
    except (OSError, Image.DecompressionBombError):
        return None
    return _bare_png(data), "png"


def packet_cleaner(codec: Any) -> Callable[[bytes], bytes] | None:
    """Returns a function that takes a camera's notes out of a packet, if `codec` has room for any.

    The picture that the packet decodes to does not change.
    """
    if codec.name == "mjpeg":
        return _bare_jpeg
    if codec.name == "png":
        return _bare_png
    if codec.name not in ("h264", "hevc"):
        return None
    is_hevc, settings = codec.name == "hevc", codec.extradata or b""
    if not settings.startswith(b"\1"):  # As broadcast: a start code precedes each unit.
        return lambda data: b"\0\0\1".join(
            bare
            for unit in data.split(b"\0\0\1")
            if (bare := _bare_unit(unit, is_hevc)) is not None
        )
    width = settings[21 if is_hevc else 4] % 4 + 1  # Bytes in the length before each unit.
    return lambda data: b"".join(
        len(bare).to_bytes(width) + bare
        for unit in _length_prefixed(data, width)
        if (bare := _bare_unit(unit, is_hevc)) is not None
    )


def _bare_jpeg(data: bytes) -> bytes:
    kept, position, is_in_scan = [], 0, False
    while found := _JPEG_MARKER.search(data, position):
        if is_in_scan:
            kept.append(data[position : found.start()])
        marker, position = found[0][1], found.end()
        if marker not in (_JPEG_START, _JPEG_END):
            position += int.from_bytes(data[position : position + 2])
        segment, is_in_scan = data[found.start() : position], marker == _JPEG_SCAN
        is_metadata = marker in _JPEG_APPLICATION or marker == _JPEG_COMMENT
        if not is_metadata or segment.startswith(_JPEG_RENDERING, 4):
            kept.append(segment)
        # An interlaced frame is two pictures. Anything else after the end is a maker's own.
        if marker == _JPEG_END and not data[position:].lstrip(b"\0").startswith(b"\xff\xd8"):
            break
    return b"".join(kept) + (data[position:] if is_in_scan else b"")


def _bare_png(data: bytes) -> bytes:
    kept, position = [_PNG_SIGNATURE], len(_PNG_SIGNATURE)
    while position < len(data):
        chunk = data[position : position + 12 + int.from_bytes(data[position : position + 4])]
        if chunk[4:8] in _PNG_RENDERING:
            kept.append(chunk)
        position += len(chunk)
    return b"".join(kept)


def _length_prefixed(data: bytes, width: int) -> Iterator[bytes]:
    position = 0
    while position < len(data):
        start = position + width
        position = start + int.from_bytes(data[position:start])
        yield data[start:position]


def _bare_unit(unit: bytes, is_hevc: bool) -> bytes | None:
    """Returns a NAL unit without user data, or None if it holds nothing else."""
    if not unit.strip(b"\0"):
        return unit
    kind, header = (unit[0] >> 1 & 63, unit[:2]) if is_hevc else (unit[0] & 31, unit[:1])
    if kind in (_HEVC_UNSPECIFIED if is_hevc else _H264_UNSPECIFIED):
        return None
    if kind not in (_HEVC_SEI if is_hevc else _H264_SEI):
        return unit
    messages = list(_sei_messages(unit[len(header) :].rstrip(b"\0").replace(b"\0\0\3", b"\0\0")))
    kept = [message for message, is_harmless in messages if is_harmless]
    if len(kept) == len(messages):
        return unit
    escaped = re.sub(rb"\0\0(?=[\0-\3])", b"\0\0\3", b"".join(kept) + b"\x80")
    return header + escaped if kept else None


def _sei_messages(data: bytes) -> Iterator[tuple[bytes, bool]]:
    """Yields each message, and whether its content is laid down by a standard or an encoder."""
    # Its type and its size are each the sum of bytes up to the first that is below 255.
    while found := re.match(rb"(\xff*[^\xff])(\xff*[^\xff])", data):
        kind, end = sum(found[1]), found.end() + sum(found[2])
        yield data[:end], kind != _SEI_USER_DATA or data.startswith(_ENCODER_UUIDS, found.end())
        data = data[end:]
