import argparse
from pathlib import Path

import numpy as np

import cutline
from pipeline.atomic import atomic_path
from pipeline.errors import require
from preprocessing.datasets import SPLITS
from trainer.experiments.boundaries import summary, watch
from trainer.job.sources import dataset_of


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--job-dir", type=Path, required=True)
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the paper's Figure 5")


def run(flags: argparse.Namespace) -> None:
    if flags.plot:
        require("matplotlib", "plots")
    watched = watch(cutline.load(flags.job_dir), dataset_of(flags.job_dir), flags.split)
    print(summary(watched))
    if flags.plot:
        from cutline.pictures.charts import boundary_histograms

        with atomic_path(flags.plot) as draft:
            boundary_histograms(np.append(0, clip.fired) for clip in watched).savefig(draft)
