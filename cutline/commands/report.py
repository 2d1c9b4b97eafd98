import argparse
from pathlib import Path

from pipeline.atomic import write_text
from pipeline.errors import require


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", type=Path, metavar="JOB")
    parser.add_argument("--output", type=Path, default=Path("report.html"), help="%(default)s")


def run(flags: argparse.Namespace) -> None:
    require("matplotlib", "plots")
    from cutline.pictures.report import report

    write_text(flags.output, report(flags.jobs))
    print(flags.output)
