import argparse
from pathlib import Path

import cutline
from cutline.captioning import MAX_BEAM, add_output_flags, caption_all
from pipeline.flags import whole_number
from trainer.task import add_features_flag


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser)
    parser.add_argument("--job-dir", type=Path, help="use its model in place of the packaged one")
    parser.add_argument("--beam", type=whole_number(1, MAX_BEAM), metavar="N", help="1 is greedy")
    parser.add_argument(
        "--fast", action="store_true", help="on a CPU: five frames, not eight, in 8 bits"
    )
    add_features_flag(parser)


def run(flags: argparse.Namespace) -> int:
    n_best, features = flags.n_best or 1, dict(flags.features)
    model = cutline.load(
        flags.job_dir, beam=flags.beam, n_best=n_best, features=features, fast=flags.fast
    )
    return caption_all(model, flags)
