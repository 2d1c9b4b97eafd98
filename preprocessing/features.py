"""A video's per-frame activations, computed once and cached."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.cache import ArrayCache
from pipeline.errors import VideoError
from pipeline.manifest import file_digest, fingerprint
from preprocessing.backbones import BACKBONES, load_backbone
from preprocessing.video.sampling import Sampling, pixels

_PIXELS_AT_ONCE = 8 * 224 * 224


@dataclass(frozen=True)
class FeatureSpec:
    """Everything that decides a clip's features. `coefficients` is GRU-EVE's p."""

    backbone: str = "siglip"
    max_frames: int = 8
    stride: int | None = None
    coefficients: int = 4

    @property
    def sampling(self) -> Sampling:
        return Sampling(BACKBONES[self.backbone].size, self.max_frames, self.stride)

    @property
    def width(self) -> int:
        return BACKBONES[self.backbone].width

    @property
    def frames_at_once(self) -> int:
        """How many frames go through the backbone together, which bounds its memory."""
        return _PIXELS_AT_ONCE // self.sampling.size**2


def activations(spec: FeatureSpec, jpegs: Sequence[bytes]) -> np.ndarray:
    """The backbone's output for sampled frames, [frames, width]."""
    run, chunk = _runner(spec.backbone), spec.frames_at_once
    return np.concatenate([run(pixels(jpegs[n : n + chunk])) for n in range(0, len(jpegs), chunk)])


def extract(spec: FeatureSpec, video: Path) -> np.ndarray:
    """A clip's activations, filed under its bytes, the sampling and the backbone's weights."""
    backbone = [spec.backbone, BACKBONES[spec.backbone].digest()]
    entry = ArrayCache("features").get(
        [video_digest(video), asdict(spec.sampling), backbone],
        lambda: {"appearance": activations(spec, spec.sampling.jpegs(video))},
    )
    return entry["appearance"]


def video_digest(video: Path) -> str:
    try:
        if video.is_dir():
            files = sorted(path for path in video.iterdir() if path.is_file())
            return fingerprint([[os.fsencode(f.name).hex(), file_digest(f)] for f in files])
        return file_digest(video)
    except OSError as error:
        raise VideoError(f"{video}: {error.strerror}") from error


@functools.cache
def _runner(backbone: str) -> Callable[..., Any]:
    from preprocessing.backend import compiled

    return compiled(load_backbone(backbone))
