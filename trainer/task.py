"""Trains a captioner: whatever is missing of download, preprocess, train, evaluate and export."""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from pipeline.errors import run_command
from pipeline.flags import Parser, add_features_flag, named_folder, positive_number, whole_number
from preprocessing.backbones import BACKBONES, DETECTORS
from preprocessing.datasets import DATASETS
from preprocessing.features.contract import MAX_FRAMES
from preprocessing.features.specification import ACTIONS, MOTIONS
from trainer.job.request import NONE, Request
from trainer.models import MODELS
from trainer.startup.quiet import quieten_tensorflow
from trainer.storage import PACKAGED


def add_recipe_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that decide the features, which `cutline preprocess` shares."""
    flag, which = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    which("--model", choices=MODELS, help="picks a recipe that runs anywhere (default: boundary)")
    which("--recipe", metavar="NAME", help="such as paper/boundary; cutline recipes lists them")
    flag("--backbone", choices=BACKBONES, help="in place of the recipe's")
    flag("--max-frames", type=whole_number(1, MAX_FRAMES), metavar="N", help="for each video")
    flag("--coefficients", type=whole_number(1, 32), metavar="P", help="of the Fourier code")
    flag("--motion", choices=(*MOTIONS, NONE), help="in place of the recipe's")
    flag("--objects", choices=(*DETECTORS, NONE), help="in place of the recipe's")
    flag("--actions", choices=(*ACTIONS, NONE), help="in place of the recipe's")
    flag("--audio", action="store_true", help="also read the soundtrack")
    add_features_flag(parser)


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--dataset", choices=DATASETS)
    flag("--data-dir", type=Path, help="without it, msvd is downloaded and shapes generated")
    flag("--job-dir", type=Path, help="where the run lives (default: jobs/DATASET-MODEL)")
    add_recipe_flags(parser)
    flag("--epochs", type=whole_number(1), metavar="N", help="a rerun may ask for more")
    flag("--self-critical-epochs", type=whole_number(0), metavar="N", help="on CIDEr-D, afterwards")
    flag("--learning-rate", type=positive_number, metavar="RATE")
    flag("--layers", type=whole_number(1, 8), metavar="N", help="of the GRU decoder")
    flag("--units", type=whole_number(1, 8192), metavar="N", help="the recurrent state's size")
    flag("--word-vectors", type=Path, metavar="FILE", help="a fastText .bin or .vec, or 'none'")
    flag("--boundaries-from", type=Path, metavar="JOB", help="counts boundary-chunks' chunks")
    flag("--records", metavar="PLACE", help="what cutline preprocess --output wrote")
    flag("--mirrored", action="store_true", help="use every GPU; TF_CONFIG joins several machines")
    flag("--mixed-precision", choices=("float16", "bfloat16"), help="where the hardware has it")
    flag("--no-export", dest="export", action="store_false", help="stop after scoring")
    flag("--seed", type=whole_number(0), default=0, metavar="N")
    flag(
        "--init-from",
        type=Path,
        nargs="?",
        const=PACKAGED,
        metavar="JOB",
        help="fine-tune that job's model, or the one named 'packaged'",
    )
    flag(
        "--captions-only",
        type=Path,
        nargs="?",
        const=True,
        metavar="FILE",
        help="learn without videos: from the dataset's captions, or a file of one sentence a line",
    )
    flag(
        "--also",
        type=named_folder,
        action="append",
        default=[],
        metavar="DATASET=DIR",
        help="learn from this dataset too, or with sentences=FILE from a file of sentences",
    )
    flag("--exclude", type=Path, metavar="FILE", help="ids of clips not to learn from, one a line")


def request_from(flags: argparse.Namespace) -> Request:
    given = {f.name: getattr(flags, f.name) for f in fields(Request) if hasattr(flags, f.name)}
    source = given.get("captions_only")
    given.update(captions_only=bool(source), sentences=source if isinstance(source, Path) else None)
    given.update({name: tuple(value) for name, value in given.items() if isinstance(value, list)})
    return Request(**given)


def run(flags: argparse.Namespace) -> int:
    from trainer.job.run import run as run_job
    from trainer.metrics.coco import describe

    outcome = run_job(request_from(flags))
    for split, scores in outcome.metrics.items():
        print(f"{split:<4}  {describe(scores)}")
    for split, before in outcome.before.items():
        after = outcome.metrics[split]["CIDEr"]
        print(f"{split:<4}  CIDEr {before:.1f} before fine-tuning, {after:.1f} after")
    if outcome.metrics:
        print(f"The model and its scores are in {outcome.job_dir}")
    return 1 if outcome.failures else 0


def main(arguments: list[str] | None = None) -> int:
    quieten_tensorflow(own_process=arguments is None)
    parser = Parser(prog="python -m trainer.task", description=__doc__)
    add_flags(parser)
    return run_command(lambda: run(parser.parse_args(arguments)))


def request_of(keywords: Mapping[str, Any]) -> Request:
    """Parses the keywords of `cutline.train` as the command's flags, so that the two agree."""
    flags = dict(keywords)
    if not flags.pop("export", True):
        flags["no_export"] = True
    parser = Parser(prog="cutline train")
    add_flags(parser)
    arguments = [one for name, value in flags.items() for one in _arguments(name, value)]
    return request_from(parser.parse_args(arguments))


def _arguments(name: str, value: Any) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, Mapping | list | tuple):
        for one in value.items() if isinstance(value, Mapping) else value:
            yield f"{flag}={one if isinstance(one, str) else _pair(*one)}"
    elif value is not None and value is not False and value != "":
        yield f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"


def _pair(name: str, path: str | os.PathLike[str] | None) -> str:
    return name if path is None else f"{name}={os.fspath(path)}"


if __name__ == "__main__":
    sys.exit(main())
