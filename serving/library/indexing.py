"""Keeps an index up to date with a folder, once or for as long as that is watched."""

import json
import logging
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.progress import progress
from preprocessing.video import open_video
from preprocessing.video.filenames import Survey, survey
from preprocessing.video.identity import Stamp, video_digest
from serving.library import edits, meanings, opening, pictures, store
from serving.library.database import SCENES, Database, index_file
from serving.library.extraction import Extractor, Job, Outcome, Runner, SpeechOptions, in_turn
from serving.library.results import IndexReport
from serving.library.store import File
from serving.library.watching import settled_states
from tracks.catalog import TRACKS

log = logging.getLogger("cutline")
USUAL_TRACKS = (SCENES, "speech", "text", "chapters")
_MEGABYTE = 1e6


@dataclass(frozen=True)
class Indexer:
    """Adds, follows and drops the videos below a folder. Other folders in the index stay.

    Attributes:
        tracks: Those to store besides the scenes. None for the usual ones.
        repair: See `opening.writing`.
        speech: Without any, each video keeps the options with which it was last heard.
    """

    extract: Extractor
    folder: Path
    index: Path | None = None
    tracks: Sequence[str] | None = None
    runner: Runner = in_turn
    repair: bool = False
    speech: SpeechOptions = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            exists = self.folder.exists()
            cause = "a file; name the folder that holds it" if exists else "no such folder"
            raise CutlineError(f"{self.folder}: {cause}")
        for name in set(self.tracks or ()) - set(TRACKS):
            raise CutlineError(f"there is no track {name!r}; choose from {', '.join(TRACKS)}")

    def once(self) -> IndexReport:
        found = survey(self.folder.resolve())
        if not found.videos and not opening.index_exists(index_file(self.index)):
            note = f" ({found.note()})" if found.note() else ""
            raise CutlineError(f"{self.folder.resolve()}: no videos in it or below it{note}")
        if not found.videos:
            log.warning("warning: %s: no videos in it or below it", one_line(self.folder))
        return self._pass(found)

    def watch(self) -> Iterator[IndexReport]:
        """Yields a report at first, and after each change. The index is locked only meanwhile."""
        states = settled_states(self.folder.resolve(), index_file(self.index).resolve().parent)
        for n, (found, unsettled) in enumerate(states):
            yield self._pass(found, unsettled, is_rerun=n > 0)

    def _pass(
        self, found: Survey, unsettled: Collection[Path] = (), *, is_rerun: bool = False
    ) -> IndexReport:
        file, repair = index_file(self.index), self.repair and not is_rerun
        with opening.writing(file, repair=repair, is_rerun=is_rerun) as database:
            pictures.fetch_for_searching()
            return _Pass(self, database).over(found, unsettled)


