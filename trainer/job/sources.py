"""Reads what a request names to learn from."""

import logging
from dataclasses import replace
from pathlib import Path

from pipeline.errors import CutlineError, one_line
from preprocessing.datasets import Clip, Dataset, load_dataset, msvd
from preprocessing.datasets.annotations import read_sentences, read_text
from preprocessing.datasets.dataset import some
from preprocessing.features.labels import with_labels
from preprocessing.features.sources import FeatureSource, ReadyMadeSource
from preprocessing.text.vocabulary import normalise
from preprocessing.video.filenames import video_id
from trainer.config import Recipe
from trainer.job import settings
from trainer.job.request import Request

log = logging.getLogger("cutline")


def main_dataset(request: Request) -> Dataset:
    if request.sentences:
        return _sentences(request.sentences)
    dataset = load_dataset(request.dataset or "", request.data_dir)
    for problem in dataset.problems:
        log.warning("warning: %s", one_line(problem))
    return dataset


def dataset_of(job_dir: Path) -> Dataset:
    """The dataset that a job was trained on. A file of sentences has no clips to offer."""
    job = settings.read(job_dir)
    if job["dataset"] is None:
        return Dataset("sentences", ())
    return load_dataset(job["dataset"], job["data_dir"] and Path(job["data_dir"]))


def other_datasets(request: Request) -> list[Dataset]:
    return [
        _sentences(place) if name == "sentences" and place else load_dataset(name, place)
        for name, place in request.also
    ]


def matched(given: FeatureSource, dataset: Dataset, data_dir: Path | None) -> FeatureSource:
    """`given`, knowing MSVD's short names. Refuses a store that has none of the dataset's clips."""
    clips, aliases = {clip.id for clip in dataset.clips}, {}
    for stream, store in given.stores.items():
        ids = set(store.ids())
        if dataset.name == "msvd" and not ids & clips:
            names = (msvd.clip_names(data_dir) if data_dir else {}) or msvd.numbered(clips)
            aliases[stream] = {clip: short for short, clip in names.items() if short in ids}
        if not (ids & clips or aliases.get(stream)):
            raise CutlineError(
                f"the ready-made {stream} features ({some(sorted(ids))}) name no clip of "
                f"{dataset.name} ({some(sorted(clips))})"
            )
    return ReadyMadeSource(given.stores, aliases) if aliases else given


def completed(recipe: Recipe, dataset: Dataset, given: FeatureSource, inherited: bool) -> Recipe:
    """The recipe with what the data decides: ready-made widths, and labels in the dictionary."""
    spec = given.applied(recipe.features)
    if not inherited:
        captions = (caption for clip in dataset.split("train") for caption in clip.captions)
        spec = with_labels(spec, captions, given.object_labels)
    elif spec != recipe.features:
        raise CutlineError(
            f"--init-from needs its model's --features: {recipe.features.ready_made}"
        )
    return replace(recipe, features=spec)


def without_excluded(dataset: Dataset, request: Request) -> Dataset:
    """The dataset less the clips that --exclude lists."""
    if not request.exclude:
        return dataset
    excluded = {video_id(line.strip()) for line in read_text(request.exclude).split("\n")} - {""}
    if unknown := excluded - {clip.id for clip in dataset.clips}:
        raise CutlineError(f"{request.exclude}: {min(unknown)!r} is no clip of {dataset.name}")
    return replace(dataset, clips=tuple(c for c in dataset.clips if c.id not in excluded))


def _sentences(path: Path) -> Dataset:
    """Each distinct sentence is a clip. In a long file, one in twenty is kept for validation."""
    sentences = list(dict.fromkeys(filter(None, map(normalise, read_sentences(path)))))
    if not sentences:
        raise CutlineError(f"{path}: holds no sentences")
    held = range(0, len(sentences), 20)[:200] if len(sentences) >= 400 else ()
    clips = (Clip(str(n), "val" if n in held else "train", (s,)) for n, s in enumerate(sentences))
    return Dataset("sentences", tuple(clips))
