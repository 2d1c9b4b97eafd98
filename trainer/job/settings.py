"""job.json: what a job directory was started with, which a rerun may not change."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from pipeline.manifest import Format
from trainer import storage
from trainer.config import Recipe
from trainer.job.request import Request

FORMAT = Format("job", 1)
_FILE = "job.json"
_MAY_CHANGE = ("data_dir", "training.epochs", "training.self_critical_epochs")
_OTHER_DATA = "the clips or captions have changed, or the networks that read them"
_BEFORE_IT_WAS_A_SETTING = {
    **{f"features.{name}": None for name in ("motion", "objects", "actions")},
    "features.audio": False,
}


def read(job_dir: Path) -> dict[str, Any]:
    settings: dict[str, Any] = FORMAT.read_file(job_dir / _FILE)["settings"]
    return settings


def of(request: Request, recipe: Recipe) -> dict[str, Any]:
    start = request.init_from and storage.identity(storage.locate(request.init_from)[1])
    settings = {
        **asdict(recipe),
        "dataset": request.dataset,
        "data_dir": request.data_dir and str(request.data_dir.resolve()),
        "seed": request.seed,
        "init_from": start,
        "word_vectors": request.vectors_file and request.vectors_file.name,
    }
    return dict(_flattened(json.loads(json.dumps(settings))))


def check(job_dir: Path, settings: dict[str, Any]) -> None:
    """Refuses settings that differ from those of the checkpoints in `job_dir`."""
    if not any((job_dir / storage.CHECKPOINTS).glob("[0-9]*")):
        return
    old = _BEFORE_IT_WAS_A_SETTING | read(job_dir)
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


def record(job_dir: Path, settings: dict[str, Any]) -> None:
    check(job_dir, settings)
    FORMAT.write_file(job_dir / _FILE, {"settings": settings})


def _flattened(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, item in value.items():
        if isinstance(item, dict):
            yield from _flattened(item, f"{prefix}{name}.")
        else:
            yield prefix + name, item
