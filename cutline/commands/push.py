import argparse
import logging
from pathlib import Path

from cutline.commands.flags import add_dataset_flags, add_model_flags, chosen_model, named_dataset
from pipeline.flags import add_features_flag
from serving.rollout.base_path import check_base_path

log = logging.getLogger("cutline")


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    add_model_flags(parser)
    flag("--model-base-path", type=Path, required=True)
    add_dataset_flags(parser, "compare on its validation clips, not the job's")
    add_features_flag(parser)
    flag("--force", action="store_true", help="publish even a worse or unscored model")


def run(flags: argparse.Namespace) -> int:
    check_base_path(flags.model_base_path)
    dataset, model = named_dataset(flags), chosen_model(flags)

    from serving.rollout.push import push

    verdict = push(model, flags.model_base_path, dataset, flags.force, dict(flags.features))
    if verdict.candidate is not None:
        print(f"candidate: CIDEr {verdict.candidate:.1f} on {verdict.clips} validation clips")
        print("  (phrases are weighed by the training captions too, unlike in metrics.json)")
    if verdict.served is not None:
        print(f"version {verdict.served_version}: CIDEr {verdict.served:.1f}")
        print(f"difference, with its 95% interval: {verdict.difference}")
    if verdict.version is None:
        log.error("refused: it is worse than version %s; --force overrides", verdict.served_version)
        return 1
    print(f"Published version {verdict.version} in {flags.model_base_path}")
    return 0
