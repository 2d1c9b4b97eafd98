import argparse
import logging
import math
from collections.abc import Iterator
from pathlib import Path

from cutline.flags import add_describer_choice, add_longest_part_flag
from cutline.labelling import Covered, LabelMaker, coverage, label_file, name_in_file
from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.flags import whole_number
from pipeline.progress import progress, track
from preprocessing.video import open_video
from preprocessing.video.excerpts import Span
from preprocessing.video.filenames import survey
from serving.captioning.describer.choice import open_describer
from serving.captioning.engine import packaged_model
from tracks.scenes.maker import SceneMaker, progress_bar
from tracks.store import TrackStore

log = logging.getLogger("cutline")
_LONG = 60  # Seconds. A few frames stand for little of a longer video.
_SLACK = 0.02  # Seconds. A spreadsheet may round the times.
_Labels = Iterator[tuple[Span | None, list[str]]]


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("folder", type=Path, metavar="FOLDER", help="every video below it is labelled")
    flag("--output", type=Path, required=True, metavar="FILE", help="a CSV file; a rerun goes on")
    flag("--overwrite", action="store_true", help="start the file again, losing what it holds")
    flag("--captions", type=whole_number(1, 20), default=5, metavar="N", help="for each clip (5)")
    flag("--scenes", action="store_true", help="label each scene, not each whole video")
    add_longest_part_flag(parser, "label scenes, and split any that lasts longer")
    add_describer_choice(parser)
    flag("--precise", action="store_true", help="on a CPU: multiply in float32, not in 8 bits")


def run(flags: argparse.Namespace) -> int:
    videos = _videos(flags.folder)
    if flags.output.suffix.lower() != ".csv":
        raise CutlineError(f"{flags.output}: the captions are written as CSV; end the name in .csv")
    describer = open_describer(flags.describer, flags.describer_model, precise=flags.precise)
    maker, failures, clips = LabelMaker(describer, flags.captions), [], 0
    with label_file(flags.output, flags.overwrite) as file:
        covered = coverage(file, flags.folder, videos)
        waiting = [v for v in videos if v not in covered or covered[v].end < math.inf]
        for video in track(waiting, "Labelling", "videos"):
            if flags.scenes or flags.longest_part or video in covered:
                file.check_has_times()
                labels = _of_scenes(video, maker, covered.get(video, Covered()), flags.longest_part)
            else:
                labels = _of_whole(video, maker)
            try:
                for span, captions in labels:
                    file.add(name_in_file(video, flags.folder), span, captions, describer.name)
                    clips += 1
            except VideoError as error:
                failures.append(error)
    if len(failures) < len(videos):
        log.info("%d new clips of %d videos are labelled in %s", clips, len(videos), flags.output)
    for failure in failures:
        log.error("error: %s", one_line(failure))
    return 0 if not failures else 2 if len(failures) == len(videos) else 1


def _videos(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise CutlineError(f"{folder}: not a folder; name the folder that the videos are in")
    found = survey(folder)
    if note := found.note():
        log.info("%s: %s", one_line(folder), note)
    if not found.videos:
        raise CutlineError(f"{folder}: no videos in this folder or below it")
    return found.videos


def _of_whole(video: Path, maker: LabelMaker) -> _Labels:
    if open_video(video).duration > _LONG:
        log.warning("warning: %s: over a minute long; --scenes labels each scene", one_line(video))
    for cue in TrackStore([maker]).cues(video, maker.name):
        yield None, cue.details["captions"]


def _of_scenes(video: Path, maker: LabelMaker, covered: Covered, longest: float | None) -> _Labels:
    """Yields the span and captions of each scene that comes after those in the file."""
    opened = open_video(video)
    if covered.end > opened.start + opened.duration - _SLACK:
        return
    with progress_bar(video.name) as report:
        store = TrackStore(
            [SceneMaker(packaged_model(), longest=longest, on_progress=report), maker]
        )
        scenes = store.track(video, "scenes").cues
    if not any(covered.lacks(scene.start, scene.end) for scene in scenes):
        return
    with progress(f"Describing {one_line(video.name)}", len(scenes), "scenes") as advance:
        for cue in store.cues(video, maker.name):
            if covered.lacks(cue.start, cue.end):
                yield (max(cue.start, covered.end), cue.end), cue.details["captions"]
            advance(1)
