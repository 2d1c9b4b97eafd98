"""What `cutline caption` and `cutline query` share: their flags, and the run over many videos."""

import argparse
import logging
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from pathlib import Path

from cutline.captioning._items import Item, planned
from cutline.captioning._memory import Memory
from cutline.captioning._options import MAX_BEAM, Options, add_output_flags
from cutline.captioning._rendering import Result
from cutline.captioning._writer import Writer
from cutline.pictures.plot_files import check_plot
from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.progress import progress
from serving.captioning.engine import Engine

__all__ = ["MAX_BEAM", "add_output_flags", "caption_all"]
log = logging.getLogger("cutline")


def caption_all(engine: Engine, flags: argparse.Namespace) -> int:
    """Prints or writes each video's result, lists failures last, and returns the exit status."""
    options = Options.of(flags)
    items = planned(options)
    if options.plot:
        check_plot(options.plot, options.overwrite, inputs=[item.path for item in items])
    writer = Writer(options, is_labelled=options.recursive or len(items) > 1)
    failures, unchanged = [], 0
    with closing(_outcomes(engine, options, items)) as outcomes:
        for item, result, is_new in outcomes:
            if failure := writer.add(item, result):
                failures.append(failure)
            else:
                unchanged += not is_new
    if len(failures) < len(items):
        writer.finish()
        if options.resumes:
            new = len(items) - unchanged - len(failures)
            log.info("%d captioned, %d unchanged, %d failed", new, unchanged, len(failures))
    for failure in failures:
        log.error("error: %s", one_line(failure))
    return 0 if not failures else 2 if len(failures) == len(items) else 1


def _outcomes(
    engine: Engine, options: Options, items: list[Item]
) -> Generator[tuple[Item, Result | CutlineError, bool], None, None]:
    """Each item in order, with its result, and whether the model was run for it."""
    memory = Memory(engine, options)
    known = [item.problem or memory.recall(item.path) for item in items]
    wanted = [item.path for item, earlier in zip(items, known, strict=True) if earlier is None]
    fresh = _results(engine, options, wanted)
    shown = progress("Captioning", len(wanted), "videos")
    with shown if len(wanted) > 1 else nullcontext(lambda _: None) as advance:
        for item, earlier in zip(items, known, strict=True):
            if earlier is not None:
                yield item, earlier, False
                continue
            result = next(fresh)
            if not isinstance(result, VideoError):
                memory.keep(item.path, result)
            advance(1)
            yield item, result, True


def _results(engine: Engine, options: Options, paths: list[Path]) -> Iterator[Result | VideoError]:
    if not options.timeline:
        yield from engine.caption_many(paths)
        return
    for path in paths:
        try:
            yield engine.timeline(path, longest=options.longest_part)
        except VideoError as error:
            yield error
