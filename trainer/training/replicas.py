"""Training steps shared among GPUs or machines, by tf.distribute."""

import json
import os
from typing import Any

import numpy as np
import tensorflow as tf

from pipeline.errors import CutlineError
from trainer.config import Training
from trainer.models.captioner import Captioner
from trainer.training.batches import Batch, Share
from trainer.training.objective import CaptionLoss, Objective


def strategy_for(mirrored: bool) -> tuple[Any, Share]:
    """The strategy that TF_CONFIG or `mirrored` asks for, if any. Call it before any other op."""
    if not (text := os.environ.get("TF_CONFIG")):
        if not mirrored:
            return None, Share()
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return tf.distribute.MirroredStrategy(devices), Share(0, 1, len(devices))
    try:
        config = json.loads(text)
        cluster, task = config["cluster"], config["task"]
        tasks = [(job, n) for job in ("chief", "worker") for n in range(len(cluster.get(job, ())))]
        index = tasks.index((task["type"], int(task["index"])))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise CutlineError(
            'TF_CONFIG: expected {"cluster": {"worker": ["HOST:PORT", ...]}, '
            '"task": {"type": "worker", "index": N}}, with N among those workers'
        ) from None
    if len(tasks) == 1:
        return tf.distribute.MirroredStrategy(), Share(0, 1, _gpus() or 1)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    return strategy, Share(index, len(tasks), strategy.num_replicas_in_sync)


def _gpus() -> int:
    return len(tf.config.list_logical_devices("GPU"))


class Replicas:
    """Takes `objective`'s steps with each batch shared among mirrored copies of its model.

    The copies only find gradients. Their sum goes through `objective`'s own update, so clipping,
    validation and checkpoints know nothing of distribution. Take the steps inside a `with` block,
    which copies the model's state to them first, and their random generators' state back after.
    """

    def __init__(self, strategy: Any, objective: Objective, training: Training) -> None:
        self._strategy, self._objective = strategy, objective
        self._devices = len(strategy.extended.worker_devices)
        model = objective.model
        with strategy.scope():
            mirror = Captioner(model.architecture, model.features, model.vocabulary, model.decoding)
            self._mirror = CaptionLoss(mirror, training)
        self._variables = list(zip(mirror.variables, model.variables, strict=True))
        self._run = tf.function(self._distributed_step, reduce_retracing=True, autograph=False)

    def __enter__(self) -> "Replicas":
        for mirrored, original in self._variables:
            mirrored.assign(original.numpy())
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        has_other_workers = self._strategy.num_replicas_in_sync > self._devices
        if isinstance(error, tf.errors.OpError) and has_other_workers:
            raise CutlineError(
                f"the workers lost touch ({type(error).__name__}); start all of them again, "
                "and they go on from the last checkpoint"
            ) from error
        if error is None:
            for mirrored, original in self._variables:
                original.assign(
                    self._strategy.experimental_local_results(mirrored.value)[0].numpy()
                )

    def step(self, batch: Batch, rate: float) -> dict[str, float]:
        self._objective.optimizer.learning_rate.assign(rate)
        local = self._devices
        parts = [{k: tf.constant(v[n::local]) for k, v in batch.items()} for n in range(local)]
        return {name: float(value) for name, value in self._run(parts).items()}

    def agreed(self, figures: dict[str, Any]) -> dict[str, Any]:
        """Validation figures averaged over the workers, so that all stop at the same epoch."""
        names = [name for name, value in figures.items() if isinstance(value, float)]
        local = self._strategy.run(lambda: tf.constant([figures[n] for n in names], tf.float64))
        means = self._strategy.reduce("mean", local, None).numpy()
        return {**figures, **dict(zip(names, np.asarray(means).tolist(), strict=True))}

    def _distributed_step(self, parts: list[Batch]) -> dict[str, Any]:
        batch = self._strategy.experimental_distribute_values_from_function(
            lambda context: parts[context.replica_id_in_sync_group % len(parts)]
        )
        figures, sums = self._strategy.run(self._replica_step, (batch,))
        sums = self._strategy.experimental_local_results(sums)[0]
        weights = self._objective.trainable_weights
        self._objective.update(list(sums.values()), [weights[n] for n in sums])
        for n in sums:
            self._mirror.trainable_weights[n].assign(weights[n])
        return {
            name: self._strategy.reduce("sum" if name == "loss" else "mean", value, None)
            for name, value in figures.items()
        }

    def _replica_step(self, batch: Batch) -> tuple[dict[str, Any], dict[int, Any]]:
        # Each part's loss is divided by the whole batch's words, so the parts add up.
        figures, gradients = self._mirror.differentiated(
            batch, self._objective.optimizer.scale_loss
        )
        return figures, tf.distribute.get_replica_context().all_reduce("sum", gradients)
