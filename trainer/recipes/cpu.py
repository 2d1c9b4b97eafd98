"""Small models on eight SigLIP frames, for any dataset on any machine.

python -m trainer.task --dataset=msvd --model=boundary
"""

from dataclasses import replace

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture, Recipe, Training
from trainer.models import BASELINES

_FEATURES = FeatureSpec("siglip", max_frames=8)
_TRAINING = Training(epochs=20, min_count=1)

RECIPES = [
    Recipe(f"cpu/{sizes.model}", replace(_FEATURES, cuts="shots" in sizes.model), sizes, _TRAINING)
    for sizes in (
        *(Architecture(m, embedding=256, units=256, dropout=0.3) for m in ("boundary", *BASELINES)),
        Architecture("gru-eve", embedding=192, units=384, layers=2, dropout=0.3),
        Architecture("gru-mp", embedding=192, units=384, layers=2, dropout=0.3),
        Architecture("hybrid", 192, 256, 2, 0.3, parts=("segments", "attention", "fourier")),
    )
]
