"""The networks that turn a frame into a vector. Each maps RGB in 0..255 to [frames, width]."""

import functools
import pkgutil
from dataclasses import dataclass
from typing import Any

from preprocessing.backbones.weights import RESNET50, SIGLIP, HubModel


@dataclass(frozen=True)
class Backbone:
    layer: str  # As "module:Class", so that this table loads without Keras.
    size: int
    width: int
    gflop_per_frame: float
    weights: HubModel | None = None

    def digest(self) -> str | None:
        return self.weights.digest() if self.weights else None


BACKBONES = {
    "siglip": Backbone("siglip:SiglipImage", 224, 768, 35, SIGLIP),
    "resnet50": Backbone("resnet:ResNet50", 224, 2048, 8.2, RESNET50),
    "statistics": Backbone("statistics:ImageStatistics", 64, 24, 0.06),
}


@functools.cache
def load_backbone(name: str) -> Any:
    """The backbone's Keras layer, with its weights."""
    return pkgutil.resolve_name(f"{__name__}.{BACKBONES[name].layer}")()
