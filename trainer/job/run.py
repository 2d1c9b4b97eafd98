"""The stages of a run in order. Each is skipped when its work is already there."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.atomic import locked
from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from preprocessing.datasets import Dataset
from preprocessing.runtime.gpu import gpu_status, naming_lack_of_memory
from trainer import storage
from trainer.export.saved_model import IN_JOB, export
from trainer.job import estimate, settings
from trainer.job.plan import Plan, plan
from trainer.job.request import Request
from trainer.models import KINDS
from trainer.recipes.departures import departures

if TYPE_CHECKING:
    from preprocessing.records.shards import Records
    from trainer.job.prepare import Prepared
    from trainer.metrics.coco import Scorer
    from trainer.training.batches import Share

log = logging.getLogger("cutline")


@dataclass(frozen=True)
class Outcome:
    """`metrics` is metrics.json; `failures` says which videos were left out, and why.

    A worker that is not the chief has no metrics. After fine-tuning, `before` has each split's
    CIDEr with the model that it started from.
    """

    job_dir: Path
    metrics: dict[str, Any]
    failures: list[str]
    before: dict[str, float] = field(default_factory=dict)


def run(
    request: Request, scorer: "Scorer | None" = None, dataset: Dataset | None = None
) -> Outcome:
    """Trains, scores and exports.

    Args:
        scorer: Several runs may share one, which then reads the references once.
        dataset: In place of the one that the request names, such as a fold of it.
    """
    planned = plan(request, dataset)
    recipe, job_dir = planned.recipe, planned.job_dir
    found = departures(recipe, inherited=bool(request.init_from), mixes=planned.mixes)
    differences = "".join(f"\n  - {departure}" for departure in found)
    log.info("Recipe %s departs from the paper:%s", recipe.name, differences)
    other_clips = sum(len(other.split("train")) for other in planned.others)
    log.info(
        "About %.0f min here for features, scoring and export, and %.1f min for each epoch, "
        "of at most %d. A GPU takes less.",
        *estimate.minutes(planned.dataset, other_clips, recipe),
        recipe.training.epochs + recipe.training.self_critical_epochs,
    )
    log.info("GPU: %s", gpu_status())

    from trainer.training.replicas import strategy_for

    strategy, share = strategy_for(request.mirrored)
    if strategy and (recipe.stand_ins or planned.mixes or recipe.training.self_critical_epochs):
        raise CutlineError("mixed, captions-only and self-critical training run on one device")
    with (
        locked(job_dir) if not share.index else nullcontext(),
        naming_lack_of_memory("choose a smaller recipe, or fewer --max-frames or --units"),
    ):
        return _stages(planned, strategy, share, scorer)


def _stages(planned: Plan, strategy: Any, share: "Share", scorer: "Scorer | None") -> Outcome:
    import keras

    from preprocessing.records.published import open_records
    from preprocessing.records.shards import build_records
    from trainer.job import prepare
    from trainer.job.score import cider_before, score
    from trainer.metrics.coco import Scorer
    from trainer.training.loop import fit

    request, recipe, job_dir = planned.request, planned.recipe, planned.job_dir
    dataset, is_chief = planned.dataset, not share.index
    teacher = _teacher(planned, strategy, scorer)
    if request.records:
        records = open_records(request.records, planned.filmed, recipe.features)
    else:
        records = build_records(planned.filmed, recipe.features, planned.given)
    texts: list[Any] = [
        [d.references(s) for s in ("train", "val")] for d in (dataset, *planned.others)
    ]
    more_records = [_pictures(other, planned) for other in planned.others]
    texts += [more.inputs for more in more_records if more]
    chosen = {**planned.settings, "data": fingerprint([records.inputs, texts])}
    if is_chief:
        settings.record(job_dir, chosen, planned.base, dict(request.features))
    else:
        settings.check(job_dir, chosen)

    keras.utils.set_random_seed(request.seed)
    with _precision(recipe.training.precision):
        start, vectors = request.init_from, request.vectors_file
        if planned.mixes:
            ready = _mixed(planned, [records, *more_records])
        elif recipe.stand_ins:
            from trainer.job.stand_ins import from_captions

            ready = from_captions(dataset, planned.others, records, recipe, start)
        else:
            taught = prepare.spelled_as_before(dataset, job_dir)
            ready = prepare.from_videos(taught, records, recipe, start, vectors, teacher, share)
        model, training = ready.model, recipe.training
        fit(model, ready.train, ready.val, training, job_dir, request.seed, strategy, is_chief)
    if not is_chief:
        return Outcome(job_dir, {}, records.failures)
    if training.precision != "float32":  # What is scored is what will be served.
        model = storage.load_model(*storage.locate(job_dir))
    del ready
    scorer = scorer or Scorer()
    before = cider_before(start, planned.filmed, records, recipe, scorer) if start else {}
    metrics = score(model, planned.filmed, records, recipe, job_dir, scorer)
    if request.export:
        export(job_dir, job_dir / IN_JOB)
    failures = [failure for each in (records, *more_records) if each for failure in each.failures]
    return Outcome(job_dir, metrics, failures, before)


def _pictures(other: Dataset, planned: Plan) -> "Records | None":
    """The records of a dataset that --also names, if its pictures are learned from."""
    from preprocessing.records.shards import build_records

    mixture = planned.recipe.mixture
    if not (planned.mixes and mixture and mixture.pictures):
        return None
    taught = replace(other, clips=tuple(clip for clip in other.clips if clip.split != "test"))
    return build_records(taught, planned.recipe.features)


def _mixed(planned: Plan, records: list["Records | None"]) -> "Prepared":
    from trainer.job.prepare import from_mixture
    from trainer.mixture.examples import examples_of

    request, recipe = planned.request, planned.recipe
    assert recipe.mixture is not None
    train, val = [], []
    for dataset, stored in zip((planned.dataset, *planned.others), records, strict=True):
        taught = examples_of(dataset, "train", stored if recipe.mixture.pictures else None)
        train += [replace(example, foreign=dataset is not planned.dataset) for example in taught]
        val += examples_of(dataset, "val", stored)
    pictured = sum(example.frames is not None for example in train)
    log.info(
        "%d clips teach by their pictures, %d by captions alone", pictured, len(train) - pictured
    )
    return from_mixture(train, val, recipe, request.init_from, request.vectors_file)


def _teacher(planned: Plan, strategy: Any, scorer: "Scorer | None") -> Path | None:
    """The boundary job that says how many equal chunks a video has, trained first if need be."""
    request, recipe = planned.request, planned.recipe
    if not KINDS[recipe.architecture.model].has_teacher or request.init_from:
        return None
    if request.boundaries_from:
        return request.boundaries_from
    if strategy:
        raise CutlineError(
            "train the boundary model first, and name its job with --boundaries-from"
        )
    name, job_dir = recipe.name.removesuffix("-chunks"), planned.job_dir / "boundary"
    run(
        replace(request, recipe=name, model=None, job_dir=job_dir, export=False),
        scorer,
        planned.dataset,
    )
    return job_dir


@contextmanager
def _precision(policy: str) -> Iterator[None]:
    import keras

    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
