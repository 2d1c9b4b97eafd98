"""The flags by which commands are given a model, or other clips than those of its job."""

import argparse
from pathlib import Path

from cutline.flags import add_describer_flags, exported_describer
from pipeline.errors import CutlineError
from preprocessing.datasets import DATASETS, Dataset, load_dataset


def add_dataset_flags(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--dataset", choices=DATASETS, help=purpose)
    parser.add_argument("--data-dir", type=Path, help="that dataset's folder")


def named_dataset(flags: argparse.Namespace) -> Dataset | None:
    if flags.data_dir and not flags.dataset:
        raise CutlineError("--data-dir needs --dataset")
    return load_dataset(flags.dataset, flags.data_dir) if flags.dataset else None


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--job-dir", type=Path, help="a job, or 'packaged'")
    add_describer_flags(parser)


def chosen_model(flags: argparse.Namespace) -> Path:
    """The job directory, or the describer's finished export."""
    if flags.job_dir and (flags.describer or flags.detail or flags.prompt is not None):
        raise CutlineError("name one model: --job-dir or --describer")
    if found := flags.job_dir or exported_describer(flags):
        return Path(found)
    raise CutlineError("name a model with --job-dir (a job, or 'packaged') or --describer")
