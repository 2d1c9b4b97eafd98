"""Keeps an index up to date with a folder, once or for as long as it is watched."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import CutlineError, one_line
from preprocessing.video.filenames import Survey, survey
from serving.library import _database, _opening, _vectors
from serving.library._extraction import Extractor
from serving.library._planning import Planner
from serving.library._run import Run
from serving.library._watching import settled_states
from serving.library._workers import Runner, in_turn
from serving.library.results import IndexReport
from tracks.catalog import TRACKS

log = logging.getLogger("cutline")


@dataclass(frozen=True)
class Updater:
    """How a folder is indexed.

    Attributes:
        tracks: Those to store besides the scenes. None for the usual ones.
        repair: See `_opening.writing`.
    """

    extract: Extractor
    folder: Path
    index: Path | None = None
    tracks: Sequence[str] | None = None
    runner: Runner = in_turn
    repair: bool = False

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            exists = self.folder.exists()
            cause = "a file; name the folder that holds it" if exists else "no such folder"
            raise CutlineError(f"{self.folder}: {cause}")
        for name in set(self.tracks or ()) - set(TRACKS):
            raise CutlineError(f"there is no track {name!r}; choose from {', '.join(TRACKS)}")

    def once(self) -> IndexReport:
        found = survey(self.folder.resolve())
        if not found.videos and not _opening.exists(_database.file_of(self.index)):
            note = f" ({found.note()})" if found.note() else ""
            raise CutlineError(f"{self.folder.resolve()}: no videos in it or below it{note}")
        if not found.videos:
            log.warning("warning: %s: no videos in it or below it", one_line(self.folder))
        return self._pass(found)

    def watch(self) -> Iterator[IndexReport]:
        """Yields a report at first, and after each change. The index is locked only meanwhile."""
        own = _database.file_of(self.index).resolve()
        for n, (found, unsettled) in enumerate(settled_states(self.folder.resolve(), own)):
            yield self._pass(found, unsettled, is_rerun=n > 0)

    def _pass(
        self, found: Survey, unsettled: Collection[Path] = (), *, is_rerun: bool = False
    ) -> IndexReport:
        file, repair = _database.file_of(self.index), self.repair and not is_rerun
        with _opening.writing(file, repair=repair, is_rerun=is_rerun) as database:
            _vectors.fetch_for_searching()
            run = Run(database, self.extract, Planner(database, self.extract, self.tracks))
            return run.over(self.folder.resolve(), found, self.runner, unsettled)
