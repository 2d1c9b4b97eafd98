import argparse
from pathlib import Path

import cutline
from cutline.captioning import caption_all
from cutline.captioning.options import MAX_BEAM, add_output_flags
from cutline.flags import add_describer_flags
from pipeline.flags import add_features_flag, whole_number


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser)
    flag = parser.add_argument
    flag("--job-dir", type=Path, help="use its model in place of the packaged one")
    flag("--beam", type=whole_number(1, MAX_BEAM), metavar="N", help="1 is greedy")
    flag("--fast", action="store_true", help="on a CPU: sample five frames, not eight")
    flag("--precise", action="store_true", help="see every frame, in float32")
    add_features_flag(parser)
    add_describer_flags(parser)
    flag(
        "--describer-if-unsure",
        action="store_true",
        help="ask the describer only where the first model's confidence is low",
    )


def run(flags: argparse.Namespace) -> int:
    model = cutline.load(
        flags.job_dir,
        beam=flags.beam,
        n_best=flags.n_best or 1,
        features=dict(flags.features),
        fast=flags.fast,
        precise=flags.precise,
        describer=flags.describer,
        describer_model=flags.describer_model,
        describer_if_unsure=flags.describer_if_unsure,
        detail=flags.detail,
        prompt=flags.prompt,
        style=flags.style,
    )
    return caption_all(model, flags)
