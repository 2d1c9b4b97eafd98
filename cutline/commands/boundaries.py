import argparse
from pathlib import Path

import numpy as np

import cutline
from cutline.commands.flags import add_dataset_flags, named_dataset
from cutline.pictures.plot_files import check_plot, save_plot
from pipeline.errors import CutlineError
from pipeline.outputs import add_overwrite_flag
from preprocessing.datasets import SPLITS
from trainer.experiments.boundaries import summary, watch
from trainer.experiments.folds import dataset_of
from trainer.job.settings import is_job

_STRIPS = 8


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--job-dir", type=Path, required=True, help="a job, or 'packaged'")
    add_dataset_flags(parser, "look at its clips, not the job's")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the paper's Figure 5")
    parser.add_argument(
        "--strips", type=Path, metavar="DIR", help=f"draw {_STRIPS} clips' boundaries and cuts"
    )
    add_overwrite_flag(parser)


def run(flags: argparse.Namespace) -> None:
    if flags.plot:
        check_plot(flags.plot, flags.overwrite)
    strips = [flags.strips / f"{n + 1}.png" for n in range(_STRIPS)] if flags.strips else []
    for target in strips:
        check_plot(target, flags.overwrite)
    model, dataset = cutline.load(flags.job_dir), named_dataset(flags)
    if dataset is None and not is_job(flags.job_dir):
        raise CutlineError(f"{flags.job_dir}: comes with no clips; name some with --dataset")
    watched = watch(model, dataset or dataset_of(flags.job_dir), flags.split)
    print(summary(watched))
    if flags.plot:
        from cutline.pictures.charts import boundary_histograms

        figure = boundary_histograms(np.append(0, clip.fired) for clip in watched)
        save_plot(figure, flags.plot, flags.overwrite)
    if strips:
        from cutline.pictures.film_strip import boundary_strip

        for target, strip in zip(strips, (c.strip for c in watched if c.strip), strict=False):
            save_plot(boundary_strip(*strip), target, flags.overwrite)
