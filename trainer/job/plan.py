"""A request, checked against its data before anything slow is loaded."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError, MissingError, require
from preprocessing.backbones import NETWORKS
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.datasets import Clip, Dataset
from preprocessing.features.sources import FeatureSource, open_source
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import networks, streams
from preprocessing.text.word_vectors import download_fasttext, fasttext_path
from trainer import storage
from trainer.config import Recipe
from trainer.job import settings, sources
from trainer.job.request import Request
from trainer.models import KINDS, is_grounded
from trainer.recipes import RECIPES

_FEWEST_STEPS = 200  # Training steps. With fewer, a model learns no new word.
_FEW_EPOCHS = 4  # A recipe this short was made for a large dataset, and is lengthened for a small.
_NEARLY_ALL = 0.95  # With videos for this share of the clips, no picture is imagined.
_SUPPLIED = ("yolo",)  # Networks that only the user can provide.


@dataclass(frozen=True)
class Plan:
    """A request that has been checked.

    Attributes:
        base: The recipe before flags and data changed it, which the job stores to resume with.
        filmed: The dataset whose clips become records.
        mixes: Whether training clips that have no picture teach through their captions.
    """

    request: Request
    base: Recipe
    recipe: Recipe
    job_dir: Path
    settings: dict[str, Any]
    dataset: Dataset
    filmed: Dataset
    others: Sequence[Dataset]
    given: FeatureSource
    mixes: bool = False


def plan(request: Request, dataset: Dataset | None = None) -> Plan:
    base = request.base_recipe()
    job_dir = request.directory(base)
    if settings.has_checkpoints(job_dir):
        base = settings.recipe_to_resume(job_dir, request, base)
    recipe, given = request.resolved(base), open_source(dict(request.features))
    if recipe.word_vectors and not request.vectors_file:
        request = replace(request, word_vectors=fasttext_path())
    chosen = settings.of(request, recipe)
    settings.check(job_dir, chosen)
    _check_before_downloading(recipe, given)
    whole, others = dataset or sources.main_dataset(request), sources.other_datasets(request)
    _download(recipe, request, given)
    dataset = sources.without_excluded(whole, request)
    given = sources.matched(given, whole, request.data_dir)
    recipe = sources.completed(recipe, dataset, given, inherited=bool(request.init_from))
    usable = [clip for clip in dataset.split("train") if given.covers(recipe.features, clip)]
    mixes = _mixes(request, recipe, len(usable), len(dataset.split("train")))
    if request.also and not (mixes or recipe.stand_ins):
        raise CutlineError(f"the recipe {recipe.name} cannot take --also; --model=grounded can")
    from_captions = recipe.stand_ins or (mixes and is_grounded(recipe.architecture))
    if not (usable or request.records or (from_captions and dataset.split("train"))):
        raise CutlineError(
            f"{request.data_dir or dataset.name}: no training clip has both "
            f"{'its features' if given.stores else 'a video'} and a caption; "
            "cutline inspect says what was found, and --captions-only needs no video"
        )
    if request.init_from and not request.epochs and not from_captions:
        recipe = _long_enough(recipe, usable or dataset.split("train"))
    elif (
        recipe.training.head_start and recipe.training.epochs <= _FEW_EPOCHS and not request.epochs
    ):
        recipe = _long_enough(recipe, dataset.split("train") if mixes or not usable else usable)
    # The mean frame is taken from excluded clips too: it is their captions that stay unseen.
    filmed = whole if recipe.stand_ins else dataset
    return Plan(request, base, recipe, job_dir, chosen, dataset, filmed, others, given, mixes)


def _mixes(request: Request, recipe: Recipe, filmed: int, clips: int) -> bool:
    if not recipe.mixture:
        return False
    if is_grounded(recipe.architecture):
        return True
    # The papers' models borrow the packaged model's way of imagining a picture.
    if not request.also and filmed >= _NEARLY_ALL * clips:
        return False
    on_one_device = not (request.records or request.mirrored or os.environ.get("TF_CONFIG"))
    reads = [(stream.name, stream.input) for stream in streams(recipe.features)]
    only_frames = reads == [("appearance", "frames")]
    return on_one_device and only_frames and storage.shares_packaged_backbone(recipe.features)


def _long_enough(recipe: Recipe, clips: Sequence[Clip]) -> Recipe:
    """A handful of captions makes an epoch of one step, and a new word takes many."""
    captions = sum(len(clip.captions) for clip in clips)
    least = min(_FEW_EPOCHS, recipe.training.epochs)
    epochs = max(least, min(100, _FEWEST_STEPS * recipe.training.batch // max(1, captions)))
    return replace(recipe, training=replace(recipe.training, epochs=epochs, patience=epochs))


def check_requirements(recipe: Recipe, request: Request, given: FeatureSource) -> None:
    """Downloads the recipe's networks. A stream that is `given` needs none."""
    _check_before_downloading(recipe, given)
    _download(recipe, request, given)


