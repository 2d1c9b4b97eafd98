"""Sends results to stdout, to one file, or to a file for each video."""

import errno
import logging
import math
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from cutline.captioning._items import Item
from cutline.captioning._options import SUBTITLES, Options
from cutline.captioning._rendering import Result, doubt, header, rendered, segments_of
from cutline.captioning._sidecars import Sidecars
from pipeline.errors import CutlineError, one_line
from pipeline.outputs import output_path
from tracks.cues import Cue, Timeline

log = logging.getLogger("cutline")


class Writer:
    """`--output` appears whole at `finish`, so until then it holds the previous run's results."""

    def __init__(self, options: Options, is_labelled: bool) -> None:
        self._options, self._is_labelled = options, is_labelled
        self._waiting = [header(options)]
        self._sidecars = Sidecars()
        self._printed_until = -math.inf  # In the timeline that is under way.

    def add_part(self, item: Item, part: Cue) -> None:
        """Prints a part of a timeline at once, in the formats that have a line for each part."""
        options = self._options
        is_lines = options.format in ("text", "csv") and not (item.target or options.output)
        if is_lines and part.end > self._printed_until:
            alone = Timeline(part.caption, (part,))
            self._to_all(rendered(item.name, alone, options, self._is_labelled))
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
            self._to_all(rendered(item.name, result, options))
        return result

    def finish(self) -> None:
        if self._options.output:
            self._write(self._options.output, "".join(self._waiting))

    def _deliver(self, item: Item, result: Result, is_printed: bool) -> None:
        options = self._options
        if item.target:
            self._write(item.target, header(options) + rendered(item.name, result, options))
        elif not is_printed:
            self._to_all(rendered(item.name, result, options, self._is_labelled))
        if options.format == "text" and (warning := doubt(result)):
            _warn(item.name, warning)
        if options.format in SUBTITLES and (target := item.target or options.output):
            for warning in self._sidecars.warnings(item.path, target):
                _warn(target, warning)
        if options.plot:
            from cutline.pictures.film_strip import save_film_strip

            parts = segments_of(item.path, result)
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


def _warn(place: object, words: str) -> None:
    with tqdm.external_write_mode(nolock=True):
        log.warning("warning: %s: %s", one_line(place), one_line(words))
