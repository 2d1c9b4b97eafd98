"""The flags with which `search` and `describe` save their results as clips."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from pipeline.errors import CutlineError, one_line
from pipeline.flags import positive_number
from tracks.formats.clips import write_clips
from tracks.formats.footage import Clip

log = logging.getLogger("cutline")


def add_editing_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--clips", type=_folder, metavar="DIR", help="also save each as an MP4 file there")
    flag(
        "--handles",
        type=_seconds,
        default=0.0,
        metavar="SECONDS",
        help="in clips and edit lists, keep this much more before and after each",
    )


def save_clips(clips: Sequence[Clip], flags: argparse.Namespace) -> int:
    """Writes them to `--clips`, names each file on stderr, and returns how many failed."""
    failed, overwrite = 0, getattr(flags, "overwrite", False)
    outcomes = write_clips(clips, flags.clips, handles=flags.handles, overwrite=overwrite)
    for number, outcome in enumerate(outcomes, 1):
        if isinstance(outcome, CutlineError):
            log.error("error: %s", one_line(outcome))
            failed += 1
        else:
            log.info("Saved %d of %d: %s", number, len(clips), one_line(outcome))
    return failed


def _seconds(text: str) -> float:
    return 0.0 if text.strip("0") in ("", ".") else positive_number(text)


def _folder(text: str) -> Path:
    if Path(text).exists() and not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{one_line(text)} is a file, not a folder")
    return Path(text)
