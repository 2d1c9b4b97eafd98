"""Every row of the papers' experiments, at their sizes and settings. They want a GPU.

python -m trainer.task --dataset=msvd --recipe=paper/boundary
python -m trainer.task --dataset=msvd --recipe=paper/gru-eve

On MSVD the papers report a CIDEr of 63.5 and 78.1. Neither command has been run; each prints an
estimate of its time. These rows have, on 319 training videos and one core, in bfloat16, and
without C3D or fastText (docs/results.md):

    recipe                                  minutes: features, training    CIDEr
    paper/boundary-resnet50                 13, 10                         56.3
    paper/boundary-change-resnet50          13, 10                         50.9
    paper/lstm                              13, 7                          54.1
    paper/gru-mp-irv2 --max-frames=16       9, 32                          67.5
    paper/gru-eve-hft-irv2 --max-frames=16  9, 32                          69.4
"""

from dataclasses import replace
from typing import Any

from preprocessing.features.contract import MAX_FRAMES
from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture, Decoding, Recipe, Training

FULL_BOUNDARY = Recipe(
    "paper/boundary",
    FeatureSpec("resnet50", max_frames=MAX_FRAMES, stride=5, motion="c3d-fc7"),
    Architecture("boundary", embedding=512, units=1024, dropout=0.5, parts=("damped",)),
    Training(
        epochs=100,
        batch=128,
        captions_per_video=16,
        optimizer="adadelta",
        learning_rate=1.0,
        decay=False,
        min_count=5,
        monitor="loss",
        patience=2,
        buckets=True,
        head_start=True,
        per_sentence=True,
        averaging=0.98,
    ),
    Decoding(beam=1, max_words=30, timeline_rate=5.0),
)
FULL_GRU_EVE = Recipe(
    "paper/gru-eve",
    FeatureSpec(
        "inception-resnet-v2",
        max_frames=MAX_FRAMES,
        stride=1,
        motion="c3d-fc6",
        motion_stride=8,
        objects="detr",
        actions="c3d",
    ),
    Architecture("gru-eve", embedding=300, units=2048, layers=2, dropout=0.5),
    Training(
        epochs=50,
        batch=60,
        captions_per_video=1,
        optimizer="rmsprop",
        learning_rate=2e-4,
        decay=False,
        monitor="loss",
        patience=1,
        buckets=True,
        head_start=True,
        # Keras 3 adds it under the root, where its own 1e-7 outweighs most of these gradients.
        epsilon=1e-14,
        averaging=0.98,
    ),
    Decoding(beam=5, max_words=30, length_penalty=1.0, consensus=32),
    word_vectors=True,
)


def rows(boundary: Recipe, gru_eve: Recipe) -> list[Recipe]:
    """Both papers' ablations of their full models, named within those models' family."""

    def row(base: Recipe, name: str, features: dict[str, Any], **sizes: Any) -> Recipe:
        return replace(
            base,
            name=f"{base.name.rpartition('/')[0]}/{name}",
            features=replace(base.features, **features),
            architecture=replace(base.architecture, **sizes),
        )

    plain = {"objects": None, "actions": None}
    sources: dict[str, dict[str, Any]] = {
        "c3d": {"appearance": False},
        "irv2": {"motion": None},
        "ci": {},
    }
    units = gru_eve.architecture.units
    return [
        boundary,
        *(row(boundary, m, {}, model=m) for m in ("lstm", "double-lstm", "boundary-chunks")),
        row(boundary, "boundary-shots", {"cuts": True}, model="boundary-shots"),
        gru_eve,
        *(row(gru_eve, f"gru-mp-{s}", {**plain, **f}, model="gru-mp") for s, f in sources.items()),
        *(row(gru_eve, f"gru-eve-hft-{s}", {**plain, **f}) for s, f in sources.items()),
        *(row(gru_eve, f"gru-eve-layers-{n}", {}, layers=n) for n in (1, 3)),
        # A reduced family keeps the ratios, under the paper's numbers.
        *(row(gru_eve, f"gru-eve-{n}", {}, units=units * n // 2048) for n in (512, 1024, 4096)),
    ]


# The papers' sizes on ResNet-50 alone, which is far quicker than C3D.
_RESNET = FeatureSpec("resnet50", max_frames=MAX_FRAMES, stride=5)
BOUNDARY = replace(FULL_BOUNDARY, name="paper/boundary-resnet50", features=_RESNET)
GRU_EVE = replace(FULL_GRU_EVE, name="paper/gru-eve-resnet50", features=_RESNET, word_vectors=False)
_WITH_CHANGE = replace(
    BOUNDARY,
    name="paper/boundary-change-resnet50",
    architecture=replace(BOUNDARY.architecture, parts=("damped", "change")),
)
RECIPES = [*rows(FULL_BOUNDARY, FULL_GRU_EVE), _WITH_CHANGE, BOUNDARY, GRU_EVE]
