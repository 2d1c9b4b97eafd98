"""A stored model's search and boundary detector for LiteRT, generated from its Keras layers."""

import functools
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from preprocessing.runtime import lite
from trainer import storage
from trainer.config import Decoding
from trainer.export.styles import BENCHMARK, styled

_REVISION = 1  # Raise it when the layers come to give other outputs from the same weights.
_FRAME_STEP = 8  # Lengths are padded to a multiple, since each new one is prepared afresh.
Stored = tuple[Path, dict[str, Any]]
OnBatch = Callable[[dict[str, np.ndarray]], Any]


def lite_caption(stored: Stored, options: Decoding, style: str = BENCHMARK) -> OnBatch:
    """As `Captioner.caption`, for a model that reads appearance alone."""
    return _converted("the decoder", stored, options, style)


def lite_boundaries(stored: Stored) -> OnBatch:
    """As `Captioner.boundary_probability`."""
    return _converted("the boundary detector", stored, None, BENCHMARK)


def _converted(name: str, stored: Stored, options: Decoding | None, style: str) -> OnBatch:
    storage.check_backbone(*stored)
    key = [storage.identity(stored[1]), options and asdict(options), style, _REVISION]
    make = functools.partial(_make, stored, options, style)
    network = lite.converted(name, key, make, in_8_bits=False)

    def each_video(batch: dict[str, np.ndarray]) -> Any:
        frames, counts = batch["appearance"], batch["appearance_count"]
        frames = np.pad(frames, [[0, 0], [0, -frames.shape[1] % _FRAME_STEP], [0, 0]])
        found = [network(x[None], count[None]) for x, count in zip(frames, counts, strict=True)]
        if options is None:
            return np.concatenate(found)[:, : batch["appearance"].shape[1]]
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    return each_video


def _make(stored: Stored, options: Decoding | None, style: str) -> tuple[Any, list[lite.Input]]:
    from trainer.layers.tuning import fix_shapes

    fix_shapes()
    model = storage.load_model(*stored)
    styled_model = styled(model, stored[1], style)

    def function(frames: Any, count: Any) -> Any:
        inputs = {"appearance": frames, "appearance_count": count}
        return (
            styled_model.caption(inputs, options) if options else model.boundary_probability(inputs)
        )

    return function, [((1, None, model.features.width), "float32"), ((1,), "int32")]
