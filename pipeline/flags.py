"""Command-line parsing in which a wrong call is one clear line."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pipeline.errors import CutlineError


class Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise CutlineError(f"{message} (see {self.prog} --help)")


def whole_number(low: int, high: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse


def positive_number(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def add_features_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--features",
        type=_named_path,
        action="append",
        default=[],
        metavar="STREAM=PATH",
        help="ready-made appearance, motion or audio (.npy, .npz, HDF5), or objects (YOLO labels)",
    )


def named_folder(text: str) -> tuple[str, Path | None]:
    name, _, folder = text.partition("=")
    return name, Path(folder).expanduser() if folder else None


def _named_path(text: str) -> tuple[str, Path]:
    name, path = named_folder(text)
    if path is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not STREAM=PATH, such as appearance=rgb.h5")
    return name, path
