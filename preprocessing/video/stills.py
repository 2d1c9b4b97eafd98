"""A still image, or a folder of numbered frames, read as a video."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pipeline.errors import VideoError
from preprocessing.video.filenames import IMAGE_SUFFIXES

FRAME_RATE = 25.0  # A folder states none.
MAX_PIXELS = 80_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF")


def is_still(path: Path) -> bool:
    try:
        Image.open(path, formats=_FORMATS).close()
    except UnidentifiedImageError:
        return False
    except (Image.DecompressionBombError, ValueError, SyntaxError):
        pass  # An image, though not a usable one: reading it says why.
    return True


class Stills:
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self.timestamps = np.arange(len(paths)) / FRAME_RATE
        self.duration = len(paths) / FRAME_RATE

    @classmethod
    def in_folder(cls, folder: Path) -> "Stills":
        paths = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
        if not paths:
            raise VideoError(f"{folder}: a folder with no frames (JPEG or PNG files) in it")
        return cls(sorted(paths, key=_natural_order))

    def pictures(self, times: Iterable[float]) -> Iterator[Image.Image]:
        for time in times:
            yield _read(self.paths[min(int(time * FRAME_RATE + 1e-6), len(self.paths) - 1)])


def _natural_order(path: Path) -> list[int | str]:
    return [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", path.name.lower())]


def _read(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white.
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return upright.convert("RGB")
    except Image.DecompressionBombError:
        raise VideoError(f"{path}: larger than the limit of {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise VideoError(f"{path}: the image cannot be decoded ({error})") from error
