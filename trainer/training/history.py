"""The record of a run's epochs, which says what to keep and what to do next."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from trainer.config import Training

LIKELIHOOD, SELF_CRITICAL = "likelihood", "self-critical"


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
        own = [epoch for epoch in self.epochs if epoch["phase"] == LIKELIHOOD]
        since_best = len(own) - 1 - own.index(max(own, key=self._merit)) if own else 0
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
