"""Runs a table's rows over several seeds. Each run is a job directory, so all of it resumes."""

import functools
import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.errors import CorruptError, CutlineError, MissingError, one_line
from pipeline.manifest import Format, fingerprint
from preprocessing.datasets import Dataset
from preprocessing.datasets.shapes import FACTS, facts_right
from preprocessing.features.sources import FeatureSource, open_source
from preprocessing.features.streams import network_identities, streams
from trainer.config import Recipe, Training
from trainer.experiments.folds import held_out_captions, predictions, split
from trainer.experiments.published import DEFAULTS, TABLES
from trainer.job import settings, sources
from trainer.job.request import Request
from trainer.job.run import run
from trainer.metrics.coco import METRICS, Scorer
from trainer.models import KINDS
from trainer.recipes import RECIPES

log = logging.getLogger("cutline")
FORMAT = Format("result", 1)
_RESULT = "result.json"
_NOT_IN_DIGEST = (  # Stored results were filed without these settings at these values.
    ("mixture", None),
    ("training.head_start", False),
    ("training.commonest", None),
    ("training.per_sentence", False),
    ("training.averaging", None),
    ("training.epsilon", Training.epsilon),
)


@dataclass
class Row:
    """For each seed that has run: its `scores` on held-out clips, and its CIDEr `by_clip`."""

    name: str
    recipe: str
    scores: list[dict[str, float | None]] = field(default_factory=list)
    by_clip: list[dict[str, float]] = field(default_factory=list)
    why_not: str = "not run"