class _Pass:
    """One pass over the folder. Each video is committed when done, so a kill loses no other."""

    def __init__(self, indexer: Indexer, database: Database) -> None:
        self._indexer, self._database = indexer, database
        self._folder, self._planner = indexer.folder.resolve(), _Planner(indexer, database)
        self._report = IndexReport(database.file.parent)
        self._known = store.files_below(database, self._folder)

    def over(self, found: Survey, unsettled: Collection[Path]) -> IndexReport:
        """Files that are `unsettled` are still being written, and are left for a later pass."""
        report, database = self._report, self._database
        report.passed_over = dict(found.passed_over)
        out_of_reach = set(found.unreachable)
        paths = [p for p in found.videos if not (p in out_of_reach and p in self._known)]
        for path in sorted(self._known.keys() - set(paths)):
            self._note_missing(path, not out_of_reach.isdisjoint([path, *path.parents]))
        self._add(self._changed(path for path in paths if path not in unsettled))
        self._update([*report.unchanged, *report.recognised])
        if not unsettled:  # One of them may be the remux.
            edits.copy_to_remuxes(database)
        store.prune(database)
        meanings.encode_queued(database)
        moved = {store.video_at(database, path) for path in report.recognised}
        report.removed = [path for path in report.removed if self._known[path].video not in moved]
        updated = set(report.updated)
        report.unchanged = [path for path in report.unchanged if path not in updated]
        return report

    def _note_missing(self, path: Path, is_out_of_reach: bool) -> None:
        """Behind a broken link, a file is still found. In an empty folder it is only hidden, since
        it was either deleted or is on a drive that will be mounted there again.
        """
        file = self._known[path]
        if is_out_of_reach:
            self._report.away.append(path)
            return
        if not _is_in_empty_folder(path):
            store.forget_file(self._database, path)
        elif not file.away:
            store.link_file(self._database, path, file._replace(away=True))
        if not file.away:
            self._report.removed.append(path)

    def _changed(self, paths: Iterable[Path]) -> dict[Path, Stamp]:
        """Returns the files that are new or changed, and reports the others."""
        changed = {}
        for path in paths:
            try:
                stamp, file = Stamp.of(path), self._known.get(path)
            except OSError as error:
                self._fail(path, VideoError(f"{path}: {error.strerror or error}"))
                continue
            if not file or file.stamp != stamp or file.away:
                changed[path] = stamp
                continue
            self._report.unchanged.append(path)
            if file.folders < store.folders_named(path, self._folder):
                self._link(path, stamp, file.video)
        return changed

    def _add(self, changed: dict[Path, Stamp]) -> None:
        megabytes = math.ceil(sum(stamp.size for stamp in changed.values()) / _MEGABYTE)
        with progress("Indexing", megabytes, "MB") as advance:
            for job, outcome in self._indexer.runner(self._indexer.extract, self._new(changed)):
                if contents := self._contents(outcome):
                    self._commit(job, contents)
                else:
                    store.forget_file(self._database, job.path)
                advance(job.stamp.size / _MEGABYTE)

    def _new(self, changed: dict[Path, Stamp]) -> Iterator[Job]:
        """Yields a job for each file whose contents the index lacks, and links the others."""
        for path, stamp in changed.items():
            try:
                digest = self._digest(path, stamp)
            except VideoError as error:
                self._fail(path, error)
                continue
            if video := store.video_with(self._database, digest):
                self._recognise(path, stamp, video)
            else:
                yield self._planner.job(path, stamp, digest)

    def _commit(self, job: Job, contents: store.Contents) -> None:
        if video := store.video_with(self._database, job.digest):  # A copy was done meanwhile.
            self._recognise(job.path, job.stamp, video)
            return
        with self._database.transaction(to_write=True):
            video = store.add_video(self._database, job.digest, job.path)
            store.put(self._database, video, contents)
            self._link(job.path, job.stamp, video)
        self._report.added.append(job.path)
        meanings.encode_queued(self._database)
        self._copy_edits(job.path, video)

    def _update(self, paths: Sequence[Path]) -> None:
        """Gives the videos of these files the tracks that they lack."""
        videos = dict.fromkeys(store.video_at(self._database, path) for path in paths)
        jobs = (job for video in videos if video and (job := self._planner.job_for(video)))
        added = set(self._report.added)
        for job, outcome in self._indexer.runner(self._indexer.extract, jobs):
            contents, video = self._contents(outcome), store.video_at(self._database, job.path)
            if contents and video:
                edits.replace_tracks(self._database, video, contents)
                made = contents.tracks.keys() - ({"chapters"} if outcome.missing else set())
                self._report.updated += [job.path] if made and job.path not in added else []

    def _contents(self, outcome: Outcome) -> store.Contents | None:
        """Reports what went wrong in a job, and returns what it made."""
        self._planner.still_missing.update(outcome.missing)
        self._report.left_out |= outcome.missing
        self._report.failed += map(VideoError, outcome.errors)
        return outcome.contents

    def _digest(self, path: Path, stamp: Stamp) -> str:
        if (file := self._known.get(path)) and file.stamp == stamp:  # Its drive is back.
            return store.digest_of(self._database, file.video)
        video = open_video(path)  # Before gigabytes are hashed, since it may be no video at all.
        next(video.pictures([0.0]))
        return video_digest(path)

    def _recognise(self, path: Path, stamp: Stamp, video: int) -> None:
        self._link(path, stamp, video)
        for other in store.files_of(self._database, video):
            if _is_gone(other):
                store.forget_file(self._database, other)
        self._report.recognised.append(path)
        self._copy_edits(path, video)

    def _link(self, path: Path, stamp: Stamp, video: int) -> None:
        folders = store.folders_named(path, self._folder)
        store.link_file(self._database, path, File(video, stamp, folders=folders))

    def _copy_edits(self, path: Path, video: int) -> None:
        if (before := self._known.get(path)) and before.video != video:
            edits.copy_to_replacement(self._database, before.video, video, path)

    def _fail(self, path: Path, error: VideoError) -> None:
        store.forget_file(self._database, path)  # What it held is no longer there to be played.
        self._report.failed.append(error)


