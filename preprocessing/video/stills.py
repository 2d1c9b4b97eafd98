"""Pictures read as videos: a still, a folder of numbered frames, or an animation."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pipeline.errors import VideoError
from preprocessing.video.container import (
    blamed_on,
    is_machine_fault,
    picture_format,
    warn_of_damage,
    what_is,
)
from preprocessing.video.display import on_ground
from preprocessing.video.filenames import IMAGE_SUFFIXES, videos_below
from preprocessing.video.protocol import Glimpse, glimpses_of

MAX_PIXELS = 80_000_000
_LARGEST_FRAME = 16 << 20  # Bytes, in a Motion JPEG stream.
_NEXT_JPEG = re.compile(rb"\xff\xd9[\0\r\n\xff]{0,4096}(\xff\xd8\xff)")

FRAME_RATE = 25.0  # A folder states none.

_DEFAULT_DELAY = 100  # Milliseconds that browsers show a frame whose own time is zero.


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Yields the picture with only its header read."""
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
            if is_machine_fault(error):
                raise
            raise VideoError(f"{path}: the image cannot be decoded ({error})") from error


def as_shown(image: Image.Image) -> Image.Image:
    """Returns the current frame: RGB, upright, opaque, and without the file's metadata."""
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
    """Returns whether a second JPEG of the same size follows, which is no depth or gain map."""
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


def is_still(path: Path) -> bool:
    """Returns whether the file starts as a picture does. It may yet be animated."""
    return picture_format(path) is not None


class Stills:
    start = 0.0
    damage: str | None = None

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self.timestamps = np.arange(len(paths)) / FRAME_RATE
        self.duration = len(paths) / FRAME_RATE

    @classmethod
    def in_folder(cls, folder: Path) -> "Stills":
        if video := next(videos_below(folder), None):
            raise VideoError(
                f"{folder}: a folder of videos, such as {video.relative_to(folder)}, not of one "
                "clip's frames; add --recursive to take each video in it"
            )
        paths = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
        if not paths:
            raise VideoError(f"{folder}: a folder with no frames (JPEG or PNG files) in it")
        return cls(sorted(paths, key=_natural_order))

    def pictures(self, times: Iterable[float], reduced: bool = False) -> Iterator[Image.Image]:
        for time in times:
            yield _read(self.paths[min(int(time * FRAME_RATE + 1e-6), len(self.paths) - 1)])

    def glimpses(self, side: int, first: int = 0) -> Iterator[Glimpse]:
        return glimpses_of(self.pictures(self.timestamps[first:]), side)


def _natural_order(path: Path) -> list[int | str]:
    return [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", path.name.lower())]


def _read(path: Path) -> Image.Image:
    with opened(path) as image, decoding(path):
        return as_shown(image)


class Animation:
    """An animated WebP, PNG or AVIF picture."""

    start = 0.0

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: str | None = None
        lengths: list[float] = []
        with opened(path) as image:
            # A PNG may begin with a picture for viewers that cannot play it.
            self._first = int(bool(image.info.get("default_image")))
            for number in range(self._first, getattr(image, "n_frames", 1)):
                try:
                    with decoding(path):
                        image.seek(number)
                        image.load()  # Only then is the frame's length known.
                except VideoError:
                    if not lengths:
                        raise
                    self.damage = warn_of_damage(path, "its end cannot be read")
                    break
                lengths.append(image.info.get("duration") or _DEFAULT_DELAY)
        self.timestamps = np.cumsum([0, *lengths[:-1]]) / 1000
        self.duration = sum(lengths) / 1000

    def pictures(self, times: Iterable[float], reduced: bool = False) -> Iterator[Image.Image]:
        with opened(self.path) as image:
            for time in times:
                number = max(0, int(self.timestamps.searchsorted(time + 1e-6, "right")) - 1)
                with decoding(self.path):
                    image.seek(self._first + number)
                    picture = as_shown(image)
                yield picture

    def glimpses(self, side: int, first: int = 0) -> Iterator[Glimpse]:
        return glimpses_of(self.pictures(self.timestamps[first:]), side)
