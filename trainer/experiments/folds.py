"""Cross-validation: every clip is captioned by a model that never saw it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from pipeline.manifest import Format, fingerprint
from preprocessing.datasets import SPLITS, Clip, Dataset
from preprocessing.text.vocabulary import normalise
from trainer.job import sources
from trainer.job.request import Request
from trainer.job.run import run
from trainer.metrics.cider import Cider
from trainer.metrics.coco import METRICS, Captions, Scorer

_FORMAT, _FILE = Format("fold", 1), "fold.json"
_VALIDATION_ONE_IN = 10
# In these datasets an id is the name of a source video or movie, then this many parts after a "_".
_PARTS_AFTER_THE_SOURCE = {"msvd": 2, "mvad": 1, "mpii-md": 1}


def split(dataset: Dataset, count: int) -> list[Dataset]:
    """`count` copies of the dataset, each with another part of its clips as the test split.

    A copy's validation clips are a tenth of the rest. Clips cut from one source stay together, and
    the dataset's own splits play no part.
    """
    parts = _dealt(dataset.name, dataset.clips, count)
    if not all(parts):
        raise CutlineError(
            f"{dataset.name}: --folds={count} needs clips from {count} videos, each with a file "
            f"and a caption, and there are {sum(map(bool, parts))}"
        )
    folds = []
    for test in parts:
        rest = [clip for clip in dataset.clips if clip.id not in test]
        val = _dealt(dataset.name, rest, _VALIDATION_ONE_IN)[-1]
        train = {clip.id for clip in rest} - val
        folds.append(_with_splits(dataset, {"train": train, "val": val, "test": test}))
    return folds


def held_out_captions(request: Request, folds: Sequence[Dataset]) -> dict[str, str]:
    """Trains on each fold, in a job inside the request's, and pools their test captions by clip."""
    said: dict[str, str] = {}
    for number, fold in enumerate(folds, 1):
        assert request.job_dir is not None
        job_dir, teacher = request.job_dir / f"fold-{number}", request.boundaries_from
        of_fold = replace(
            request, job_dir=job_dir, boundaries_from=teacher and teacher / job_dir.name
        )
        run(of_fold, _QuickScorer(), fold)
        _FORMAT.write_file(job_dir / _FILE, {name: list(fold.references(name)) for name in SPLITS})
        said |= predictions(job_dir)
    return said


def predictions(job_dir: Path) -> dict[str, str]:
    """A finished job's caption for each test clip."""
    entries = json.loads((job_dir / "predictions.json").read_bytes())
    return {entry["image_id"]: entry["caption"] for entry in entries}


def dataset_of(job_dir: Path) -> Dataset:
    """The dataset that a job was trained on, with its fold's splits if it is one of several."""
    dataset = sources.dataset_of(job_dir)
    if not (job_dir / _FILE).exists():
        return dataset
    stored = _FORMAT.read_file(job_dir / _FILE)
    return _with_splits(dataset, {name: set(stored[name]) for name in SPLITS})


class _QuickScorer(Scorer):
    """CIDEr alone, with no Java. The pooled captions get the full scores."""

    def __init__(self) -> None:
        self.tokenizer = "plain"

    def scores(self, predictions: Mapping[str, str], references: Captions) -> dict[str, Any]:
        found: dict[str, Any] = dict.fromkeys(METRICS)
        if predictions:
            cider = Cider(
                [[normalise(c).split() for c in references[clip]] for clip in predictions]
            )
            each = [
                cider.score(n, normalise(text).split())
                for n, text in enumerate(predictions.values())
            ]
            found["CIDEr"] = sum(each) / len(each)
        return {**found, "clips": len(predictions), "tokenizer": self.tokenizer}


def _dealt(dataset: str, clips: Sequence[Clip], count: int) -> list[set[str]]:
    """The clips' ids in `count` parts of about one size, in an order that depends on them alone."""
    by_source: dict[str, list[str]] = {}
    for clip in clips:
        source = clip.id.rsplit("_", _PARTS_AFTER_THE_SOURCE.get(dataset, 0))[0]
        by_source.setdefault(source, []).append(clip.id)
    parts: list[set[str]] = [set() for _ in range(count)]
    for source in sorted(by_source, key=fingerprint):
        min(parts, key=len).update(by_source[source])
    return parts


def _with_splits(dataset: Dataset, splits: Mapping[str, set[str]]) -> Dataset:
    names = {clip: name for name, ids in splits.items() for clip in ids}
    clips = (replace(clip, split=names[clip.id]) for clip in dataset.clips if clip.id in names)
    return Dataset(dataset.name, tuple(clips))
