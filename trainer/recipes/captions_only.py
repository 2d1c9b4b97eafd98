"""The hybrid model's way to learn from sentences alone: --captions-only --model=hybrid."""

from dataclasses import replace

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture, Decoding, Recipe, StandIns, Training

DEFAULT = Recipe(
    "captions-only",
    FeatureSpec("siglip", max_frames=8),
    Architecture("hybrid", embedding=192, units=256, layers=2, dropout=0.15, parts=("recall",)),
    Training(epochs=12, batch=256, learning_rate=4e-3, monitor="loss"),
    Decoding(beam=8, consensus=128),
    StandIns(),
)
PACKAGED = replace(
    DEFAULT,
    name="packaged",
    training=replace(DEFAULT.training, min_count=5),
    decoding=replace(DEFAULT.decoding, max_words=13),
)
RECIPES = [DEFAULT, PACKAGED]
