"""Why the boundary model misses the cuts of `shapes`: its detector's form, or its loss.

The reduced recipe is trained with one more term in its loss. `taught` is the detector's cross
entropy with the true cuts; a number is a price on the share of frames that begin a segment.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from preprocessing.datasets import Dataset, load_dataset
from preprocessing.datasets.shapes.film import FRAME_RATE, FRAMES
from serving.captioning.local import LocalModel
from trainer.experiments import tables
from trainer.experiments.boundaries import summary, watch
from trainer.experiments.reproduce import Experiment
from trainer.job.request import Request
from trainer.startup.quiet import quieten_tensorflow

SEEDS = 3
Term = Callable[[dict[str, Any], dict[str, Any]], Any]


def taught(cuts: np.ndarray, batch: dict[str, Any], found: dict[str, Any]) -> Any:
    from keras import ops

    truth = ops.take(cuts, batch["clip"], axis=0)
    return ops.mean(ops.binary_crossentropy(truth, found["boundary_logit"], True)[:, 1:])


def priced(price: float, _: dict[str, Any], found: dict[str, Any]) -> Any:
    from keras import ops

    return price * ops.mean(found["boundary_probability"][:, 1:])


def report(term: Term, dataset: Dataset) -> None:
    from trainer.training.objective import Objective

    call = Objective.call

    def with_term(self: Objective, batch: dict[str, Any], training: bool = False) -> Any:
        found = call(self, batch, training)
        return {**found, "loss": found["loss"] + term(batch, found)} if training else found

    with tempfile.TemporaryDirectory() as jobs, mock.patch.object(Objective, "call", with_term):
        base = Request("shapes", job_dir=Path(jobs))
        experiment = Experiment("boundary", base, dataset, reduced=True, seeds=SEEDS)
        row = experiment.rows(["boundary"])[0]
        models = (LocalModel(experiment.job_dir(row.recipe, seed)) for seed in range(SEEDS))
        clips = [clip for model in models for clip in watch(model, dataset, "test")]
    print(tables.markdown([row], "shapes"), "Over all seeds:", summary(clips), sep="\n", flush=True)


if __name__ == "__main__":
    quieten_tensorflow()
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("terms", nargs="*", default=["0", "0.01", "0.1", "taught"])
    names, shapes = flags.parse_args().terms, load_dataset("shapes")
    times = np.arange(FRAMES) / FRAME_RATE
    true = np.array([np.isin(times, clip.cuts) for clip in shapes.split("train")], np.float32)
    for name in names:
        print(f"\n== {name}")
        report(partial(taught, true) if name == "taught" else partial(priced, float(name)), shapes)
