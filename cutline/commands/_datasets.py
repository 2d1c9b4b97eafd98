"""The flags by which a command is given other clips than those of its job."""

import argparse
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets import DATASETS, Dataset, load_dataset


def add_dataset_flags(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--dataset", choices=DATASETS, help=purpose)
    parser.add_argument("--data-dir", type=Path, help="that dataset's folder")


def named_dataset(flags: argparse.Namespace) -> Dataset | None:
    if flags.data_dir and not flags.dataset:
        raise CutlineError("--data-dir needs --dataset")
    return load_dataset(flags.dataset, flags.data_dir) if flags.dataset else None
