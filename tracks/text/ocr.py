"""RapidOCR's two networks: one detects where lines are, and the other recognises one line."""

import re

import numpy as np
from PIL import Image

from pipeline.errors import require
from pipeline.parallel import usable_cores
from tracks.text.lines import Box, letters

MODEL = "PP-OCRv6 small"
_DETECTED_SIDE = 800  # Pixels. At this size, lines a fiftieth of the picture's height are found.
_STRIDE = 32  # The detector takes multiples of this.
_LEVEL = 0.25  # A line whose ends differ by less than this share of its height is not tilted.
_CLOCK = re.compile(r"[\d\W]*\d:\d\d[\d\W]*([ap]m)?", re.IGNORECASE)
_BULLET = re.compile(r"^(?:[•·●○◦▪■□▶►‣➢✓]\s*|[-*>\u2013\u2014]\s+)+")
Quad = np.ndarray
"""[4, 2]: the corners of a line, clockwise from its top left, in shares of the picture."""


class Engine:
    def __init__(self) -> None:
        # The networks are small, so further threads would mostly wait for each other.
        threads = min(4, usable_cores() // 2) or 1
        self._ocr = require("rapidocr", "text").RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.use_cls": False,  # It turns over lines that were scanned upside down.
                "Global.use_preprocess_img": False,
                "Global.use_vertical_padding": False,
                "Det.limit_type": "max",
                "Det.limit_side_len": 2 * _DETECTED_SIDE,
                "Rec.rec_img_shape": [3, 48, 48],  # Short lines are not padded to a long one.
                "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            }
        )

    def detect(self, picture: Image.Image, top: float, bottom: float) -> list[Quad]:
        """The lines between two heights, which are shares of the picture's. Some may be cut off."""
        scale = min(_DETECTED_SIDE / max(picture.size), 1.5)
        band = (0, top * picture.height, picture.width, bottom * picture.height)
        sides = picture.width * scale, (band[3] - band[1]) * scale
        width, height = (max(1, round(side / _STRIDE)) * _STRIDE for side in sides)
        small = picture.resize((width, height), Image.Resampling.BILINEAR, band)
        found = self._ocr(small, use_det=True, use_rec=False)
        quads = [
            quad / (width, height) * (1, bottom - top) + (0, top)
            for quad in (found.boxes if len(found) else ())
        ]
        rows = _joined_in_rows(quads, picture.width / picture.height)
        return [quad for quad in rows if elongation(quad, picture) > 1.1]  # The rest are icons.

    def recognise(self, picture: Image.Image, quad: Quad) -> tuple[str, float] | None:
        """The line's text, without a bullet, and its confidence. None if it is not legible text."""
        corners = quad * picture.size
        size = tuple(max(1, round(side)) for side in _sides(corners))
        outline = corners[[0, 3, 2, 1]].ravel().tolist()
        line = picture.transform(size, Image.Transform.QUAD, outline, Image.Resampling.BILINEAR)  # type: ignore[arg-type]
        found = self._ocr(line, use_det=False, use_rec=True)
        if not found.txts:
            return None
        text, confidence = _BULLET.sub("", " ".join(found.txts[0].split())), float(found.scores[0])
        return (text, round(confidence, 3)) if is_text(text, confidence, box_of(quad)) else None


def is_text(text: str, confidence: float, box: Box) -> bool:
    """Icons and scraps of pictures are read as a few doubtful characters. Clocks say nothing."""
    count = len(letters(text))
    if count < 2 or _CLOCK.fullmatch(text):
        return False
    if count >= 4:
        return confidence >= (0.85 if count >= 8 else 0.95)
    return confidence >= 0.97 and (box.height >= 0.045 or sum(map(str.isalpha, text)) >= 3)


def box_of(quad: Quad) -> Box:
    return Box(*(round(float(edge), 4) for edge in (*quad.min(0), *quad.max(0))))


def elongation(quad: Quad, picture: Image.Image) -> float:
    """How many times as long as it is high a line is. The time to recognise it follows that."""
    length, height = _sides(quad * picture.size)
    return length / max(height, 1)


def _sides(corners: np.ndarray) -> tuple[float, float]:
    length, height = np.linalg.norm(corners[[1, 3]] - corners[0], axis=1)
    return float(length), float(height)


def _joined_in_rows(quads: list[Quad], aspect: float) -> list[Quad]:
    """The detector may part a line at a wide space. This makes one of such neighbours."""
    rows: list[Box] = []
    tilted = []
    for quad in sorted(quads, key=lambda quad: quad[0, 0]):
        box = box_of(quad)
        if abs(quad[1, 1] - quad[0, 1]) > _LEVEL * box.height:
            tilted.append(quad)
            continue
        for n, row in enumerate(rows):
            is_near = (box.left - row.right) * aspect < 0.4 * box.height
            if is_near and row.joined(box).height < 1.35 * min(row.height, box.height):
                rows[n] = row.joined(box)
                break
        else:
            rows.append(box)
    return tilted + [np.array(row)[[[0, 1], [2, 1], [2, 3], [0, 3]]] for row in rows]
