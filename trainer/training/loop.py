"""Trains epoch by epoch. A run that is killed and started again ends where it would have."""

import functools
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from pipeline.progress import progress
from trainer import storage
from trainer.config import Training
from trainer.models.captioner import Captioner
from trainer.training import checkpoints, logs
from trainer.training.batches import Batch, Data
from trainer.training.checkpoints import LIKELIHOOD, History
from trainer.training.objective import Objective
from trainer.training.replicas import Replicas
from trainer.training.self_critical import SelfCritic
from trainer.training.validation import Validation

log = logging.getLogger("cutline")
MIN_VALIDATION_CLIPS = 5


def fit(
    model: Captioner,
    train: Data,
    val: Data,
    training: Training,
    job_dir: Path,
    seed: int,
    strategy: Any = None,
    is_chief: bool = True,
) -> History:
    """Trains `model`, or goes on from its checkpoints, and leaves it with its best weights.

    With a tf.distribute `strategy`, every worker calls this, and only the chief writes.
    """
    objective = Objective(model, training)
    replicas = Replicas(strategy, objective, training) if strategy else None
    best, epochs = checkpoints.restore(job_dir, objective)
    history = History(training, epochs)
    if epochs:
        log.info("Resuming after epoch %d", len(epochs))
    if epochs and is_chief:
        logs.write_logs(job_dir, epochs)
    validate = None
    if len(val.references) >= MIN_VALIDATION_CLIPS:
        validate = Validation(objective, val, train.references[:1000])
    else:
        log.info("Too few validation clips to choose an epoch by, so the last is kept")
    critic = functools.cache(lambda: SelfCritic(model, train))

    while upcoming := history.next():
        (phase, done, planned), number, began = upcoming, len(epochs) + 1, time.time()
        if phase == LIKELIHOOD:
            batches, peak = train.epoch([seed, number]), training.learning_rate
        else:
            batches, peak = critic().epoch([seed, number]), training.self_critical_rate
            if not done:
                storage.set_weights(model, best)
        rates = _rates(peak, done * train.steps, planned * train.steps, training.decay)
        with (
            progress(f"Epoch {number}", train.steps, "steps") as advance,
            replicas or nullcontext(objective) as stepper,
        ):
            figures = _run_epoch(stepper.step, batches, rates, advance)
        if validate:
            with objective.averaged():
                figures |= replicas.agreed(validate()) if replicas else validate()
        epoch: dict[str, Any] = {"epoch": number, "phase": phase, **figures}
        if not math.isfinite(figures["loss"] + epoch.get("val_loss", 0)):
            kept = f"epoch {number - 1}'s checkpoint is kept" if epochs else "nothing was saved"
            raise CutlineError(
                f"{job_dir}: the loss is NaN or infinite in epoch {number}; {kept}. "
                "Try a lower --learning-rate"
            )
        epochs.append({**epoch, "seconds": time.time() - began, "finished_at": time.time()})
        if history.best() == number:
            with objective.averaged():
                best = storage.get_weights(model)
        if is_chief:
            checkpoints.save(job_dir, objective, best, epochs)
            logs.write_logs(job_dir, epochs)
        logs.announce(epochs[-1])

    if history.stopped_early():
        log.info("Stopped early: %d epochs brought nothing better", training.patience)
    log.info("Keeping epoch %d", history.best())
    storage.set_weights(model, best)
    return history


def _rates(peak: float, step: int, steps: int, decay: bool) -> Iterator[float]:
    while True:
        step += 1
        warm_up = min(1, step / min(100, 0.1 * steps))
        yield peak * warm_up * (0.51 + 0.49 * math.cos(math.pi * step / steps)) if decay else peak


def _run_epoch(
    step: Callable[[Batch, float], dict[str, float]],
    batches: Iterator[Batch],
    rates: Iterator[float],
    advance: Callable[[float], object],
) -> dict[str, float]:
    """The means of the steps' figures. Stops at a loss that is no number."""
    steps = []
    for batch, rate in zip(batches, rates, strict=False):
        steps.append(step(batch, rate))
        advance(1)
        if not math.isfinite(steps[-1]["loss"]):
            break
    return {name: sum(figures[name] for figures in steps) / len(steps) for name in steps[0]}
