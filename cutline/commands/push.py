import argparse
import logging
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets import DATASETS, load_dataset

log = logging.getLogger("cutline")


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--job-dir", type=Path, required=True)
    flag("--model-base-path", type=Path, required=True)
    flag("--dataset", choices=DATASETS, help="compare on its validation clips, not the job's")
    flag("--data-dir", type=Path)
    flag("--force", action="store_true", help="publish even a worse or unscored model")


def run(flags: argparse.Namespace) -> int:
    if flags.data_dir and not flags.dataset:
        raise CutlineError("--data-dir needs --dataset")
    dataset = load_dataset(flags.dataset, flags.data_dir) if flags.dataset else None

    from serving.rollout.push import push

    verdict = push(flags.job_dir, flags.model_base_path, dataset, flags.force)
    if verdict.candidate is not None:
        print(f"candidate: CIDEr {verdict.candidate:.1f} on {verdict.clips} validation clips")
    if verdict.served is not None:
        print(f"version {verdict.served_version}: CIDEr {verdict.served:.1f}")
        print(f"difference, with its 95% interval: {verdict.difference}")
    if verdict.version is None:
        log.error("refused: it is worse than version %s; --force overrides", verdict.served_version)
        return 1
    print(f"Published version {verdict.version} in {flags.model_base_path}")
    return 0
