"""Draws a story and writes it as an H.264 file."""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from preprocessing.datasets.shapes.story import Shot, Story

SIDE, FRAMES, FRAME_RATE = 64, 12, 4
_OVERSAMPLING, _SAMPLE_RATE = 3, 16_000
_PITCH = {"humming": 180.0, "whistling": 1800.0}
_PAINT = {
    "red": (225, 45, 40),
    "green": (40, 200, 60),
    "blue": (45, 70, 230),
    "yellow": (230, 215, 40),
}
_HEADING = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_CORNERS = {"circle": 32, "square": 4, "triangle": 3}


def film(story: Story, rng: random.Random, path: Path, sound: str | None = None) -> list[float]:
    """Writes the clip and returns its cuts, in seconds."""
    cuts = [FRAMES * n // len(story) for n in range(1, len(story))]
    shift = rng.randint(-1, 1)
    edges = [0, *(cut + shift for cut in cuts), FRAMES]
    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"crf": "16", "preset": "ultrafast"})
        stream.width = stream.height = SIDE
        stream.codec_context.thread_count = 1
        if sound in _PITCH:  # A silent clip has no soundtrack at all.
            track = container.add_stream("aac", _SAMPLE_RATE, layout="mono")
            container.mux([*track.encode(_tone(_PITCH[sound], rng)), *track.encode()])
        for shot, (start, end) in zip(story, itertools.pairwise(edges), strict=True):
            for picture in _pictures(shot, end - start, rng):
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return [edge / FRAME_RATE for edge in edges[1:-1]]


def _tone(pitch: float, rng: random.Random) -> av.AudioFrame:
    time = np.arange(_SAMPLE_RATE * FRAMES // FRAME_RATE, dtype=np.float32) / _SAMPLE_RATE
    wave = rng.uniform(0.1, 0.6) * np.sin(2 * np.pi * pitch * rng.uniform(0.8, 1.25) * time)
    frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
    frame.sample_rate, frame.pts = _SAMPLE_RATE, 0
    return frame


def _pictures(shot: Shot, frames: int, rng: random.Random) -> Iterator[Image.Image]:
    """The shapes cross the picture abreast. Distances are fractions of its side."""
    ground = rng.randint(15, 110)
    red, green, blue = (channel + rng.randint(-20, 20) for channel in _PAINT[shot.colour])
    radius = rng.uniform(0.105, 0.125) * (1.15 if shot.shape == "triangle" else 1)
    tilt, reach = rng.uniform(0, 360), rng.uniform(0.27, 0.35)
    middle = rng.uniform(-0.04, 0.04)
    lanes = [middle + 0.31 * (n - (shot.count - 1) / 2) for n in range(shot.count)]
    dx, dy = _HEADING[shot.direction]
    side = SIDE * _OVERSAMPLING
    for frame in range(frames):
        picture = Image.new("RGB", (side, side), (ground,) * 3)
        along = reach * (2 * frame / (frames - 1) - 1)
        for lane in lanes:
            x, y = 0.5 + along * dx + lane * abs(dy), 0.5 + along * dy + lane * abs(dx)
            ImageDraw.Draw(picture).regular_polygon(
                (x * side, y * side, radius * side), _CORNERS[shot.shape], tilt, (red, green, blue)
            )
        yield picture.reduce(_OVERSAMPLING)
