"""Tiny models for `shapes`, on the backbone that needs no download.

python -m trainer.task --dataset=shapes --model=gru-eve

It takes about four minutes of CPU time. The boundary model gets every fact right in about 99% of
the test clips, and GRU-EVE in 97%.
"""

from dataclasses import replace
from typing import Any

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture, Decoding, Recipe, Training
from trainer.models import BASELINES

FEATURES = FeatureSpec("statistics", max_frames=12, coefficients=2)
# Every paraphrase is equally right here, which makes CIDEr a noisy guide and the loss a good one.
TRAINING = Training(epochs=10, captions_per_video=1, learning_rate=6e-3, monitor="loss")
# Shots may be described alike, so only a short phrase said twice running is a fault.
DECODING = Decoding(max_words=24, length_penalty=0.0, longest_echo=4, timeline_rate=4.0)
# A shot that fills just one quarter of the clip has the same Fourier code played backwards, so
# GRU-EVE needs a motion stream to tell left from right, as it has C3D in its paper.
MOVING = replace(FEATURES, backbone="regions", motion="differences")
_HYBRID_PARTS = ("segments", "attention", "fourier")


def _recipe(sizes: Architecture, features: FeatureSpec, **training: Any) -> Recipe:
    return Recipe(f"shapes/{sizes.model}", features, sizes, replace(TRAINING, **training), DECODING)


RECIPES = [
    *(
        _recipe(Architecture(m, embedding=48, units=96), replace(FEATURES, cuts="shots" in m))
        for m in ("boundary", *BASELINES)
    ),
    *(
        _recipe(
            Architecture(m, embedding=32, units=192, layers=2, dropout=0.1),
            MOVING,
            epochs=8,
            buckets=True,
        )
        for m in ("gru-eve", "gru-mp")
    ),
    _recipe(
        Architecture("hybrid", embedding=32, units=128, layers=2, parts=_HYBRID_PARTS), FEATURES
    ),
]
