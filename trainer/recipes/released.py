"""The recipes that have changed since the first release, as they were, so that its jobs resume."""

from dataclasses import replace

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture, Recipe, Training
from trainer.models import BASELINES
from trainer.recipes import captions_only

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
RELEASED = {recipe.name: recipe for recipe in (*_CPU, *captions_only.RECIPES)}
