"""Writes each result in its `--format`: to stdout, to one file, or to a file for each video."""

import errno
import json
import logging
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cutline.captioning.options import SUBTITLES, Options
from cutline.captioning.targets import Item, Players
from pipeline.errors import CutlineError, one_line
from pipeline.outputs import is_ours, output_path
from preprocessing.video import open_video
from tracks.cues import Caption, Cue, Timeline, clock
from tracks.formats import subtitles, tables

Result = Caption | Timeline
_DOUBTS_LISTED = 5  # Unsure scenes whose times a warning gives.
log = logging.getLogger("cutline")


def _header(options: Options) -> str:
    return tables.csv_row(_columns(options)) if options.format == "csv" else ""


def _rendered(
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
        return write(_segments_of(Path(name), result))
    label = f"{one_line(name)}\t" if is_labelled else ""
    return "".join(f"{label}{line}\n" for line in _lines(result, options.n_best))


def _segments_of(path: Path, result: Result) -> tuple[Cue, ...]:
    if isinstance(result, Timeline):
        return result.segments
    video = open_video(path)
    return (Cue.of(result, video.start, video.start + video.duration),)


def _doubt(result: Result) -> str | None:
    """What to tell a reader who is shown no confidence, if the model is unsure."""
    if isinstance(result, Caption):
        said = f"unsure of this caption (confidence {result.confidence or 0:.2f})"
        return said if result.is_unsure else None
    starts = [clock(part.start) for part in result.segments if part.caption.is_unsure]
    listed = ", ".join(starts[:_DOUBTS_LISTED] + ["..."] * (len(starts) > _DOUBTS_LISTED))
    said = f"unsure of {len(starts)} of {len(result.segments)} scenes, starting at {listed}"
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


class Writer:
    """`--output` appears whole at `finish`, so until then it holds the previous run's results."""

    def __init__(self, options: Options, is_labelled: bool) -> None:
        self._options, self._is_labelled = options, is_labelled
        self._waiting = [_header(options)]
        self._players = Players()
        self._printed_until = -math.inf  # In the timeline that is under way.

    def add_scene(self, item: Item, part: Cue) -> None:
        """Prints a scene of a timeline at once, in the formats that have a line for each."""
        options = self._options
        is_lines = options.format in ("text", "csv") and not (item.target or options.output)
        if is_lines and part.end > self._printed_until:
            alone = Timeline(part.caption, (part,))
            self._to_all(_rendered(item.name, alone, options, self._is_labelled))
            self._printed_until = part.end

    def add(self, item: Item, result: Result | CutlineError) -> CutlineError | None:
        """Returns the reason if this video has failed, before or here."""
        options, is_printed = self._options, self._printed_until > -math.inf
        self._printed_until = -math.inf
        if not isinstance(result, CutlineError):
            try:
                self._deliver(item, result, is_printed)
                return None
            except CutlineError as error:
                result = error
        if not options.file_for_each:
            self._to_all(_rendered(item.name, result, options))
        return result

    def finish(self) -> None:
        if self._options.output:
            self._write(self._options.output, "".join(self._waiting))

    def _deliver(self, item: Item, result: Result, is_printed: bool) -> None:
        options = self._options
        if item.target:
            self._write(item.target, _header(options) + _rendered(item.name, result, options))
            if item.avoided:
                _explain_avoided(item.avoided, item.target)
        elif not is_printed:
            self._to_all(_rendered(item.name, result, options, self._is_labelled))
        if options.format == "text" and (warning := _doubt(result)):
            _warn(item.name, warning)
        if options.format in SUBTITLES and (target := item.target or options.output):
            for warning in self._players.warnings(item.path, target):
                _warn(target, warning)
        if options.plot:
            from cutline.pictures.film_strip import save_film_strip

            parts = _segments_of(item.path, result)
            save_film_strip(item.path, parts, options.plot, options.overwrite)

    def _to_all(self, text: str) -> None:
        self._waiting.append(text)
        if not self._options.output:
            with tqdm.external_write_mode(nolock=True):  # Takes a progress bar out of the way.
                print("".join(self._waiting), end="")
            self._waiting = []

    def _write(self, target: Path, text: str) -> None:
        """A file that already says this is left alone, so that backups see no change."""
        content = text.encode("utf-8", "backslashreplace")
        with suppress(OSError):
            if target.stat().st_size == len(content) and target.read_bytes() == content:
                return
        try:
            with output_path(target, self._options.overwrite) as draft:
                draft.write_bytes(content)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # The next video would fare no better.
                raise
            raise CutlineError(f"{target}: {error.strerror}") from error


def _explain_avoided(avoided: Path, target: Path) -> None:
    """Says why the captions are not at `avoided`, and removes an earlier run's copy there."""
    with tqdm.external_write_mode(nolock=True):
        words = f"{target}: kept apart, since players would show it in place of the subtitles"
        log.info("note: %s", one_line(words))
    if avoided.is_file() and is_ours(avoided):
        if avoided.read_bytes() == target.read_bytes():
            avoided.unlink()
        else:
            _warn(avoided, "an earlier run wrote this, and players may show it too; remove it")


def _warn(place: object, words: str) -> None:
    with tqdm.external_write_mode(nolock=True):
        log.warning("warning: %s: %s", one_line(place), one_line(words))
