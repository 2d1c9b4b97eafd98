"""Lays a picture with transparent parts on a ground, as a viewer does."""

from PIL import Image, ImageStat

_LIGHT = 200  # A drawing whose mean grey is above this would vanish on white.


def on_ground(colours: Image.Image, opacity: Image.Image) -> Image.Image:
    """RGB `colours` over white, or over mid-grey if they are themselves nearly white."""
    if opacity.getextrema() == (255, 255):
        return colours
    drawn = ImageStat.Stat(colours.convert("L"), opacity)
    is_light = drawn.sum[0] > _LIGHT * drawn.count[0]
    ground = Image.new("RGB", colours.size, "grey" if is_light else "white")
    return Image.composite(colours, ground, opacity)
