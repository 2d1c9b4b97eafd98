import argparse
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets import DATASETS
from trainer.job.sources import main_dataset
from trainer.task import add_recipe_flags, request_from


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dataset", choices=DATASETS, required=True)
    parser.add_argument("--data-dir", type=Path)
    add_recipe_flags(parser)


def run(flags: argparse.Namespace) -> int:
    request = request_from(flags)
    features, dataset = request.resolved().features, main_dataset(request)
    if not any(clip.video for clip in dataset.clips):
        raise CutlineError(f"{flags.data_dir}: no clip has both a video and a caption")

    from preprocessing.records import build_records

    records = build_records(dataset, features)
    print(records.folder)
    return 0 if not records.failures else 1 if any(records.clips.values()) else 2
