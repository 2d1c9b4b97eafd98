"""The default recipes: small models on a few SigLIP 2 frames, for any dataset on any machine.

python -m trainer.task --dataset=msvd --model=boundary

On 319 of MSVD's videos, that takes about 18 minutes of one AVX2 core from an empty cache, and
scores CIDEr 107 as the mean of three seeds (docs/results.md).
"""

from dataclasses import replace

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture, Decoding, Mixture, Recipe, Training
from trainer.models import BASELINES

FEATURES = FeatureSpec(backbone="siglip2", max_frames=8)
# A hundred validation clips judge an epoch steadily by the loss, but not by CIDEr.
TRAINING = Training(
    epochs=4,
    batch=128,
    learning_rate=8e-3,
    monitor="loss",
    patience=3,
    buckets=True,
    head_start=True,
    commonest=1200,
)
_DECODING = Decoding(beam=5, length_penalty=1.0, consensus=32)
# Chosen by cross-validation on MSVD's training and validation videos.
BOUNDARY = Recipe(
    name="cpu/boundary",
    features=replace(FEATURES, max_frames=4),  # Frames are most of a first run's time.
    architecture=Architecture(
        model="boundary",
        embedding=96,
        units=256,
        dropout=0.3,
        parts=("damped", "change", "sparing", "input-dropout"),
    ),
    training=replace(
        TRAINING, epochs=2, batch=64, captions_per_video=2, learning_rate=3e-3, bridged=True
    ),
    decoding=_DECODING,
    mixture=Mixture(typicality=3.0, from_words=True, scatter=0.5),
)
GRU_EVE = Recipe(
    name="cpu/gru-eve",
    # The means of the video, its halves and its quarters. A small projection has room for no more.
    features=replace(FEATURES, coefficients=1),
    architecture=Architecture(model="gru-eve", embedding=96, units=256, dropout=0.3),
    training=TRAINING,
    decoding=_DECODING,
    mixture=Mixture(),
)
HYBRID = Recipe(
    name="cpu/hybrid",
    features=FEATURES,
    architecture=Architecture(
        model="hybrid",
        embedding=192,
        units=256,
        layers=2,
        dropout=0.3,
        parts=("segments", "attention", "fourier"),
    ),
    training=Training(epochs=20),
)


def _baseline(full: Recipe, model: str) -> Recipe:
    return replace(
        full,
        name=f"cpu/{model}",
        features=replace(full.features, cuts=model == "boundary-shots"),
        architecture=replace(full.architecture, model=model),
    )


RECIPES = [
    BOUNDARY,
    *(_baseline(BOUNDARY, model) for model in BASELINES),
    GRU_EVE,
    _baseline(GRU_EVE, "gru-mp"),
    HYBRID,
]
