"""Recipes by name, and the one that `--model` picks."""

from dataclasses import replace

from pipeline.errors import CutlineError
from trainer.config import Recipe
from trainer.recipes import captions_only, cpu, paper, reduced, shapes

RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for family in (cpu, shapes, paper, reduced, captions_only)
    for recipe in family.RECIPES
}


def choose_recipe(name: str | None, model: str | None, dataset: str, sentences: bool) -> Recipe:
    """The recipe named, or else the one for `model` that runs anywhere."""
    if name is None and sentences:
        return learn_from_captions(model or "hybrid")
    name = name or f"{'shapes' if dataset.startswith('shapes') else 'cpu'}/{model or 'boundary'}"
    if name not in RECIPES:
        raise CutlineError(f"no recipe named {name!r}; cutline recipes lists them")
    if sentences and not RECIPES[name].stand_ins:
        raise CutlineError(f"the recipe {name} learns from videos; drop it or --captions-only")
    return _suited(RECIPES[name], dataset)


def _suited(recipe: Recipe, dataset: str) -> Recipe:
    if dataset == "msrvtt" and recipe.name.startswith("paper/gru"):  # The paper's limit there.
        return replace(recipe, decoding=replace(recipe.decoding, max_words=50))
    if dataset == "shapes-sound" and recipe.architecture.model != "hybrid":
        return replace(recipe, features=replace(recipe.features, audio=True))
    return recipe


def learn_from_captions(model: str) -> Recipe:
    if model != "hybrid":
        raise CutlineError(
            f"only --model=hybrid can learn from captions alone: {model} has no way to align "
            "frames with sentences"
        )
    return captions_only.DEFAULT


def fine_tuning(base: Recipe) -> Recipe:
    """Small steps, so that a few videos teach the model without erasing what it knows."""
    training = replace(
        base.training, epochs=20, batch=16, learning_rate=5e-4, min_count=1, self_critical_epochs=0
    )
    return replace(base, name="fine-tune", training=training)
