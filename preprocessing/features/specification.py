"""Which features a model reads. It is stored with the model, so the two cannot be mismatched."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from preprocessing.backbones import BACKBONES
from preprocessing.video.sampling import Sampling

MOTIONS = ("c3d-fc6", "c3d-fc7", "differences")
ACTIONS = ("c3d", "siglip")
_ALWAYS_STORED = ("backbone", "max_frames", "stride", "coefficients")


@dataclass(frozen=True)
class FeatureSpec:
    """Everything that decides a clip's features.

    Attributes:
        coefficients: GRU-EVE's p.
        appearance: Whether the model reads the backbone's own activations.
        motion: One of MOTIONS. "differences" is how the backbone's activations change.
        motion_stride: Frames between C3D's windows. None puts one around each appearance frame.
        objects: One of DETECTORS.
        actions: One of ACTIONS: C3D's sports, or SigLIP against the training captions' verbs.
        cuts: Whether the model is told where a shot detector finds cuts.
        object_labels, action_labels: In the network's order; "" for one not in the dictionary.
        ready_made: The streams that come from the user's files, each with its width.
    """

    backbone: str = "siglip"
    max_frames: int = 8
    stride: int | None = None
    coefficients: int = 4
    appearance: bool = True
    motion: str | None = None
    motion_stride: int | None = None
    objects: str | None = None
    actions: str | None = None
    audio: bool = False
    cuts: bool = False
    object_labels: tuple[str, ...] = ()
    action_labels: tuple[str, ...] = ()
    ready_made: tuple[tuple[str, int], ...] = ()

    @property
    def sampling(self) -> Sampling:
        return Sampling(BACKBONES[self.backbone].size, self.max_frames, self.stride)

    @property
    def width(self) -> int:
        return dict(self.ready_made).get("appearance") or BACKBONES[self.backbone].width

    def stored(self) -> dict[str, Any]:
        """For a manifest or a digest. Unused streams are left out, so adding one changes none."""
        unused = {f.name: f.default for f in fields(self) if f.name not in _ALWAYS_STORED}
        return {k: v for k, v in asdict(self).items() if k not in unused or v != unused[k]}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "FeatureSpec":
        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        return cls(**{name: frozen(value) for name, value in stored.items()})
