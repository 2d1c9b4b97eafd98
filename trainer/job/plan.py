"""A request, checked against its data before anything slow is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from preprocessing.datasets import Clip, Dataset
from preprocessing.features.sources import FeatureSources
from trainer.config import Recipe
from trainer.job import requirements, settings, sources
from trainer.job.request import Request

_FINE_TUNING_STEPS = 200


@dataclass(frozen=True)
class Plan:
    """A request that has been checked. `filmed` is the dataset whose clips become records."""

    request: Request
    recipe: Recipe
    job_dir: Path
    settings: dict[str, Any]
    dataset: Dataset
    filmed: Dataset
    others: Sequence[Dataset]
    given: FeatureSources


def plan(request: Request, dataset: Dataset | None = None) -> Plan:
    recipe, given = request.resolved(), FeatureSources.open(dict(request.features))
    job_dir, chosen = request.directory(recipe), settings.of(request, recipe)
    settings.check(job_dir, chosen)
    requirements.check(recipe, request, given)
    whole, others = dataset or sources.main_dataset(request), sources.other_datasets(request)
    dataset = sources.without_excluded(whole, request)
    given = sources.matched(given, whole, request.data_dir)
    recipe = sources.completed(recipe, dataset, given, inherited=bool(request.init_from))
    usable = [clip for clip in dataset.split("train") if given.covers(recipe.features, clip)]
    if not (usable or request.records or (recipe.stand_ins and dataset.split("train"))):
        raise CutlineError(
            f"{request.data_dir or dataset.name}: no training clip has both "
            f"{'its features' if given.stores else 'a video'} and a caption; "
            "cutline inspect says what was found, and --captions-only needs no video"
        )
    if request.init_from and not request.epochs and not recipe.stand_ins:
        recipe = _long_enough(recipe, usable or dataset.split("train"))
    # The mean frame is taken from excluded clips too: it is their captions that stay unseen.
    filmed = whole if recipe.stand_ins else dataset
    return Plan(request, recipe, job_dir, chosen, dataset, filmed, others, given)


def _long_enough(recipe: Recipe, clips: Sequence[Clip]) -> Recipe:
    """A handful of captions makes an epoch of one step, and a new word takes many."""
    captions = sum(len(clip.captions) for clip in clips)
    epochs = max(4, min(100, _FINE_TUNING_STEPS * recipe.training.batch // captions))
    return replace(recipe, training=replace(recipe.training, epochs=epochs, patience=epochs))
