"""Checkpoints. Each is a model folder with the best weights so far, plus the state to resume."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors.numpy import load_file

from pipeline.atomic import discard, make_way, sweep
from trainer import storage
from trainer.training.objective import Objective

_STATE = "state.safetensors"
_KEPT = 2  # The newest, and one to fall back on if that is damaged.


def save(
    job_dir: Path, objective: Objective, best: storage.Weights, history: list[dict[str, Any]]
) -> None:
    home = job_dir / storage.CHECKPOINTS
    sweep(home)
    folder = home / f"{len(history):05d}"
    manifest = {**storage.description(objective.model), "history": history}
    make_way(folder)
    with storage.FORMAT.write(folder, manifest) as draft:
        (draft / storage.WEIGHTS).write_bytes(safetensors.numpy.save(best))
        state = {str(n): np.array(v.numpy(), order="C") for n, v in enumerate(objective.state())}
        (draft / _STATE).write_bytes(safetensors.numpy.save(state))
    for other in home.glob("[0-9]*"):
        if other.name.isdecimal() and not 0 <= len(history) - int(other.name) < _KEPT:
            discard(other)


def restore(job_dir: Path, objective: Objective) -> tuple[storage.Weights, list[dict[str, Any]]]:
    """Resumes from the newest whole checkpoint. Returns its best weights and its history."""
    for folder, manifest in storage.checkpoints(job_dir):
        state = load_file(folder / _STATE)
        for n, variable in enumerate(objective.state()):
            variable.assign(state[str(n)])
        return load_file(folder / storage.WEIGHTS), manifest["history"]
    return {}, []
