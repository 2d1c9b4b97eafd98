import argparse
import functools
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import cutline
from cutline.flags import add_describer_choice, add_speech_flags, speech_options
from pipeline.errors import CutlineError, one_line, require
from pipeline.flags import whole_number
from preprocessing.video.filenames import Survey
from serving.captioning.engine import Engine
from serving.library.database import index_file
from serving.library.extraction import Extractor, Processes, Runner, in_turn
from serving.library.indexing import Indexer
from serving.library.results import IndexReport
from tracks.catalog import TRACKS

log = logging.getLogger("cutline")
PASSES_ON_UNKNOWN_FLAGS = True


def add_flags(parser: argparse.ArgumentParser) -> None:
    models = parser.add_mutually_exclusive_group()
    flag, model = parser.add_argument, models.add_argument
    flag("folder", type=Path, metavar="FOLDER", help="every video below it is indexed")
    flag("--index", type=Path, metavar="PATH", help="a folder for it (default: your data folder)")
    model("--target", metavar="HOST:PORT", help="have this server's model watch the videos")
    model("--job-dir", type=Path, help="use its model in place of the packaged one")
    add_describer_choice(parser, models)
    flag(
        "--track",
        action="append",
        choices=TRACKS,
        help="store the scenes and this track; may be repeated (default: speech, text, chapters)",
    )
    flag("--watch", action="store_true", help="keep up with the folder until interrupted")
    flag("--repair", action="store_true", help="check the whole index, and rebuild what is unsound")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--workers", type=whole_number(1, 256), default=1, metavar="N", help="videos at once")
    where("--runner", metavar="NAME", help="an Apache Beam runner, which gets any unknown flags")
    add_speech_flags(parser)


def run(flags: argparse.Namespace) -> int:
    speech = speech_options(flags)
    extract, runner = Extractor(_loader(flags, speech.get("context", ""))), _runner(flags)
    indexer = Indexer(extract, flags.folder, flags.index, flags.track, runner, flags.repair, speech)
    if not flags.watch:
        return _print_report(indexer.once(), flags.track or ())
    told: set[str] = set()
    for n, report in enumerate(indexer.watch()):
        report.failed = [error for error in report.failed if str(error) not in told]
        told.update(map(str, report.failed))
        news = report.added, report.recognised, report.updated, report.removed, report.failed
        if not n or any(news):
            _print_report(report, ())
    return 0


def _loader(flags: argparse.Namespace, context: str) -> Callable[[], Engine]:
    if flags.target:
        return functools.partial(cutline.connect, flags.target)
    if flags.job_dir or flags.describer or flags.describer_model:
        return functools.partial(
            cutline.load,
            flags.job_dir,
            describer=flags.describer,
            describer_model=flags.describer_model,
            context=context if flags.describer else "",
        )
    return _packaged


def _packaged() -> Engine:
    from serving.captioning.engine import LocalModel

    return LocalModel()


def _runner(flags: argparse.Namespace) -> Runner:
    if flags.runner:
        require("apache_beam", "beam")
        from serving.library.beam import BeamRunner

        arguments = [f"--runner={flags.runner}", *flags.unknown]
        return BeamRunner(arguments, index_file(flags.index).parent)
    if flags.unknown:
        raise CutlineError(
            f"unrecognized arguments: {' '.join(flags.unknown)} (see cutline index --help)"
        )
    return Processes(flags.workers) if flags.workers > 1 else in_turn


def _print_report(report: IndexReport, asked_for: Sequence[str]) -> int:
    """Prints the report, and returns the exit status."""
    counts = {
        "added": len(report.added),
        "moved or copied": len(report.recognised),
        "with new tracks": len(report.updated),
        "unchanged": len(report.unchanged),
        "gone": len(report.removed),
        "out of reach": len(report.away),
        "failed": len(report.failed),
    }
    said = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    print(f"{one_line(report.index)}: {said or 'nothing to do'}")
    if note := Survey(passed_over=Counter(report.passed_over)).note():
        log.info("note: %s", note)
    if causes := [f"{name} ({cause})" for name, cause in report.left_out.items()]:
        log.info("note: left out %s", one_line("; ".join(causes)))
    for failure in report.failed:
        log.error("error: %s", one_line(failure))
    for name in (name for name in asked_for if name in report.left_out):
        raise CutlineError(f"--track {name}: {report.left_out[name]}")
    any_usable = report.added or report.recognised or report.updated or report.unchanged
    return 0 if not report.failed else 1 if any_usable else 2