@dataclass(frozen=True)
class Experiment:
    """One table on one dataset.

    Attributes:
        base: The flags that all runs share. Its job directory is their parent.
        reduced: Small recipes in place of the papers' own.
        folds: Cross-validate on every clip that has a video, in place of the dataset's splits.
    """

    table: str
    base: Request
    dataset: Dataset
    reduced: bool
    seeds: int
    folds: int | None = None

    def rows(self, chosen: Collection[str] | None = None) -> list[Row]:
        """Trains what is missing of the `chosen` rows (all by default), and reads every row."""
        rows = [Row(name, f"{self._family}/{name}") for name in TABLES[self.table]]
        if rows[0].recipe not in RECIPES:
            raise CutlineError(f"the table {self.table} is for --dataset=shapes --size=reduced")
        if unknown := set(chosen or ()) - set(TABLES[self.table]):
            raise CutlineError(
                f"no row {min(unknown)!r}; choose from {', '.join(TABLES[self.table])}"
            )
        if chosen and "boundary-chunks" in chosen:  # The full model counts its chunks.
            chosen = {*chosen, "boundary"}
        scorer = Scorer()
        for row in rows:
            try:
                for seed in range(self.seeds):
                    self._add(row, seed, scorer, train=chosen is None or row.name in chosen)
            except MissingError as error:
                log.warning("warning: %s", one_line(error))
                row.why_not = f"not run: {one_line(error)}"
        return rows

    def job_dir(self, recipe: str, seed: int) -> Path:
        assert self.base.job_dir is not None
        name = f"{recipe.replace('/', '-')}-seed{seed}"
        return self.base.job_dir / (f"{name}-folds{self.folds}" if self.folds else name)

    @property
    def _family(self) -> str:
        is_drawn = self.dataset.name.startswith("shapes")
        if self.table == DEFAULTS:
            return "shapes" if is_drawn else "cpu"
        if not self.reduced:
            return "paper"
        return "reduced-shapes" if is_drawn else "reduced"

    @functools.cached_property
    def _source(self) -> FeatureSource:
        source = open_source(dict(self.base.features))
        return sources.matched(source, self.dataset, self.base.data_dir)

    @functools.cached_property
    def _usable(self) -> Dataset:
        """The clips that have a video or all their ready-made features, for every row alike."""
        source, first = self._source, f"{self._family}/{TABLES[self.table][0]}"
        spec = source.applied(replace(self.base, recipe=first).resolved().features)
        clips = (clip for clip in self.dataset.clips if source.covers(spec, clip))
        return replace(self.dataset, clips=tuple(clips))

    @functools.cached_property
    def _data(self) -> str:
        """A digest of the captions, videos and ready-made features."""
        return fingerprint([self._source.described(clip) for clip in self.dataset.clips])

    def _add(self, row: Row, seed: int, scorer: Scorer, train: bool) -> None:
        job_dir = self.job_dir(row.recipe, seed)
        request = replace(self.base, recipe=row.recipe, seed=seed, job_dir=job_dir, export=False)
        reads = {stream.name for stream in streams(RECIPES[row.recipe].features)}
        request = replace(request, features=tuple(f for f in request.features if f[0] in reads))
        if KINDS[RECIPES[row.recipe].architecture.model].has_teacher:
            full = row.recipe.removesuffix("-chunks")
            request = replace(request, boundaries_from=self.job_dir(full, seed))
        inputs = fingerprint([_settings(request), self._data, scorer.tokenizer])
        if _recipe(request) != request.resolved():
            log.warning("warning: %s: keeps the earlier recipe that it began with", job_dir)
        result = _read(job_dir / _RESULT)
        if result.get("inputs") != inputs or _is_of_other_networks(result, request):
            if not train:
                return
            log.info("\n== %s, seed %d", row.recipe, seed)
            result = self._result(request, scorer)
            result |= {"inputs": inputs, "networks": _networks(request)}
            FORMAT.write_file(job_dir / _RESULT, result)
        row.scores.append(result["scores"])
        row.by_clip.append(result["by_clip"])

    def _result(self, request: Request, scorer: Scorer) -> dict[str, Any]:
        if self.folds:
            said = held_out_captions(request, split(self._usable, self.folds))
            references = {clip.id: clip.captions for clip in self._usable.clips}
            found = scorer.scores(said, references)
        else:
            outcome = run(request, scorer, self.dataset)
            said, references = predictions(outcome.job_dir), self.dataset.references("test")
            found = outcome.metrics["test"]
        if not said:
            raise CutlineError(f"{self.dataset.name}: no test clip has a video to score")
        scores = {metric: found[metric] for metric in METRICS}
        if self.dataset.name.startswith("shapes"):
            right = [facts_right(caption, references[clip][0]) for clip, caption in said.items()]
            scores |= {fact: 100 * sum(one[fact] for one in right) / len(right) for fact in FACTS}
        return {"scores": scores, "by_clip": scorer.cider_by_clip(said, references)}


def _settings(request: Request) -> dict[str, Any]:
    """What a result is filed under, without the settings that came after its job began."""
    chosen = {**settings.of(request, _recipe(request)), "data_dir": None}
    assert request.job_dir is not None
    known = settings.read(request.job_dir) if settings.is_job(request.job_dir) else chosen
    return {n: v for n, v in chosen.items() if n in known and (n, v) not in _NOT_IN_DIGEST}


def _recipe(request: Request) -> Recipe:
    """A job that an earlier release began goes on with that release's recipe."""
    job_dir = request.job_dir
    assert job_dir is not None
    base = request.base_recipe()
    if settings.is_job(job_dir):
        base = settings.recipe_to_resume(job_dir, request, base)
    return request.resolved(base)


def _networks(request: Request) -> dict[str, Any]:
    source = open_source(dict(request.features))
    return network_identities(source.applied(_recipe(request).features))


def _is_of_other_networks(result: dict[str, Any], request: Request) -> bool:
    """A result stands if it does not say, or if the weights are not here to compare."""
    try:
        return "networks" in result and result["networks"] != _networks(request)
    except CutlineError:
        return False


def _read(path: Path) -> dict[str, Any]:
    try:
        return FORMAT.read_file(path)
    except CorruptError:  # The job is still there to make it from.
        return {}
