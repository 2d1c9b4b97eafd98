"""Tiny models for `shapes`, on the backbone that needs no download. A few minutes each.

python -m trainer.task --dataset=shapes --model=gru-eve
"""

from preprocessing.features import FeatureSpec
from trainer.config import Architecture, Decoding, Recipe, Training

_FEATURES = FeatureSpec("statistics", max_frames=12, coefficients=2)
# Every paraphrase is equally right here, which makes CIDEr a noisy guide and the loss a good one.
_TRAINING = Training(epochs=10, captions_per_video=1, learning_rate=6e-3, monitor="loss")
# Shots may be described alike, so only a short phrase said twice running is a fault.
_DECODING = Decoding(max_words=24, length_penalty=0.0, longest_echo=4, timeline_rate=4.0)

RECIPES = [
    Recipe(f"shapes/{architecture.model}", _FEATURES, architecture, _TRAINING, _DECODING)
    for architecture in (
        Architecture("boundary", embedding=48, units=96),
        Architecture("gru-eve", embedding=32, units=192, layers=2, dropout=0.1),
        Architecture("gru-mp", embedding=32, units=192, layers=2, dropout=0.1),
        Architecture("hybrid", 32, 128, 2, parts=("segments", "attention", "fourier")),
    )
]
