"""The flags by which `export` and `push` are given a job's model or a describer."""

import argparse
from pathlib import Path

from cutline.describing import add_describer_flags, exported_describer
from pipeline.errors import CutlineError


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
