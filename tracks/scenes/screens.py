"""Tells a screen that holds little but text from a picture, without any network."""

import numpy as np
from PIL import Image

from tracks.models import Clip

_FRAMES = 2  # So that a scene which only starts or ends on such a screen is still described.
_SIDE = 960  # Pixels, to which the longer side is scaled. An editor's type is then about 10 high.
_EDGE = 32  # Of 255: the least step from a letter to its ground.
_FLAT = 2  # Of 255. Compression moves a plain ground by no more.
_WORD_HEIGHTS = range(5, 25)  # Pixels. Taller shapes are titles or drawings.
_MIN_WORDS = 40  # A slide has fewer, and may have a figure that is worth describing.
_MIN_GROUND_SHARE = 0.5  # Of the picture. Even dense type leaves more of it plain.
_MIN_PLAIN_SHARE = 0.8  # Of the picture, that is words or plain ground. A photograph is neither.


def shows_only_text(clip: Clip) -> bool:
    """Whether a clip shows many words on a plain ground, as of an editor or a document."""
    return all(map(is_screen_of_text, clip.video.pictures(clip.times(_FRAMES))))


def is_screen_of_text(picture: Image.Image) -> bool:
    scale = _SIDE / max(picture.size)
    size = max(2, round(picture.width * scale)), max(2, round(picture.height * scale))
    grey = np.asarray(picture.convert("L").resize(size, Image.Resampling.BILINEAR), np.int16)
    across, down = (np.abs(np.diff(grey, axis=n, append=grey.take([-1], n))) for n in (1, 0))
    is_plain = np.maximum(across, down) <= _FLAT
    if is_plain.mean() < _MIN_GROUND_SHARE:
        return False
    from scipy import ndimage  # Slow to import, and most videos never need it.

    shapes, _ = ndimage.label(ndimage.binary_closing(across > _EDGE, np.ones((2, 7), bool)))
    words = 0
    for rows, columns in ndimage.find_objects(shapes):
        height, width = rows.stop - rows.start, columns.stop - columns.start
        if height in _WORD_HEIGHTS and width >= 2 * height:
            is_plain[max(0, rows.start - 3) : rows.stop + 3, columns] = True
            words += 1
    return words >= _MIN_WORDS and bool(is_plain.mean() >= _MIN_PLAIN_SHARE)
