"""The recipes that have changed since the first release, as they were, so that its jobs resume."""

from dataclasses import replace

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture, Decoding, Recipe, Training
from trainer.models import BASELINES
from trainer.recipes import captions_only
from trainer.recipes.paper import rows

_FEATURES = FeatureSpec("siglip", max_frames=8)
_CPU = [
    Recipe(
        f"cpu/{sizes.model}", replace(_FEATURES, cuts="shots" in sizes.model), sizes, Training(20)
    )
    for sizes in (
        *(Architecture(m, embedding=256, units=256, dropout=0.3) for m in ("boundary", *BASELINES)),
        Architecture("gru-eve", embedding=192, units=384, layers=2, dropout=0.3),
        Architecture("gru-mp", embedding=192, units=384, layers=2, dropout=0.3),
        Architecture("hybrid", 192, 256, 2, 0.3, parts=("segments", "attention", "fourier")),
    )
]
_SEEN = FeatureSpec("siglip", max_frames=8, motion="differences")
_TRAINING = Training(epochs=12, learning_rate=1e-2, min_count=3, patience=12, buckets=True)
_REDUCED = rows(
    Recipe(
        "reduced/boundary",
        _SEEN,
        Architecture("boundary", embedding=64, units=128, dropout=0.3),
        _TRAINING,
        Decoding(beam=1),
    ),
    Recipe(
        "reduced/gru-eve",
        replace(_SEEN, objects="detr", actions="siglip"),
        Architecture("gru-eve", embedding=64, units=128, layers=2, dropout=0.3),
        replace(_TRAINING, captions_per_video=1),
        Decoding(beam=1),
    ),
)
RELEASED = {recipe.name: recipe for recipe in (*_CPU, *_REDUCED, *captions_only.RECIPES)}
