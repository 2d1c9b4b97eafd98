"""Recipes without the settings that the papers' models gained, so that earlier jobs resume."""

from dataclasses import replace

from trainer.config import Decoding, Recipe, Training
from trainer.models import KINDS


def previous(recipe: Recipe) -> Recipe:
    """Returns `recipe` without them. What a flag can set is left as it is."""
    kind, training = KINDS[recipe.architecture.model], recipe.training
    if not kind.from_a_paper:
        return recipe
    if recipe.name.startswith("paper/"):
        monitor, patience = ("CIDEr", 50) if kind.has_fixed_encoder else ("loss", 8)
        training = replace(
            training,
            monitor=monitor,
            patience=patience,
            buckets=True,
            head_start=False,
            per_sentence=False,
            averaging=None,
            epsilon=Training.epsilon,
        )
        if kind.has_fixed_encoder:
            recipe = replace(recipe, decoding=Decoding(beam=1, max_words=30))
    return replace(recipe, architecture=replace(recipe.architecture, parts=()), training=training)
