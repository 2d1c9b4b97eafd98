import argparse
import logging
from pathlib import Path

import cutline
from pipeline.errors import one_line

log = logging.getLogger("cutline")


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag, model = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    flag("folder", type=Path, metavar="FOLDER", help="every video below it is indexed")
    flag("--index", type=Path, metavar="PATH", help="a folder to keep it in (default: the cache)")
    model("--target", metavar="HOST:PORT", help="have this server's model watch the videos")
    model("--job-dir", type=Path, help="use its model in place of the packaged one")


def run(flags: argparse.Namespace) -> int:
    model = cutline.load(flags.job_dir) if flags.job_dir else None
    report = cutline.index(flags.folder, flags.index, target=flags.target, model=model)
    counts = {
        "added": len(report.added),
        "moved or copied": len(report.recognised),
        "unchanged": len(report.unchanged),
        "gone": len(report.removed),
        "failed": len(report.failed),
    }
    said = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    print(f"{one_line(report.index)}: {said or 'nothing to do'}")
    for failure in report.failed:
        log.error("error: %s", one_line(failure))
    any_usable = report.added or report.recognised or report.unchanged
    return 0 if not report.failed else 1 if any_usable else 2
