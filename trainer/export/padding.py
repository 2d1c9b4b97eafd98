"""Several videos as one batch of a model's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from preprocessing.features.streams import INPUTS
from preprocessing.runtime.shared_arrays import aligned_zeros

Frames = Sequence[bytes] | Mapping[str, Any]
"""A sampled video: its JPEG frames, or what each input's sampler gave."""
Features = np.ndarray | Mapping[str, np.ndarray]
"""Activations [steps, width]: of appearance, or of each stream by name."""


def by_input(video: Frames) -> Mapping[str, Any]:
    return video if isinstance(video, Mapping) else {"frames": video}


def padded(videos: Sequence[Features]) -> dict[str, np.ndarray]:
    """The inputs of `from_features`."""
    named = [video if isinstance(video, Mapping) else {"appearance": video} for video in videos]
    inputs = {}
    for name in named[0]:
        inputs[name], inputs[f"{name}_count"] = _stacked([one[name] for one in named], np.float32)
    return inputs


def padded_frames(videos: Sequence[Frames]) -> dict[str, np.ndarray]:
    """The inputs of `serving_default` and `segment`."""
    named, inputs = [by_input(video) for video in videos], {}
    for name in named[0]:
        dtype = object if INPUTS[name].is_jpeg else np.float32
        inputs[name], inputs[INPUTS[name].count] = _stacked([one[name] for one in named], dtype)
    return inputs


def _stacked(rows: Sequence[Any], dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    counts, is_text = np.array([len(row) for row in rows], np.int32), dtype is object
    shape = (len(rows), counts.max(), *(() if is_text else np.shape(rows[0])[1:]))
    batch = np.full(shape, b"", dtype) if is_text else aligned_zeros(shape, dtype)
    for place, row in zip(batch, rows, strict=True):
        place[: len(row)] = np.asarray(row, dtype)
    return batch, counts