def _check_before_downloading(recipe: Recipe, given: FeatureSource) -> None:
    fed = replace(recipe, features=given.applied(recipe.features))
    _check_streams(fed)
    _fetch(fed, [name for name in networks(fed.features).values() if name in _SUPPLIED])
    if fed.features.cuts:
        require("scenedetect", "shots")


def _download(recipe: Recipe, request: Request, given: FeatureSource) -> None:
    fed = replace(recipe, features=given.applied(recipe.features))
    _fetch(fed, networks(fed.features).values(), fasttext=request.vectors_file == fasttext_path())


def _check_streams(recipe: Recipe) -> None:
    model, spec = recipe.architecture.model, recipe.features
    names = {stream.name for stream in streams(spec)}
    if not names:
        raise CutlineError(f"the recipe {recipe.name} is left with no stream to read")
    if unread := names - {*KINDS[model].streams}:
        raise CutlineError(f"the {model} model reads no {min(unread)} stream; gru-eve does")
    if spec.actions == "siglip" and spec.backbone not in PICTURE_TEXT:
        raise CutlineError("--actions=siglip scores the appearance frames: add --backbone=siglip2")
    if spec.ready_made and (recipe.stand_ins or is_grounded(recipe.architecture) or spec.cuts):
        raise MissingError(f"the recipe {recipe.name} needs videos, not ready-made features")


def _fetch(recipe: Recipe, names: Iterable[str], fasttext: bool = False) -> None:
    """A recipe never runs on random weights. The error names flags that do without them."""
    reduced = recipe.name.replace("paper/", "reduced/")
    missing: list[str] = []
    flags: list[str] | None = []
    for name in dict.fromkeys(names):
        try:
            NETWORKS[name].digest()
        except CutlineError as error:
            missing.append(str(error))
            more = _flags_without(name, recipe.features)
            flags = None if flags is None or more is None else flags + more
    try:
        if fasttext:
            download_fasttext()
    except CutlineError as error:
        missing.append(str(error))
        flags = None if flags is None else [*flags, "--word-vectors=none"]
    if missing:
        ways = [f"add {' '.join(flags)}"] if flags else []
        if reduced in RECIPES.keys() - {recipe.name}:
            ways.append(f"use --recipe={reduced}")
        advice = f". To go on without, {', or '.join(ways)}" if ways else ""
        raise MissingError(f"recipe {recipe.name}: {'; and '.join(missing)}{advice}")


def _flags_without(network: str, spec: FeatureSpec) -> list[str] | None:
    """Returns the flags that keep a recipe from needing `network`, or None if no flags do."""
    if network == "yolo":
        return ["--objects=detr"]
    if network != "c3d" or not spec.appearance:
        return None
    readers = (stream.name for stream in streams(spec) if stream.input == "motion_frames")
    return [f"--{name}=none" for name in readers]
