"""Recipes that learn from sentences alone. docs/model-card.md has the packaged one's command."""

from preprocessing.features import FeatureSpec
from trainer.config import Architecture, Decoding, Recipe, StandIns, Training

_ARCHITECTURE = Architecture("hybrid", 192, 256, layers=2, dropout=0.1, parts=("recall",))

DEFAULT = Recipe(
    "captions-only",
    FeatureSpec("siglip", max_frames=8),
    _ARCHITECTURE,
    Training(epochs=10, batch=256, learning_rate=4e-3),
    Decoding(),
    StandIns(),
)
PACKAGED = Recipe(
    "packaged",
    DEFAULT.features,
    _ARCHITECTURE,
    Training(epochs=14, batch=256, learning_rate=4e-3, min_count=5, self_critical_epochs=2),
    Decoding(max_words=13),
    StandIns(),
)
RECIPES = [DEFAULT, PACKAGED]
