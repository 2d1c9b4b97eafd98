"""A model's contract: how it samples a video, and the form in which it takes a batch.

An export tells its clients the contract through the `describe` signature.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.features.streams import INPUTS, Sampler, Stream, samplers
from preprocessing.runtime.shared_arrays import aligned_zeros
from preprocessing.video.sampling import Sampling

FORMAT_VERSION = 1
MAX_FRAMES = 512
"""Steps of one stream, for one video in one request."""
BAD_VIDEO = (
    "this video has a count out of range, or a frame or value that cannot be read; "
    "send it alone to learn which"
)
"""The `error` output of a video that failed in a batch whose others did not."""
DESCRIBER = "describer"
_NO_FRAMES = Sampling(0, 8)  # Still says at which times to draw a film strip.
Frames = Sequence[bytes] | Mapping[str, Any]
"""A sampled video: its JPEG frames, or what each input's sampler gave."""
Features = np.ndarray | Mapping[str, np.ndarray]
"""Activations [steps, width]: of appearance, or of each stream by name."""


@dataclass(frozen=True)
class Contract:
    """`backbone`, `width` and `sampling` are those of the first of `streams`.

    `timeline_rate`, in frames per second, is None for a model that cannot find cuts itself.
    """

    model: str
    backbone: str
    width: int
    sampling: Sampling
    timeline_rate: float | None
    alternatives: int
    streams: tuple[Stream, ...] = ()

    def __post_init__(self) -> None:
        if not self.streams:
            only = Stream("appearance", self.backbone, self.width, "frames", self.sampling)
            object.__setattr__(self, "streams", (only,))

    @classmethod
    def of(
        cls, model: str, streams: Sequence[Stream], timeline_rate: float | None, alternatives: int
    ) -> "Contract":
        first = streams[0]
        sampling = first.sampler if isinstance(first.sampler, Sampling) else _NO_FRAMES
        return cls(
            model, first.backbone, first.width, sampling, timeline_rate, alternatives, (*streams,)
        )

    @property
    def describes(self) -> bool:
        """Whether it is a describer, which takes only frames: no `segment`, no `from_features`."""
        return self.model == DESCRIBER

    @property
    def ready_made(self) -> list[str]:
        """The streams that cannot be made from a video."""
        return [stream.name for stream in self.streams if not stream.input]

    @property
    def samplers(self) -> dict[str, Sampler]:
        """How to fill each input of `serving_default`."""
        if self.ready_made:
            raise CutlineError(
                f"this model learned from ready-made {self.ready_made[0]} features: name them with "
                f"cutline caption --features {self.ready_made[0]}=PATH, or call from_features"
            )
        return samplers(self.streams)

    def to_json(self) -> str:
        streams = {
            stream.name: {
                "input": stream.input,
                "backbone": stream.backbone,
                "width": stream.width,
                "sampling": stream.sampler and asdict(stream.sampler),
            }
            for stream in self.streams
        }
        return json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "model": self.model,
                "streams": streams,
                "timeline_rate": self.timeline_rate,
                "alternatives": self.alternatives,
            }
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> "Contract":
        found = json.loads(text)
        if found["format_version"] > FORMAT_VERSION:
            raise CutlineError(
                f"the export has format {found['format_version']}, newer than this release's "
                f"{FORMAT_VERSION}; upgrade Cutline"
            )
        streams = [
            Stream(name, entry["backbone"], entry["width"], entry["input"], _sampler(entry))
            for name, entry in found["streams"].items()
        ]
        return cls.of(found["model"], streams, found["timeline_rate"], found["alternatives"])


def _sampler(stream: dict[str, Any]) -> Sampler | None:
    if not stream["input"]:
        return None
    options: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in stream["sampling"].items()
    }
    return INPUTS[stream["input"]].sampler(**options)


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
