"""What `cutline caption` and `cutline query` share: a run over many videos."""

import argparse
import functools
import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import NamedTuple

from cutline.captioning.options import Options
from cutline.captioning.output import Result, Writer
from cutline.captioning.targets import Item, planned
from cutline.pictures.plot_files import check_plot
from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.progress import progress
from serving.captioning.engine import Engine
from tracks.cues import Caption, Cue, Timeline
from tracks.scenes.maker import CaptionMaker, SceneMaker, SummaryMaker, progress_bar
from tracks.store import TrackStore

log = logging.getLogger("cutline")
OnScene = Callable[[Item, Cue], object]


def caption_all(engine: Engine, flags: argparse.Namespace) -> int:
    """Prints or writes each video's result, lists failures last, and returns the exit status."""
    options = Options.of(flags)
    items = planned(options)
    if options.plot:
        check_plot(options.plot, options.overwrite, inputs=[item.path for item in items])
    writer = Writer(options, is_labelled=options.recursive or len(items) > 1)
    failures, unchanged = [], 0
    with closing(_outcomes(engine, options, items, writer.add_scene)) as each:
        for item, result, is_new in each:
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


class _Work(NamedTuple):
    """How to get one video's result, and whether that runs the model."""

    result: Callable[[], Result | CutlineError]
    is_new: bool = False


def _outcomes(
    engine: Engine, options: Options, items: list[Item], on_scene: OnScene
) -> Generator[tuple[Item, Result | CutlineError, bool], None, None]:
    """Yields (item, its result, whether the model was run for it), in order.

    `on_scene` is given each scene of a timeline as soon as it is done.
    """
    readable = [item for item in items if not item.problem]
    plan = (
        _timelines(engine, options, readable, on_scene)
        if options.timeline
        else _captions(engine, options, readable)
    )
    count, work = sum(one.is_new for one in plan), iter(plan)
    shown = progress("Captioning", count, "videos")
    with shown if count > 1 else nullcontext(lambda _: None) as advance:
        for item in items:
            if item.problem:
                yield item, item.problem, False
                continue
            get, is_new = next(work)
            try:
                result = get()
            except VideoError as error:
                result = error
            advance(is_new)
            yield item, result, is_new


def _captions(engine: Engine, options: Options, items: list[Item]) -> list[_Work]:
    maker = CaptionMaker(engine)
    store = TrackStore([maker], keeps=options.resumes)

    def caption(cues: Iterator[Cue]) -> Caption:
        (cue,) = cues
        return cue.caption

    def work(video: Path) -> _Work:
        result = functools.partial(caption, store.cues(video, maker.name))
        return _Work(result, not store.is_made(video, maker.name))

    plan = [work(item.path) for item in items]
    maker.expect([item.path for item, one in zip(items, plan, strict=True) if one.is_new])
    return plan


def _timelines(
    engine: Engine, options: Options, items: list[Item], on_scene: OnScene
) -> list[_Work]:
    """A timeline takes long, so its scenes are kept wherever the results go."""
    scenes = SceneMaker(engine, longest=options.longest_part)
    store = TrackStore([scenes, SummaryMaker(engine)])
    cues_of: Callable[[Path, str], Iterator[Cue]] = store.cues
    if engine.reads_tracks:
        from tracks.catalog import TrackOptions, open_catalog

        catalog = open_catalog(TrackOptions(engine))  # It does without a track that needs an extra.
        store.makers = catalog.store.makers = {**catalog.store.makers, **store.makers}
        cues_of = catalog.cues

    def timeline(item: Item) -> Timeline:
        cues = []
        with progress_bar(item.path.name) as scenes.on_progress:
            for cue in cues_of(item.path, "scenes"):
                cues.append(cue)
                on_scene(item, cues[-1])
        if not cues:
            raise VideoError(f"{item.name}: has sound only; cutline describe transcribes it")
        (summary,) = cues_of(item.path, "summary")
        return Timeline(summary.caption, tuple(cues))

    def work(item: Item) -> _Work:
        result = functools.partial(engine.with_one_model, functools.partial(timeline, item))
        return _Work(result, not store.is_made(item.path, "summary"))

    return [work(item) for item in items]
