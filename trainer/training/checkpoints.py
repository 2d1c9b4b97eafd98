"""A run's history, and its checkpoints: the best weights so far, with the state to resume."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors.numpy import load_file

from pipeline.atomic import discard, make_way, sweep
from trainer import storage
from trainer.config import Training
from trainer.training.objective import Objective

_STATE = "state.safetensors"
_KEPT = 2  # The newest, and one to fall back on if that is damaged.
LIKELIHOOD, SELF_CRITICAL = "likelihood", "self-critical"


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


@dataclass
class History:
    training: Training
    epochs: list[dict[str, Any]] = field(default_factory=list)

    def best(self) -> int:
        """The number of the epoch to keep: the best on validation, or without any the last."""
        kept = None
        for epoch in self.epochs:
            # Self-critical epochs raise the loss on purpose, so they are judged by CIDEr.
            # Each choice stands as it was made, since only the chosen weights were stored.
            by_cider = kept is not None and SELF_CRITICAL in (epoch["phase"], kept["phase"])
            if kept is None or self._merit(epoch, by_cider) > self._merit(kept, by_cider):
                kept = epoch
        return int(kept["epoch"]) if kept else 0

    def stopped_early(self) -> bool:
        epochs = [epoch for epoch in self.epochs if epoch["phase"] == LIKELIHOOD]
        since_best = len(epochs) - 1 - epochs.index(max(epochs, key=self._merit)) if epochs else 0
        return since_best >= self.training.patience

    def next(self) -> tuple[str, int, int] | None:
        """The coming epoch's phase, with that phase's epochs done and planned; None at the end."""
        phases = [epoch["phase"] for epoch in self.epochs]
        if phases.count(LIKELIHOOD) < self.training.epochs and not self.stopped_early():
            return LIKELIHOOD, phases.count(LIKELIHOOD), self.training.epochs
        done = len(list(itertools.takewhile(SELF_CRITICAL.__eq__, reversed(phases))))
        planned = self.training.self_critical_epochs
        return (SELF_CRITICAL, done, planned) if done < planned else None

    def _merit(self, epoch: dict[str, Any], by_cider: bool = False) -> tuple[float, ...]:
        if "val_loss" not in epoch:
            return (epoch["epoch"],)
        by_cider = by_cider or self.training.monitor == "CIDEr"
        return (round(epoch["val_CIDEr"], 3) if by_cider else 0, -epoch["val_loss"])
