import argparse
from pathlib import Path

from cutline.commands.flags import add_dataset_flags, named_dataset
from pipeline.errors import require
from pipeline.outputs import add_overwrite_flag, check_output, output_path


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", type=Path, metavar="JOB", help="a job, or 'packaged'")
    parser.add_argument("--output", type=Path, default=Path("report.html"), help="%(default)s")
    add_overwrite_flag(parser)
    add_dataset_flags(parser, "score 'packaged' on its test clips, not on the first job's")


def run(flags: argparse.Namespace) -> None:
    check_output(flags.output, flags.overwrite)
    require("matplotlib", "plots")
    from cutline.pictures.report import report

    page = report(flags.jobs, named_dataset(flags))
    with output_path(flags.output, flags.overwrite) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    print(flags.output)
