"""What a model tells its clients through the `describe` signature."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pipeline.errors import CutlineError
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import INPUTS, Sampler, Stream, samplers, streams
from preprocessing.video.sampling import Sampling
from trainer.config import Architecture, Decoding
from trainer.models import WITH_BOUNDARIES

FORMAT_VERSION = 1
MAX_FRAMES = 512
"""Steps of one stream, for one video in one request."""
DESCRIBER = "describer"
_NO_FRAMES = Sampling(0, 8)  # Still says at which times to draw a film strip.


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
            Stream(name, own["backbone"], own["width"], own["input"], _sampler(own))
            for name, own in found["streams"].items()
        ]
        return cls.of(found["model"], streams, found["timeline_rate"], found["alternatives"])


def contract_of(architecture: Architecture, features: FeatureSpec, decoding: Decoding) -> Contract:
    own = streams(features)
    from_frames = all(stream.input in ("frames", "motion_frames") for stream in own)
    rate = decoding.timeline_rate if from_frames and architecture.model in WITH_BOUNDARIES else None
    return Contract.of(architecture.model, own, rate, decoding.beam)


def _sampler(stream: dict[str, Any]) -> Sampler | None:
    if not stream["input"]:
        return None
    options: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in stream["sampling"].items()
    }
    return INPUTS[stream["input"]].sampler(**options)
