"""Recipes by name, and the one that `--model` picks."""

from dataclasses import replace

from pipeline.errors import CutlineError
from trainer.config import Recipe
from trainer.models import KINDS, is_grounded
from trainer.recipes import cpu, grounded, paper, reduced, shapes

RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for family in (cpu, shapes, paper, reduced, grounded)
    for recipe in family.RECIPES
}


def choose_recipe(name: str | None, model: str | None, dataset: str, sentences: bool) -> Recipe:
    """Returns the recipe named, or else the one for `model` that runs anywhere."""
    if name is None and sentences:
        return learn_from_captions(model or "grounded")
    drawn = dataset.startswith("shapes") and model != "grounded"
    name = name or f"{'shapes' if drawn else 'cpu'}/{model or 'boundary'}"
    if name not in RECIPES:
        raise CutlineError(f"no recipe named {name!r}; cutline recipes lists them")
    recipe = RECIPES[name]
    if sentences and not (recipe.stand_ins or is_grounded(recipe.architecture)):
        raise CutlineError(f"the recipe {name} learns from videos; drop it or --captions-only")
    return _suited(recipe, dataset)


def _suited(recipe: Recipe, dataset: str) -> Recipe:
    if dataset == "msrvtt" and recipe.name.startswith("paper/gru"):  # The paper's limit there.
        return replace(recipe, decoding=replace(recipe.decoding, max_words=50))
    if dataset == "shapes-sound" and "audio" in KINDS[recipe.architecture.model].streams:
        return replace(recipe, features=replace(recipe.features, audio=True))
    return recipe


def learn_from_captions(model: str) -> Recipe:
    recipes = {"grounded": grounded.CAPTIONS_ONLY, "hybrid": grounded.HYBRID_CAPTIONS_ONLY}
    if model not in recipes:
        raise CutlineError(
            f"only --model=grounded and --model=hybrid can learn from captions alone: {model} "
            "has no way to align frames with sentences"
        )
    return recipes[model]


def fine_tuning(base: Recipe) -> Recipe:
    """Small steps, so that a few videos teach the model without erasing what it knows."""
    if is_grounded(base.architecture):
        return grounded.FINE_TUNING
    training = replace(
        base.training, epochs=20, batch=16, learning_rate=5e-4, min_count=1, self_critical_epochs=0
    )
    return replace(base, name="fine-tune", training=training)
