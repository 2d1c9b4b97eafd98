"""Recipes that mix captioned videos, captioned stills and sentences with no picture.

python -m trainer.task --dataset=folder --data-dir CLIPS --also folder=PHOTOS --also sentences=FILE

docs/model-card.md has the packaged model's command.
"""

from dataclasses import replace

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture, Decoding, Mixture, Recipe, StandIns, Training

DEFAULT = Recipe(
    name="cpu/grounded",
    features=FeatureSpec(backbone="siglip2", max_frames=8),
    architecture=Architecture(model="grounded", embedding=192, units=384, dropout=0.15),
    training=Training(epochs=10, batch=256, learning_rate=5e-3, monitor="loss"),
    decoding=Decoding(beam=8, max_words=20),
    mixture=Mixture(epoch_share=0.25),
)
PACKAGED = replace(
    DEFAULT,
    name="packaged",
    training=replace(DEFAULT.training, min_count=10),
    decoding=replace(DEFAULT.decoding, max_words=13),
)
CAPTIONS_ONLY = replace(
    DEFAULT, name="captions-only", mixture=Mixture(pictures=False, epoch_share=0.25)
)
# Half of each batch rehearses what the model knew, so that it forgets little.
FINE_TUNING = replace(
    DEFAULT,
    name="fine-tune",
    training=Training(epochs=10, batch=64, learning_rate=7e-4, monitor="loss", patience=2),
    mixture=Mixture(imagined=0.0, plain=True),
)
# --captions-only --model=hybrid
HYBRID_CAPTIONS_ONLY = Recipe(
    name="captions-only",
    features=FeatureSpec(backbone="siglip", max_frames=8),
    architecture=Architecture(
        model="hybrid", embedding=192, units=256, layers=2, dropout=0.15, parts=("recall",)
    ),
    training=Training(epochs=12, batch=256, learning_rate=4e-3, monitor="loss"),
    decoding=Decoding(beam=8, consensus=128),
    stand_ins=StandIns(),
)
RECIPES = [DEFAULT, PACKAGED, CAPTIONS_ONLY]
