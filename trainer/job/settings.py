"""job.json: what a job directory was started with, which a rerun may not change."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipeline.atomic import sweep
from pipeline.errors import CutlineError
from pipeline.manifest import Format, is_sealed
from preprocessing.features.specification import FeatureSpec
from trainer import storage
from trainer.config import Architecture, Decoding, Mixture, Recipe, StandIns, Training
from trainer.job.request import Request

FORMAT = Format("job", 1)
_FILE = "job.json"
_FOLDERS = (storage.CHECKPOINTS, "export", "tensorboard")
_FILES = (_FILE, "metrics.json", "predictions.json", "log.jsonl", ".scored")
_MAY_CHANGE = ("data_dir", "training.epochs", "training.self_critical_epochs")
# Release 0.2.0 named the packaged model by its lexicon too, which training does not read.
_RENAMED_STARTS = {"f139161d3ef6f9a05ada": "0b06a504004a5881f1f9"}
_OTHER_DATA = "the clips or captions have changed, or the networks that read them"


def is_job(folder: Path) -> bool:
    """False for a bare model, such as the packaged one, which knows no dataset."""
    return (folder / _FILE).is_file()


def has_checkpoints(job_dir: Path) -> bool:
    return any((job_dir / storage.CHECKPOINTS).glob("[0-9]*"))


def ready_made_paths(job_dir: Path) -> dict[str, Path]:
    """Where the job's ready-made features were. Jobs of release 0.1.0 do not say."""
    paths = FORMAT.read_file(job_dir / _FILE).get("ready_made", {})
    return {stream: Path(path) for stream, path in paths.items()}


def read(job_dir: Path) -> dict[str, Any]:
    settings: dict[str, Any] = FORMAT.read_file(job_dir / _FILE)["settings"]
    return settings


def of(request: Request, recipe: Recipe) -> dict[str, Any]:
    start = request.init_from and storage.weights_identity(storage.locate(request.init_from)[1])
    return {
        **_flat_recipe(recipe),
        "dataset": request.dataset,
        "data_dir": request.data_dir and str(request.data_dir.resolve()),
        "seed": request.seed,
        "init_from": start,
        "word_vectors": request.vectors_file and request.vectors_file.name,
    }


def recipe_to_resume(job_dir: Path, request: Request, asked: Recipe) -> Recipe:
    """Returns the base recipe that a job was started with, which may have changed since.

    `asked` is the request's own. If it is another recipe or model, it is returned, and `check`
    refuses it.
    """
    _check_is_free(job_dir)
    content = FORMAT.read_file(job_dir / _FILE)
    # Before 0.3.0 a job stored only its settings: the recipe with the flags applied.
    stored = _recipe_of(content.get("base_recipe", content["settings"]))
    is_same = stored.name == asked.name and request.model in (None, stored.architecture.model)
    return stored if is_same else asked


def check(job_dir: Path, settings: dict[str, Any]) -> None:
    """Refuses settings that differ from those of the checkpoints in `job_dir`.

    Also refuses a folder that is no job, if it has something where a job would write.
    """
    _check_is_free(job_dir)
    if not has_checkpoints(job_dir):
        return
    stored = read(job_dir)
    old = _flat_recipe(_recipe_of(stored)) | stored
    old["init_from"] = _RENAMED_STARTS.get(old["init_from"], old["init_from"])
    changes = [
        _OTHER_DATA if name == "data" else f"{name} {old[name]} -> {new}"
        for name, new in settings.items()
        if name not in _MAY_CHANGE and old.get(name, new) != new
    ]
    if changes:
        raise CutlineError(
            f"{job_dir} holds a model trained with other settings: {'; '.join(changes)}. "
            "Choose a new --job-dir; --init-from can start it from this one"
        )


def record(
    job_dir: Path, settings: dict[str, Any], base: Recipe, ready_made: Mapping[str, Path]
) -> None:
    """Claims `job_dir`, and clears what killed runs left in it. The caller holds its lock."""
    check(job_dir, settings)
    paths = {stream: str(path.resolve()) for stream, path in ready_made.items()}
    content = {"settings": settings, "base_recipe": _flat_recipe(base), "ready_made": paths}
    FORMAT.write_file(job_dir / _FILE, content)
    for name in _FOLDERS:
        sweep(job_dir / name)


def _check_is_free(job_dir: Path) -> None:
    if job_dir.exists() and not job_dir.is_dir():
        raise CutlineError(f"{job_dir}: is a file; --job-dir names a folder")
    if is_sealed(job_dir / _FILE):
        return
    if next(storage.checkpoints(job_dir), None):
        raise CutlineError(
            f"{job_dir / _FILE}: missing, damaged or edited, so this job cannot go on; "
            "choose a new --job-dir, and start it from this one with --init-from"
        )
    for path in (job_dir / name for name in (*_FILES, *_FOLDERS)):
        if path.exists() and not (path.name in _FOLDERS and path.is_dir() and _is_empty(path)):
            raise CutlineError(
                f"{path}: not part of a Cutline job, and training would replace it; "
                "choose another --job-dir"
            )


def _is_empty(folder: Path) -> bool:
    return not any(folder.iterdir())


def _recipe_of(flat: dict[str, Any]) -> Recipe:
    """The inverse of `_flat_recipe`. A setting that an older job lacks takes its default.

    So a new setting's default must be what runs did before it existed.
    """
    parts: dict[str, dict[str, Any]] = {}
    for name, value in flat.items():
        part, _, field = name.rpartition(".")
        parts.setdefault(part, {})[field] = tuple(value) if isinstance(value, list) else value
    return Recipe(
        name=flat["name"],
        features=FeatureSpec.from_stored(parts["features"]),
        architecture=Architecture(**parts["architecture"]),
        training=Training(**parts["training"]),
        decoding=Decoding(**parts["decoding"]),
        stand_ins=StandIns(**parts["stand_ins"]) if "stand_ins" in parts else None,
        word_vectors=bool(flat.get("word_vectors")),
        mixture=Mixture(**parts["mixture"]) if "mixture" in parts else None,
    )


def _flat_recipe(recipe: Recipe) -> dict[str, Any]:
    """As JSON holds it, under names such as `training.epochs`."""
    return dict(_flattened(json.loads(json.dumps(asdict(recipe)))))


def _flattened(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, item in value.items():
        if isinstance(item, dict):
            yield from _flattened(item, f"{prefix}{name}.")
        else:
            yield prefix + name, item
