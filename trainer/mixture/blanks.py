"""Frames that show nothing, by which a model knows such frames when it meets them."""

import numpy as np
from PIL import Image

from preprocessing.video.sampling import Sampling

_GREYS = (0, 8, 16, 32, 64, 96, 128, 160, 192, 235, 255)
_GRAINS = (1, 2, 4)  # Pixels.


def blank_frames(sampling: Sampling, count: int) -> list[bytes]:
    """JPEGs of plain greys and colours, and then of noise, from faint to strong."""
    rng, size = np.random.default_rng(0), sampling.size
    colours = [(grey,) * 3 for grey in _GREYS]
    colours += [(255 * (n & 1), 255 * (n >> 1 & 1), 255 * (n >> 2)) for n in range(1, 7)]
    pictures = [Image.new("RGB", (size, size), colour) for colour in colours]
    for n, strength in enumerate(np.geomspace(3, 160, count - len(pictures))):
        side, channels = size // _GRAINS[n % 3], 1 + 2 * (n % 2)
        level = 16 if strength < 20 and n % 4 < 2 else 128
        noise = np.broadcast_to(
            rng.normal(level, strength, (side, side, channels)), (side, side, 3)
        )
        pictures.append(Image.fromarray(noise.clip(0, 255).astype(np.uint8)))
    return [sampling.jpeg_of(picture) for picture in pictures]
