import argparse
from pathlib import Path

import cutline
from cutline.captioning import MAX_BEAM, add_output_flags, caption_all
from pipeline.flags import whole_number


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser)
    parser.add_argument("--job-dir", type=Path, help="use its model in place of the packaged one")
    parser.add_argument("--beam", type=whole_number(1, MAX_BEAM), metavar="N", help="1 is greedy")


def run(flags: argparse.Namespace) -> int:
    return caption_all(
        cutline.load(flags.job_dir, beam=flags.beam, n_best=flags.n_best or 1), flags
    )
