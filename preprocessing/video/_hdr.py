"""Tone-maps high dynamic range (HDR) pictures to the ordinary colours that networks know.

The two curves are those of ITU-R BT.2100. Light is measured in units of reference white.
"""

import functools

import numpy as np
from PIL import ImageFilter

PQ, HLG = 16, 18  # Transfer characteristics, as video streams number them.
_WHITE = 203.0  # Nits.
_KNEE = 0.75  # Light below this is kept as it is; all above is squeezed into what is left.
_POINTS = 65
_BT709, _DISPLAY_P3 = 1, 12
_FROM_BT2020 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
_FROM_P3 = [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]]


@functools.cache
def tone_map(transfer: int, primaries: int) -> ImageFilter.Color3DLUT:
    """A filter from RGB on the `transfer` curve to sRGB. Unstated primaries are BT.2020's."""
    blue, green, red = np.meshgrid(*[np.linspace(0, 1, _POINTS)] * 3, indexing="ij")
    signal = np.stack([red, green, blue], -1)
    light = (_pq_nits(signal) if transfer == PQ else _hlg_nits(signal)) / _WHITE
    if primaries != _BT709:
        light = light @ np.transpose(_FROM_P3 if primaries == _DISPLAY_P3 else _FROM_BT2020)
    peak = np.maximum(light.max(-1, keepdims=True), _KNEE)
    over, room = peak - _KNEE, 1 - _KNEE
    light *= (_KNEE + room * over / (over + room)) / peak  # One factor for all three keeps the hue.
    return ImageFilter.Color3DLUT(_POINTS, _srgb(light.clip(0, 1)).astype(np.float32))


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return np.asarray(10_000 * ratio ** (1 / 0.1593017578125))


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    """On the reference display of 1,000 nits."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, upper)
    luminance = scene @ [0.2627, 0.6780, 0.0593]
    return np.asarray(1000 * scene * luminance[..., None] ** 0.2)


def _srgb(light: np.ndarray) -> np.ndarray:
    curve = 1.055 * light ** (1 / 2.4) - 0.055
    return np.asarray(np.where(light <= 0.0031308, 12.92 * light, curve))
