"""What a user asks of a run, and the recipe that follows from it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from preprocessing.backbones.picture_text import picture_text
from trainer import storage
from trainer.config import Recipe
from trainer.models import KINDS, is_grounded
from trainer.recipes import choose_recipe, fine_tuning

NONE = "none"
"""Turns off what the recipe has."""


@dataclass(frozen=True)
class Request:
    """The flags of `python -m trainer.task`, whose --help explains each."""

    dataset: str | None = None
    data_dir: Path | None = None
    job_dir: Path | None = None
    model: str | None = None
    recipe: str | None = None
    seed: int = 0
    captions_only: bool = False
    sentences: Path | None = None
    also: tuple[tuple[str, Path | None], ...] = ()
    exclude: Path | None = None
    init_from: Path | None = None
    epochs: int | None = None
    self_critical_epochs: int | None = None
    learning_rate: float | None = None
    backbone: str | None = None
    max_frames: int | None = None
    coefficients: int | None = None
    motion: str | None = None
    objects: str | None = None
    actions: str | None = None
    audio: bool = False
    features: tuple[tuple[str, Path], ...] = ()
    word_vectors: Path | None = None
    boundaries_from: Path | None = None
    layers: int | None = None
    units: int | None = None
    records: str | None = None
    mirrored: bool = False
    mixed_precision: str | None = None
    export: bool = True

    @property
    def vectors_file(self) -> Path | None:
        return None if str(self.word_vectors) == NONE else self.word_vectors

    def base_recipe(self) -> Recipe:
        """Returns the recipe that the flags choose, before other flags change its settings."""
        if (self.dataset is None) == (self.sentences is None):
            raise CutlineError("name one thing to learn from: --dataset or --captions-only=FILE")
        if self.init_from:
            return self._fine_tuning_recipe()
        model = "grounded" if self.also and not (self.recipe or self.model) else self.model
        return choose_recipe(self.recipe, model, self.dataset or "", self._from_captions)

    def resolved(self, base: Recipe | None = None) -> Recipe:
        """Returns `base`, by default `base_recipe()`, with the settings that the flags change."""
        recipe = base or self.base_recipe()
        if self._from_captions and recipe.mixture:
            recipe = replace(recipe, mixture=replace(recipe.mixture, pictures=False))
        training = self._given("epochs", "self_critical_epochs", "learning_rate")
        if self.mixed_precision:
            training["precision"] = f"mixed_{self.mixed_precision}"
        recipe = replace(
            recipe,
            features=replace(recipe.features, **self._feature_flags()),
            architecture=replace(recipe.architecture, **self._given("layers", "units")),
            training=replace(recipe.training, **training),
            word_vectors=bool(self.vectors_file) if self.word_vectors else recipe.word_vectors,
        )
        kind, backbone = KINDS[recipe.architecture.model], recipe.features.backbone
        if self.mixed_precision and not kind.from_a_paper:
            raise CutlineError(
                f"--mixed-precision is for the papers' models, not {recipe.architecture.model}"
            )
        if recipe.stand_ins and backbone != "siglip":
            raise CutlineError("a hybrid model needs the siglip backbone to learn from captions")
        if is_grounded(recipe.architecture):
            picture_text(backbone)
        return recipe

    def directory(self, recipe: Recipe) -> Path:
        name = recipe.name.removeprefix("cpu/").removeprefix("shapes/").replace("/", "-")
        return self.job_dir or Path("jobs") / f"{self.dataset or 'sentences'}-{name}"

    @property
    def _from_captions(self) -> bool:
        return self.captions_only or self.sentences is not None

    def _feature_flags(self) -> dict[str, Any]:
        given = self._given("backbone", "max_frames", "coefficients", "motion", "objects")
        given |= self._given("actions") | ({"audio": True} if self.audio else {})
        return {name: None if value == NONE else value for name, value in given.items()}

    def _fine_tuning_recipe(self) -> Recipe:
        architecture, spec, _, decoding = storage.settings(storage.locate(self.init_from)[1])
        reshapes = self._feature_flags() or self._given("layers", "units", "word_vectors")
        if self.recipe or reshapes or self.model not in (None, architecture.model):
            raise CutlineError(
                f"--init-from takes the model ({architecture.model}) and its features from "
                f"{self.init_from}; drop the flags that choose them"
            )
        base = fine_tuning(choose_recipe(None, architecture.model, "", self._from_captions))
        decoding = replace(decoding, max_words=max(decoding.max_words, base.decoding.max_words))
        return replace(base, architecture=architecture, features=spec, decoding=decoding)

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}
