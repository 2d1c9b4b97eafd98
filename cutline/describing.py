"""The flags that choose a describer and its question, for each command that takes one."""

import argparse
from pathlib import Path

from pipeline.errors import CutlineError
from serving.captioning.describer.checkpoint import DEFAULT, DESCRIBERS, Checkpoint
from serving.captioning.describer.question import question_for

NAMES = f"{', '.join(DESCRIBERS)} or a folder; default: {DEFAULT}"


def add_describer_flags(parser: argparse.ArgumentParser) -> None:
    flag, which = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    flag(
        "--describer",
        nargs="?",
        const=DEFAULT,
        type=describer_name,
        metavar="NAME",
        help=f"use a vision-language model, which is slower and knows more ({NAMES})",
    )
    which("--detail", action="store_true", help="have the describer write a paragraph")
    which("--prompt", metavar="TEXT", help="have the describer answer this question")


def exported_describer(flags: argparse.Namespace) -> Path | None:
    """The export that those flags ask for, made if need be. None if they ask for none."""
    if not (flags.describer or flags.detail or flags.prompt is not None):
        return None
    from serving.captioning.describer.export import export_describer

    question = question_for(flags.detail, flags.prompt)
    return export_describer(Checkpoint.named(flags.describer or DEFAULT), question)


def describer_name(text: str) -> str:
    try:
        Checkpoint.named(text)
    except CutlineError as error:
        is_video = Path(text).exists()
        advice = ". If it is a video, put it before --describer" if is_video else ""
        raise argparse.ArgumentTypeError(f"{error}{advice}") from None
    return text
