"""The stages of a run in order. Each is skipped when its work is already there."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from pipeline.locks import locked
from pipeline.manifest import fingerprint
from preprocessing.datasets import Dataset
from trainer.config import Recipe
from trainer.export.saved_model import IN_JOB, export
from trainer.job import estimate, settings, sources
from trainer.job.request import Request
from trainer.recipes.paper import departures

log = logging.getLogger("cutline")
_FINE_TUNING_STEPS = 200


@dataclass(frozen=True)
class Outcome:
    """`metrics` is metrics.json; `failures` says which videos were left out, and why."""

    job_dir: Path
    metrics: dict[str, Any]
    failures: list[str]


def run(request: Request) -> Outcome:
    recipe = request.resolved()
    job_dir, chosen = request.directory(recipe), settings.of(request, recipe)
    settings.check(job_dir, chosen)
    whole, others = sources.main_dataset(request), sources.other_datasets(request)
    dataset = sources.without_excluded(whole, request)
    if not any(clip.video or recipe.stand_ins for clip in dataset.split("train")):
        raise CutlineError(
            f"{request.data_dir or dataset.name}: no training clip has both a video and a caption; "
            "cutline inspect says what was found, and --captions-only needs no video"
        )
    if request.init_from and not request.epochs and not recipe.stand_ins:
        recipe = _long_enough(recipe, dataset)

    with locked(job_dir):
        differences = "".join(f"\n  - {departure}" for departure in departures(recipe))
        log.info("Recipe %s departs from the paper:%s", recipe.name, differences)
        minutes = estimate.minutes(dataset, sum(len(d.split("train")) for d in others), recipe)
        log.info("About %.0f min here, less with cached features or a GPU.", minutes)

        import keras

        from preprocessing.records import build_records
        from trainer.job import prepare
        from trainer.job.score import score
        from trainer.training.loop import fit

        # The mean frame is taken from excluded clips too: it is their captions that stay unseen.
        filmed = whole if recipe.stand_ins else dataset
        records = build_records(filmed, recipe.features)
        texts = [[d.references(s) for s in ("train", "val")] for d in (dataset, *others)]
        settings.record(job_dir, {**chosen, "data": fingerprint([records.inputs, texts])})
        keras.utils.set_random_seed(request.seed)
        if recipe.stand_ins:
            ready = prepare.from_captions(dataset, others, records, recipe, request.init_from)
        else:
            ready = prepare.from_videos(dataset, records, recipe, request.init_from)
        fit(ready.model, ready.train, ready.val, recipe.training, job_dir, request.seed)
        metrics = score(ready.model, filmed, records, recipe, job_dir)
        export(job_dir, job_dir / IN_JOB)
    return Outcome(job_dir, metrics, records.failures)


def _long_enough(recipe: Recipe, dataset: Dataset) -> Recipe:
    """A handful of captions makes an epoch of one step, and a new word takes many."""
    captions = sum(len(clip.captions) for clip in dataset.split("train") if clip.video)
    epochs = max(4, min(100, _FINE_TUNING_STEPS * recipe.training.batch // captions))
    return replace(recipe, training=replace(recipe.training, epochs=epochs, patience=epochs))
