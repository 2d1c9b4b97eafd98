"""The networks that turn frames or sound into vectors. Each gives [steps, width].

A step is a frame, RGB in 0..255, unless the table says otherwise.
"""

import functools
import pkgutil
from dataclasses import dataclass
from typing import Any

from preprocessing.backbones import weights as published

C3D_LAYER, SPORTS, MEL_BANDS = 4096, 487, 64
_KINDS = ("triangle", "square", "circle")


@dataclass(frozen=True)
class Backbone:
    layer: str  # As "module:Class", so that this table loads without Keras.
    size: int
    width: int  # A detector's is for each label.
    gflop_per_frame: float
    weights: published.Weights | None = None
    own_labels: tuple[str, ...] = ()
    revision: int = 0  # Raise it when the same weights come to give other outputs.

    def digest(self) -> str | None:
        return self.weights.digest() if self.weights else None

    def identity(self) -> Any:
        """What its stored outputs are filed under."""
        return [self.digest(), self.revision] if self.revision else self.digest()

    def labels(self) -> tuple[str, ...]:
        return self.weights.labels() if self.weights else self.own_labels


BACKBONES = {
    "siglip": Backbone("siglip:SiglipImage", 224, 768, 35, published.SIGLIP),
    "siglip2": Backbone("siglip:Siglip2Image", 224, 768, 35, published.SIGLIP2),
    "resnet50": Backbone("resnet:ResNet50", 224, 2048, 8.2, published.RESNET50),
    "inception-resnet-v2": Backbone(
        "inception:InceptionResNetV2", 299, 1536, 26, published.INCEPTION_RESNET_V2
    ),
    "statistics": Backbone("regions:ImageStatistics", 64, 24, 0.06),
    "regions": Backbone("regions:Regions", 64, 14, 0.06),
    "regions-uncounted": Backbone("regions:UncountedRegions", 64, 11, 0.06),
}
# For each label: its top probability, its count, and the mean x and y of its boxes.
DETECTORS = {
    "detr": Backbone("detr:Detr", 512, 4, 56, published.DETR, revision=1),
    "detr-small": Backbone("detr:SmallDetr", 320, 4, 18, published.DETR),
    "yolo": Backbone("yolo:Yolo", 640, 4, 30, published.YOLO),
    "drawn": Backbone("regions:RegionDetector", 64, 4, 0.06, None, _KINDS),
}
NETWORKS = {
    **BACKBONES,
    **DETECTORS,
    # A step is 16 frames; fc6, fc7 and the Sports-1M probabilities come side by side.
    "c3d": Backbone(
        "c3d:C3dSideBySide", 112, 2 * C3D_LAYER + SPORTS, 77, published.C3D, revision=1
    ),
    "mel": Backbone("mel:MelBands", 0, MEL_BANDS, 0),  # A step is 1,024 samples.
}


@functools.cache
def load_backbone(name: str) -> Any:
    """The network's Keras layer, with its weights."""
    return pkgutil.resolve_name(f"{__name__}.{NETWORKS[name].layer}")()
