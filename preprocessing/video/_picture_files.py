"""Opens picture files with Pillow, and tells those that move from those that do not."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pipeline.errors import VideoError
from preprocessing.video._faults import blamed_on
from preprocessing.video._transparency import on_ground
from preprocessing.video.file_types import picture_format, what_is

MAX_PIXELS = 80_000_000
_LARGEST_FRAME = 16 << 20  # Bytes, in a Motion JPEG stream.
_NEXT_JPEG = re.compile(rb"\xff\xd9[\0\r\n\xff]{0,4096}(\xff\xd8\xff)")


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The picture with only its header read."""
    too_large = VideoError(f"{path}: larger than the limit of {MAX_PIXELS:,} pixels")
    with decoding(path):
        if (kind := picture_format(path)) is None:
            raise VideoError(f"{path}: {what_is(path, 'picture')}")
        if kind == "HEIF":
            import pillow_heif

            pillow_heif.register_heif_opener()
        try:
            image = Image.open(path, formats=[kind])
        except Image.DecompressionBombError:
            raise too_large from None
    with image:
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        yield image


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    with blamed_on(path):
        try:
            yield
        except (OSError, ValueError, SyntaxError, EOFError) as error:
            raise VideoError(f"{path}: the image cannot be decoded ({error})") from error


def as_shown(image: Image.Image) -> Image.Image:
    """The current frame: RGB, upright, opaque, and without the file's metadata."""
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white.
        levels, clear = np.asarray(upright), upright.info.get("transparency")
        upright = Image.fromarray((levels >> 8).astype(np.uint8))
        if clear is not None:
            upright.putalpha(Image.fromarray(levels != clear))
    if upright.has_transparency_data:
        layered = upright.convert("RGBA")
        shown = on_ground(layered.convert("RGB"), layered.getchannel("A"))
    else:
        shown = upright.convert("RGB")
    shown.info.clear()  # Pillow would write some of it into every picture made from this one.
    return shown


def is_animated(path: Path) -> bool:
    """The pages of a TIFF and the shots of a burst are no animation."""
    if picture_format(path) not in ("PNG", "WEBP", "AVIF"):
        return False
    with opened(path) as image:
        return bool(getattr(image, "is_animated", False))


def is_motion_jpeg(path: Path) -> bool:
    """Whether a second JPEG of the same size follows the first, and is not its depth or gain."""
    if picture_format(path) != "JPEG":
        return False
    with opened(path) as first, path.open("rb") as file:
        data = b"" if "mp" in first.info else file.read(_LARGEST_FRAME)
        if not (found := _NEXT_JPEG.search(data)):
            return False
        try:
            second = Image.open(io.BytesIO(data[found.start(1) :]), formats=["JPEG"])
        except (OSError, Image.DecompressionBombError):
            return False
        return (second.size, second.mode) == (first.size, first.mode)
