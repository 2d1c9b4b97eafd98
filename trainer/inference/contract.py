"""What a model tells its clients through the `describe` signature."""

import json
from dataclasses import asdict, dataclass

from pipeline.errors import CutlineError
from preprocessing.video.sampling import Sampling

FORMAT_VERSION = 1
MAX_FRAMES = 512
"""For one video in one request."""


@dataclass(frozen=True)
class Contract:
    """`timeline_rate`, in frames per second, is None for a model with no boundary detector."""

    model: str
    backbone: str
    width: int
    sampling: Sampling
    timeline_rate: float | None
    alternatives: int

    def to_json(self) -> str:
        stream = {"input": "frames", "backbone": self.backbone, "width": self.width}
        return json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "model": self.model,
                "streams": {"appearance": {**stream, "sampling": asdict(self.sampling)}},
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
        stream = found["streams"]["appearance"]
        return cls(
            found["model"],
            stream["backbone"],
            stream["width"],
            Sampling(**stream["sampling"]),
            found["timeline_rate"],
            found["alternatives"],
        )
