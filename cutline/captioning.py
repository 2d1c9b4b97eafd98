"""What `cutline caption` and `cutline query` share: their flags, and how results are printed."""

import argparse
import json
import logging
from collections.abc import Iterator
from pathlib import Path

from pipeline.errors import CutlineError, VideoError, one_line, require
from pipeline.flags import whole_number
from preprocessing.video import open_video
from serving.captioning import formats
from serving.captioning.engine import Engine
from serving.captioning.results import Caption, Segment, Timeline

log = logging.getLogger("cutline")
MAX_BEAM = 256


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("videos", nargs="+", metavar="VIDEO", help="a video, a picture or a folder of frames")
    flag("--format", choices=("text", "json", "srt", "vtt"), default="text")
    flag("--timeline", action="store_true", help="cut the video into parts and caption each")
    flag("--n-best", type=whole_number(1, MAX_BEAM), metavar="N", help="give the N best sentences")
    flag("--plot", type=Path, metavar="FILE", help="also draw a film strip with the captions")


def caption_all(engine: Engine, flags: argparse.Namespace) -> int:
    """Prints a result for each video, lists the failures last, and returns the exit status."""
    if len(flags.videos) > 1 and (flags.format in ("srt", "vtt") or flags.plot):
        raise CutlineError("subtitles and --plot are for one video; run once for each")
    if flags.plot:
        require("matplotlib", "plots")
    failures = []
    for name, result in zip(flags.videos, _results(engine, flags), strict=True):
        if isinstance(result, VideoError):
            failures.append(result)
            if flags.format == "json":
                print(json.dumps({"video": name, "error": str(result)}, ensure_ascii=False))
            continue
        print(_rendered(name, result, flags), end="")
        if flags.plot:
            from cutline.pictures.film_strip import save_film_strip

            save_film_strip(Path(name), _segments(name, result), flags.plot)
    for failure in failures:
        log.error("error: %s", one_line(failure))
    return 0 if not failures else 2 if len(failures) == len(flags.videos) else 1


def _results(
    engine: Engine, flags: argparse.Namespace
) -> Iterator[Caption | Timeline | VideoError]:
    if not flags.timeline:
        yield from engine.caption_many(flags.videos)
        return
    for name in flags.videos:
        try:
            yield engine.timeline(name)
        except VideoError as error:
            yield error


def _rendered(name: str, result: Caption | Timeline, flags: argparse.Namespace) -> str:
    if flags.format == "json":
        entry = {"video": name, **formats.as_json(result, flags.n_best)}
        return json.dumps(entry, ensure_ascii=False) + "\n"
    if flags.format != "text":
        return (formats.srt if flags.format == "srt" else formats.vtt)(_segments(name, result))
    if isinstance(result, Timeline):
        clock = formats.clock
        lines = [f"{clock(p.start)}\t{clock(p.end)}\t{p.caption}" for p in result.segments]
    elif flags.n_best:
        lines = [f"{other.score:.3f}\t{other}" for other in result.alternatives[: flags.n_best]]
    else:
        lines = [result]
    label = f"{one_line(name)}\t" if len(flags.videos) > 1 else ""
    return "".join(f"{label}{line}\n" for line in lines)


def _segments(name: str, result: Caption | Timeline) -> tuple[Segment, ...]:
    if isinstance(result, Timeline):
        return result.segments
    return (Segment(0.0, open_video(Path(name)).duration, result),)