class _Planner:
    """Says which tracks an indexed video lacks, and from which of its files to make them.

    Attributes:
        still_missing: The tracks that could not be made in this pass, and are not tried again.
    """

    def __init__(self, indexer: Indexer, database: Database) -> None:
        self._database, self._extract, self._speech = database, indexer.extract, indexer.speech
        makers = indexer.extract.makers(indexer.speech)
        named = {SCENES, *(USUAL_TRACKS if indexer.tracks is None else indexer.tracks)}
        named |= {need for name in named for need in makers[name].needs}
        self.tracks = tuple(name for name in TRACKS if name in named)
        self._makers = indexer.extract.makers(indexer.speech, screen_terms="text" in named)
        self.still_missing: set[str] = set()

    def job_for(self, video: int) -> Job | None:
        """Returns the job for the tracks that are absent, outdated, or made from one that is."""
        files = store.files_of(self._database, video)
        paths = [path for path, file in files.items() if file.stamp.matches(path)]
        if not paths:
            return None
        states = store.track_states(self._database, video)
        heard = states["speech"].provenance if "speech" in states else {}
        speech = self._speech or heard.get("options", {})
        path, is_heard = paths[0], True
        if "speech" in self.tracks:
            path, is_heard = self._source_of_speech(video, paths, heard, speech)
        lacking: list[str] = []
        for name in self.tracks:
            if name == SCENES:  # Watching again is slow, so only a describer's captions merit it.
                made_by = states[name].provenance.get("model")
                is_lacking = self._extract.describes and made_by != self._extract.engine.identity
            elif name not in states or (
                states[name].is_left_out and name not in self.still_missing
            ):
                is_lacking = True
            elif name == "speech":  # Nor is it heard again for new text on the screen.
                is_lacking = not is_heard
            elif set(self._makers[name].needs) & set(lacking):
                is_lacking = True
            else:
                is_lacking = self._provenance(path, name, speech) != states[name].provenance
            lacking += [name] * is_lacking
        if not lacking:
            return None
        needs = {need for name in lacking for need in self._makers[name].needs}
        indexed = store.read(self._database, video, sorted(needs - set(lacking)))
        digest = store.digest_of(self._database, video)
        return self.job(
            path, files[path].stamp, digest, tracks=tuple(lacking), speech=speech, indexed=indexed
        )

    def job(self, path: Path, stamp: Stamp, digest: str, **changes: Any) -> Job:
        """Returns the job for a new video, but for the `changes`."""
        whole = Job(path, stamp, digest, self.tracks, self._speech, "text" in self.tracks)
        return replace(whole, **changes)

    def _source_of_speech(
        self, video: int, paths: list[Path], heard: Mapping[str, Any], speech: SpeechOptions
    ) -> tuple[Path, bool]:
        """Returns the copy with the best subtitles, and whether the index's speech can stay.

        Subtitles leave the index only when they are taken from beside the file that had them.
        """
        now = {path: self._provenance(path, "speech", speech) for path in paths}
        source = Path(heard.get("beside", paths[0]))
        path = max(paths, key=lambda path: ("beside" in now[path], path == source))
        if _gives_same_speech(heard, now[path]):
            current = {**now[path], "algorithm": heard["algorithm"]}
            if current != heard:  # Its subtitles have moved with the video, for one.
                store.set_provenance(self._database, video, "speech", current)
            return path, True
        is_away = bool(heard.get("subtitle_files")) and source not in paths
        return path, is_away and "beside" not in now[path] and speech == heard.get("options", {})

    def _provenance(self, path: Path, name: str, speech: SpeechOptions) -> dict[str, Any]:
        """Returns it as the index would give it back."""
        return dict(json.loads(json.dumps(self._extract.provenance(path, name, speech))))


def _gives_same_speech(heard: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Compares two provenances. Recognition is slow, so a new algorithm alone does not merit it."""
    ignored = {"beside", "options", *(() if now["subtitle_files"] else ["algorithm"])}
    before = {"context": "", "can_listen": now["can_listen"], **heard}  # Release 0.2 had neither.
    return all(before.get(key) == now[key] for key in now.keys() - ignored)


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
