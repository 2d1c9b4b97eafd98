"""Tells a screen that holds little but text from a slide or a picture, without any network."""

import numpy as np
from PIL import Image

from tracks.models import Clip, View

_FRAMES = 2  # So that a scene which only starts or ends on such a screen is still described.
_SIDE = 960  # Pixels, to which the longer side is scaled. An editor's type is then about 10 high.
_GLANCE_ROWS = 32  # Enough to tell most pictures by, at a hundredth of the cost.
_EDGE = 32  # Of 255: the least step from a letter to its ground.
_FLAT = 2  # Of 255. Compression moves a plain ground by no more.
_WORD_HEIGHTS = range(5, 40)  # Pixels. Taller shapes are titles or drawings.
_HEADING_HEIGHT = 25  # Pixels. With a few words and a heading, it is a slide.
_FEW_WORDS = 5  # Fewer shapes of that size turn up in a drawing.
_MANY_WORDS = 40  # A slide has fewer, and may have a figure that is worth describing.
_MIN_GROUND_SHARE = 0.5  # Of the picture. Even dense type leaves more of it plain.
# Shares of the picture that are words or plain ground. A photograph is neither.
_MIN_SLIDE_SHARE = 0.65  # With less, the picture matters more than its words.
_MOSTLY_TEXT = 0.8  # Among many words, the rest is a window's icons and borders.
_ONLY_TEXT = 0.97  # Among a few in small type, even a small figure leaves less.


def shows_only_text(clip: Clip) -> bool:
    """Whether a clip shows nothing but words on a plain ground."""
    if clip.view:
        return clip.view == "text"
    return all(view_of(frame) == "text" for frame in clip.video.pictures(clip.times(_FRAMES)))


def view_of(picture: Image.Image) -> View:
    scale = _SIDE / max(picture.size)
    size = max(2, round(picture.width * scale)), max(2, round(picture.height * scale))
    rows = picture.resize((size[0], _GLANCE_ROWS), Image.Resampling.NEAREST).convert("L")
    if (np.abs(np.diff(np.asarray(rows, np.int16))) <= _FLAT).mean() < _MIN_GROUND_SHARE:
        return "picture"
    grey = np.asarray(picture.convert("L").resize(size, Image.Resampling.BILINEAR), np.int16)
    across, down = (np.abs(np.diff(grey, axis=n, append=grey.take([-1], n))) for n in (1, 0))
    is_plain = np.maximum(across, down) <= _FLAT
    if is_plain.mean() < _MIN_GROUND_SHARE or (across > _EDGE).sum() < _SIDE:
        return "picture"
    from scipy import ndimage  # Slow to import, and most videos never need it.

    shapes, _ = ndimage.label(ndimage.binary_closing(across > _EDGE, np.ones((2, 7), bool)))
    words = tallest = 0
    for lines, columns in ndimage.find_objects(shapes):
        height, width = lines.stop - lines.start, columns.stop - columns.start
        if height in _WORD_HEIGHTS and width >= 2 * height:
            is_plain[max(0, lines.start - 3) : lines.stop + 3, columns] = True
            words, tallest = words + 1, max(tallest, height)
    if words < _FEW_WORDS or is_plain.mean() < _MIN_SLIDE_SHARE:
        return "picture"
    if words >= _MANY_WORDS:
        return "text" if is_plain.mean() >= _MOSTLY_TEXT else "slide"
    return "text" if is_plain.mean() >= _ONLY_TEXT and tallest < _HEADING_HEIGHT else "slide"
