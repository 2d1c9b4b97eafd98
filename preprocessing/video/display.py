"""A decoded frame as a player shows it: ordinary RGB, opaque, upright, with square pixels.

High dynamic range (HDR) is tone-mapped from the two curves of ITU-R BT.2100.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageFilter, ImageOps, ImageStat

PQ, HLG = 16, 18  # Transfer characteristics, as video streams number them.
_WHITE = 203.0  # Nits of reference white, the unit in which light is measured here.
_KNEE = 0.75  # Light below this is kept as it is; all above is squeezed into what is left.
_POINTS = 65  # Along each side of the look-up table.
_FROM_BT2020 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
_FROM_P3 = [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]]

_LIGHT = 200  # A drawing whose mean grey is above this would vanish on white.

# Colour matrices and primaries, as video streams number them (ITU-T H.273).
_BT709, _YCGCO, _BT2020, _DISPLAY_P3 = 1, 8, 9, 12
_SCALER_KNOWS = (0, _BT709, 2, 4, 5, 6, 7, _BT2020)
_FULL_RANGE = 2
FULL_HD = 1920 * 1088  # Pixels, as 1080p is coded.
_REDUCED_SIDE = 540  # Pixels along the shorter side, at least. No network here reads more.


@functools.cache
def tone_map(transfer: int, primaries: int) -> ImageFilter.Color3DLUT:
    """Returns a filter from the `transfer` curve to sRGB. Unstated primaries are BT.2020's."""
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
    """Returns the light on the reference display of 1,000 nits."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, upper)
    luminance = scene @ [0.2627, 0.6780, 0.0593]
    return np.asarray(1000 * scene * luminance[..., None] ** 0.2)


def _srgb(light: np.ndarray) -> np.ndarray:
    curve = 1.055 * light ** (1 / 2.4) - 0.055
    return np.asarray(np.where(light <= 0.0031308, 12.92 * light, curve))


def on_ground(colours: Image.Image, opacity: Image.Image) -> Image.Image:
    """Returns RGB `colours` over white, or over mid-grey if they are themselves nearly white."""
    if opacity.getextrema() == (255, 255):
        return colours
    drawn = ImageStat.Stat(colours.convert("L"), opacity)
    is_light = drawn.sum[0] > _LIGHT * drawn.count[0]
    ground = Image.new("RGB", colours.size, "grey" if is_light else "white")
    return Image.composite(colours, ground, opacity)


class Display:
    """Converts frames. With `reduced`, those above `FULL_HD` are shrunk before all else."""

    def __init__(self, pixel_aspect: float, reduced: bool = False) -> None:
        self._reduced = reduced
        self._pixel_aspect = pixel_aspect if 0.25 <= pixel_aspect <= 4 else 1
        self._scaler = VideoReformatter()  # Setting one up takes longer than a small frame does.
        self._shrinker = VideoReformatter()

    def picture(self, frame: av.VideoFrame) -> Image.Image:
        image = self._colours(frame)
        if self._pixel_aspect != 1:
            image = image.resize((max(1, round(image.width * self._pixel_aspect)), image.height))
        return _upright(image, frame)

    def thumbnail(self, frame: av.VideoFrame, side: int) -> np.ndarray:
        """Returns RGB [side, side, 3], as stored: neither turned nor tone-mapped."""
        with _known_matrix(frame):
            small = self._shrinker.reformat(
                frame, side, side, "rgb24", interpolation="AREA", threads=1
            )
        return small.to_ndarray()

    def _colours(self, frame: av.VideoFrame) -> Image.Image:
        is_large = self._reduced and frame.width * frame.height > FULL_HD
        factor = min(frame.width, frame.height) // _REDUCED_SIDE if is_large else 1
        size = frame.width // max(1, factor), frame.height // max(1, factor)
        convert = functools.partial(
            self._scaler.reformat,
            frame,
            *size,
            interpolation="AREA" if is_large else None,
            threads=1,
        )
        with _known_matrix(frame) as stated:
            if stated == _YCGCO:
                planes = convert(format="yuv444p").to_ndarray()
                image = _from_ycgco(planes, frame.color_range == _FULL_RANGE)
            else:
                # `to_image` copies row by row, which takes several times as long.
                image = Image.fromarray(convert(format="rgb24").to_ndarray())
            if frame.color_trc in (PQ, HLG):
                image = image.filter(tone_map(frame.color_trc, frame.color_primaries))
            if frame.format.has_palette or any(part.is_alpha for part in frame.format.components):
                opacity = Image.fromarray(frame.to_ndarray(format="rgba")[..., 3])
                image = on_ground(image, opacity.resize(image.size))
        return image


@contextmanager
def _known_matrix(frame: av.VideoFrame) -> Iterator[int]:
    """Gives the frame the nearest matrix that FFmpeg's scaler accepts, and yields its own."""
    stated = frame.colorspace
    if stated not in _SCALER_KNOWS:
        frame.colorspace = _BT2020 if frame.color_primaries == _BT2020 else _BT709
    yield stated
    frame.colorspace = stated  # The same frame may be shown again.


def _from_ycgco(planes: np.ndarray, full_range: bool) -> Image.Image:
    luma, green, orange = planes.astype(np.float32)
    green, orange = green - 128, orange - 128
    rgb = np.stack([luma - green + orange, luma + green, luma - green - orange], -1)
    rgb = rgb if full_range else (rgb - 16) * (255 / 219)
    return Image.fromarray(rgb.round().clip(0, 255).astype(np.uint8))


def _upright(image: Image.Image, frame: av.VideoFrame) -> Image.Image:
    # Not `frame.side_data`, whose cycle of references would keep large frames in memory.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return image
    (a, b, _), (c, d, _), _ = np.frombuffer(matrix, np.int32).reshape(3, 3).tolist()
    if a * d == b * c:  # A matrix of zeros, which players ignore.
        return image
    if a * d < b * c:  # FFmpeg reports a mirror as a half turn more.
        return ImageOps.mirror(image).rotate(frame.rotation + 180, expand=True)
    return image.rotate(frame.rotation, expand=True)
