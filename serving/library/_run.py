"""One pass over a folder. Each video is committed when it is done, so a kill loses no other."""

import math
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from pipeline.errors import VideoError
from pipeline.manifest import file_digest
from pipeline.progress import progress
from preprocessing.video import open_video
from preprocessing.video.filenames import Survey
from serving.library import _files, _footage, _store
from serving.library._contents import Stamp
from serving.library._database import Database
from serving.library._extraction import Extractor, Job, Outcome
from serving.library._planning import Planner
from serving.library._workers import Runner
from serving.library.results import IndexReport

_MEGABYTE = 1e6


class Run:
    def __init__(self, database: Database, extract: Extractor, planner: Planner) -> None:
        self._database, self._extract, self._planner = database, extract, planner
        self._report = IndexReport(database.file.parent)
        self._known: dict[Path, _files.File] = {}

    def over(
        self, folder: Path, found: Survey, runner: Runner, unsettled: Collection[Path] = ()
    ) -> IndexReport:
        """Files that are `unsettled` are still being written, and are left for a later run."""
        report, self._known = self._report, _files.below(self._database, folder)
        report.passed_over = dict(found.passed_over)
        out_of_reach = set(found.unreachable)
        paths = [p for p in found.videos if not (p in out_of_reach and p in self._known)]
        for path in sorted(self._known.keys() - set(paths)):
            self._miss(path, not out_of_reach.isdisjoint([path, *path.parents]))
        stamps = {}
        for path in (path for path in paths if path not in unsettled):
            try:
                stamps[path] = Stamp.of(path)
            except OSError as error:
                self._fail(path, _unread(path, error))
        changed = {p: s.size for p, s in stamps.items() if not self._is_unchanged(p, s)}
        size = sum(changed.values())
        with progress("Indexing", megabytes := math.ceil(size / _MEGABYTE), "MB") as advance:
            for job, outcome in runner(self._extract, self._jobs(stamps)):
                self._commit(job, outcome)
                advance(changed.get(job.path, 0) / (size or 1) * megabytes)
        _footage.carry_from_lost(self._database)
        _store.prune(self._database)
        held = {self._video_at(path) for path in report.recognised}
        report.removed = [p for p in report.removed if self._known[p].video not in held]
        updated = set(report.updated)
        report.unchanged = [path for path in report.unchanged if path not in updated]
        return report

    def _miss(self, path: Path, is_out_of_reach: bool) -> None:
        """Behind a broken link, a file is still found. In an empty folder it is only hidden, since
        it was either deleted or is on a drive that will be mounted there again.
        """
        file = self._known[path]
        if is_out_of_reach:
            self._report.away.append(path)
            return
        if not _is_in_empty_folder(path):
            _files.forget(self._database, path)
        elif not file.away:
            _files.link(self._database, path, file.stamp, file.video, away=True)
        if not file.away:
            self._report.removed.append(path)

    def _jobs(self, stamps: dict[Path, Stamp]) -> Iterator[Job]:
        for path, stamp in stamps.items():
            if self._is_unchanged(path, stamp):
                video, done = self._known[path].video, self._report.unchanged
                digest = self._database.value("SELECT digest FROM videos WHERE id = ?", video)
            else:
                try:
                    digest = self._digest(path, stamp)
                except VideoError as error:
                    self._fail(path, error)
                    continue
                if not (known := _store.video_with(self._database, digest)):
                    yield Job(path, stamp, digest, self._planner.tracks)
                    continue
                video, done = known, self._report.recognised
                self._link(path, stamp, video)
            done.append(path)
            # Copies may have other subtitles beside them, so one file speaks for the video.
            is_first = _files.in_reach(self._database, video)[:1] == [path]
            if is_first and (lacking := self._planner.lacking(video, path)):
                yield Job(path, stamp, digest, lacking, self._planner.held(video, lacking))

    def _digest(self, path: Path, stamp: Stamp) -> str:
        if (file := self._known.get(path)) and file.stamp == stamp:  # Its drive is back.
            return str(self._database.value("SELECT digest FROM videos WHERE id = ?", file.video))
        video = open_video(path)  # Before gigabytes are hashed, since it may be no video at all.
        next(video.pictures([0.0]))
        try:
            return file_digest(path)
        except OSError as error:
            raise _unread(path, error) from error

    def _commit(self, job: Job, outcome: Outcome) -> None:
        report, database, contents = self._report, self._database, outcome.contents
        self._planner.learn(outcome)
        report.left_out |= outcome.missing
        report.failed += map(VideoError, outcome.errors)
        is_new = self._video_at(job.path) is None or not self._holds(job)
        if contents is None:
            if is_new:
                _files.forget(database, job.path)
            return
        with database.transaction(to_write=True):
            known = _store.video_with(database, job.digest)
            video = known or _store.add_video(database, job.digest, job.path)
            if not (is_new and known):  # A copy may have been done at the same time.
                _store.put(database, video, contents)
            if is_new:
                _files.link(database, job.path, job.stamp, video)
        if is_new:
            (report.recognised if known else report.added).append(job.path)
            self._carry_edits(job.path, video)
        elif contents.tracks.keys() - {"chapters"} or (contents.tracks and not outcome.missing):
            report.updated.append(job.path)

    def _holds(self, job: Job) -> bool:
        return self._video_at(job.path) == _store.video_with(self._database, job.digest)

    def _link(self, path: Path, stamp: Stamp, video: int) -> None:
        _files.link(self._database, path, stamp, video)
        for other in _files.of_video(self._database, video):
            if _is_gone(other):
                _files.forget(self._database, other)
        self._carry_edits(path, video)

    def _carry_edits(self, path: Path, video: int) -> None:
        if (before := self._known.get(path)) and before.video != video:
            _footage.carry_to_replacement(self._database, before.video, video, path)

    def _is_unchanged(self, path: Path, stamp: Stamp) -> bool:
        file = self._known.get(path)
        return file is not None and file.stamp == stamp and not file.away

    def _video_at(self, path: Path) -> int | None:
        query = "SELECT video FROM files WHERE path = ?"
        video: int | None = self._database.value(query, os.fsencode(path))
        return video

    def _fail(self, path: Path, error: VideoError) -> None:
        _files.forget(self._database, path)  # What it used to hold is no longer there to be played.
        self._report.failed.append(error)


def _unread(path: Path, error: OSError) -> VideoError:
    return VideoError(f"{path}: {error.strerror or error}")


def _is_in_empty_folder(path: Path) -> bool:
    """Whether the nearest folder above it that exists has nothing in it."""
    with suppress(OSError):
        return not any(next(parent for parent in path.parents if parent.exists()).iterdir())
    return True


def _is_gone(path: Path) -> bool:
    """A file in a folder that may not be read just now is not gone."""
    with suppress(OSError):
        return not path.is_file()
    return False
