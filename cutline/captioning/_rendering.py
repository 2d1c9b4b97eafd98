"""One video's result as the text of each `--format`."""

import json
from pathlib import Path
from typing import Any

from cutline.captioning._options import SUBTITLES, Options
from pipeline.errors import CutlineError, one_line
from preprocessing.video import open_video
from tracks.cues import Caption, Cue, Timeline, clock
from tracks.formats import subtitles, tables

Result = Caption | Timeline
_DOUBTS_LISTED = 5


def header(options: Options) -> str:
    return tables.csv_row(_columns(options)) if options.format == "csv" else ""


def rendered(
    name: str, result: Result | CutlineError, options: Options, is_labelled: bool = False
) -> str:
    """A failure has a place in JSON and CSV only. A label is the video's name, in text."""
    if isinstance(result, CutlineError):
        return _records([{"video": name, "error": str(result)}], options)
    if options.format == "json":
        return _records([{"video": name, **tables.as_json(result, options.n_best)}], options)
    if options.format == "csv":
        return _records(_rows(name, result, options), options)
    if options.format in SUBTITLES:
        write = subtitles.srt if options.format == "srt" else subtitles.vtt
        return write(segments_of(Path(name), result))
    label = f"{one_line(name)}\t" if is_labelled else ""
    return "".join(f"{label}{line}\n" for line in _lines(result, options.n_best))


def segments_of(path: Path, result: Result) -> tuple[Cue, ...]:
    if isinstance(result, Timeline):
        return result.segments
    video = open_video(path)
    return (Cue.of(result, video.start, video.start + video.duration),)


def doubt(result: Result) -> str | None:
    """What to tell a reader who is shown no confidence, if the model is unsure."""
    if isinstance(result, Caption):
        said = f"unsure of this caption (confidence {result.confidence or 0:.2f})"
        return said if result.is_unsure else None
    starts = [clock(part.start) for part in result.segments if part.caption.is_unsure]
    listed = ", ".join(starts[:_DOUBTS_LISTED] + ["..."] * (len(starts) > _DOUBTS_LISTED))
    said = f"unsure of {len(starts)} of {len(result.segments)} parts, starting at {listed}"
    return said if starts else None


def _lines(result: Result, n_best: int | None) -> list[str]:
    if isinstance(result, Timeline):
        return [f"{clock(p.start)}\t{clock(p.end)}\t{one_line(p.caption)}" for p in result.segments]
    if n_best:
        return [f"{other.score:.3f}\t{one_line(other)}" for other in _best(result, n_best)]
    return [one_line(result)]


def _records(records: list[dict[str, Any]], options: Options) -> str:
    if options.format == "json":
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    if options.format == "csv":
        return "".join(tables.csv_row(map(record.get, _columns(options))) for record in records)
    return ""


def _columns(options: Options) -> list[str]:
    which = ["start", "end"] if options.timeline else ["rank"] if options.n_best else []
    return ["video", *which, "caption", "score", "confidence", "error"]


def _rows(name: str, result: Result, options: Options) -> list[dict[str, Any]]:
    if isinstance(result, Timeline):
        rows = [({"start": p.start, "end": p.end}, p.caption) for p in result.segments]
    else:
        ranked = [result, *_best(result, options.n_best or 1)[1:]]
        rows = [({"rank": rank}, caption) for rank, caption in enumerate(ranked, 1)]
    return [{"video": name, **which, **tables.as_json(caption)} for which, caption in rows]


def _best(caption: Caption, count: int) -> tuple[Caption, ...]:
    return caption.alternatives[:count] or (caption,)
