"""Gets a video's tracks in the form that an index takes them, here or in worker processes."""

import base64
import functools
import itertools
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import CutlineError, MissingError, VideoError
from pipeline.manifest import fingerprint
from preprocessing.vectors import unit
from preprocessing.video import Video, open_video
from preprocessing.video.identity import Stamp
from serving.captioning.engine import Engine
from serving.library import pictures, store
from serving.library.database import SCENES, Database, create_index
from serving.library.pictures import WIDTH
from serving.library.store import Contents, Frames
from tracks.catalog import Catalog, TrackOptions, open_catalog
from tracks.cues import Cue, Track
from tracks.media import probe
from tracks.scenes.maker import scene_of
from tracks.store import TrackStore

FRAMES_A_SECOND = 1.0
LONGEST_SCENE = 16.0  # Seconds. A scene keeps eight frames, which should miss nothing between them.
SpeechOptions = Mapping[str, Any]
"""Keywords of TrackOptions, such as `language`, that the user has given."""


@dataclass(frozen=True)
class Job:
    """The tracks to make of one file. `indexed` are those of the index that they may read."""

    path: Path
    stamp: Stamp
    digest: str
    tracks: tuple[str, ...]
    speech: SpeechOptions
    screen_terms: bool  # Whether the recogniser is given the text on the screen.
    indexed: Contents = field(default_factory=Contents)


@dataclass
class Outcome:
    """What came of a job.

    Attributes:
        contents: None if the video cannot be read.
        missing: For each track that was left out, the extra or the download that it needs.
        errors: Why the video, or one of its tracks, could not be read.
    """

    contents: Contents | None
    missing: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


class Extractor:
    """Does jobs. It loads the engine when that is first needed, once in each process."""

    def __init__(self, load_engine: Callable[[], Engine]) -> None:
        self._load_engine = load_engine
        self._makers: dict[str, dict[str, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _extractor_of_worker, (self._load_engine,)

    @functools.cached_property
    def engine(self) -> Engine:
        return self._load_engine()

    @property
    def describes(self) -> bool:
        """Whether the captions are a describer's, and not those of the model that finds scenes."""
        finder: object = self.engine.finder
        return finder is not self.engine

    def makers(self, speech: SpeechOptions, screen_terms: bool = False) -> dict[str, Any]:
        chosen = {**speech, "screen_terms": screen_terms}
        if (key := fingerprint(chosen)) not in self._makers:
            options = TrackOptions(self.engine, FRAMES_A_SECOND, LONGEST_SCENE, **chosen)
            self._makers[key] = open_catalog(options).store.makers
        return self._makers[key]

    def provenance(self, path: Path, name: str, speech: SpeechOptions) -> dict[str, Any]:
        """Leaves out the other tracks of the index, since a change of those is seen there."""
        maker = self.makers(speech)[name]
        steps = (need for need in maker.needs if need not in (SCENES, "speech", "text"))
        made_by = {**maker.provenance(path), **{s: self.provenance(path, s, speech) for s in steps}}
        if name == SCENES:
            made_by["describes"] = self.describes
        if name == "speech" and speech:
            made_by["options"] = speech
        if made_by.get("subtitle_files"):
            made_by["beside"] = os.fspath(path)
        return made_by

    def __call__(self, job: Job) -> Outcome:
        try:
            outcome = self._extract(job)
        except VideoError as error:
            return Outcome(None, errors=[str(error)])
        if not job.stamp.matches(job.path):
            cause = "changed while it was read; index again when it is complete"
            return Outcome(None, errors=[f"{job.path}: {cause}"])
        return outcome

    def _extract(self, job: Job) -> Outcome:
        indexed = {name: _IndexedTrack.of(job.indexed, name) for name in job.indexed.tracks}
        catalog = Catalog(
            TrackStore({**self.makers(job.speech, job.screen_terms), **indexed}.values())
        )
        outcome = Outcome(contents := Contents())
        for name in job.tracks:
            provenance = self.provenance(job.path, name, job.speech)
            try:
                track = catalog.track(job.path, name)
            except (MissingError, VideoError) as error:
                if name == SCENES:
                    raise
                if isinstance(error, MissingError):
                    outcome.missing[name], contents.left_out[name] = str(error), provenance
                else:
                    outcome.errors.append(f"{error} (so it has no {name} track)")
                    del catalog.store.makers[name]
                continue
            if name == SCENES:
                video = open_video(job.path)
                contents.frames, contents.damage = _frames(video, track), video.damage
            cues = tuple(map(_slimmed, track.cues)) if name in (SCENES, "speech") else track.cues
            contents.tracks[name] = Track(name, cues, provenance)
        return outcome


def index_of_one(file: Path, video: Path, tracks: Mapping[str, Track]) -> None:
    """Writes a new index of these tracks. A file with sound only is given one empty scene."""
    if (scenes := tracks.get(SCENES)) and scenes.cues:
        frames = _frames(open_video(video), scenes)
    else:
        scenes = Track(SCENES, (Cue(0.0, probe(video).duration),))
        frames = [Frames(np.zeros(1), np.zeros((1, WIDTH)))]
    slim = {
        name: Track(name, tuple(map(_slimmed, track.cues)))
        for name, track in {**tracks, SCENES: scenes}.items()
    }
    create_index(file, pictures.weights_identity())
    with closing(Database(file)) as database, database.transaction(to_write=True):
        number = store.add_video(database, "", video)
        store.put(database, number, Contents(slim, frames))
        store.link_file(database, video, store.File(number, Stamp(0, 0)))


@dataclass(frozen=True)
class _IndexedTrack:
    """Stands in for the maker of a track that the index has, so that it is not made again."""

    name: str
    track: Track
    needs: tuple[str, ...] = ()

    @classmethod
    def of(cls, indexed: Contents, name: str) -> "_IndexedTrack":
        track = indexed.tracks[name]
        cues = map(_with_frames, track.cues, indexed.frames) if name == SCENES else track.cues
        return cls(name, replace(track, cues=tuple(sorted(cues, key=lambda cue: cue.start))))

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"indexed": self.track.provenance}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        return iter(self.track.cues[len(done) :])


def _frames(video: Video, track: Track) -> list[Frames]:
    scenes = [scene_of(cue) for cue in track.cues]
    if track.provenance.get("backbone") == pictures.BACKBONE:
        return [Frames(scene.times, unit(scene.frames[:, :WIDTH])) for scene in scenes]
    # This model's vectors cannot be compared with a text.
    times = [time - video.start for scene in scenes for time in scene.times]
    ends = np.cumsum([len(scene.times) for scene in scenes])
    by_scene = np.split(pictures.frame_vectors(video, times), ends[:-1])
    return [Frames(scene.times, vectors) for scene, vectors in zip(scenes, by_scene, strict=True)]


def _with_frames(scene: Cue, frames: Frames) -> Cue:
    """Gives a scene's cue the details that `scene_of` reads."""
    packed = base64.b64encode(frames.vectors.astype("<f2").tobytes()).decode()
    return replace(scene, details={"shots": [], "times": frames.times.tolist(), "vectors": packed})


def _slimmed(cue: Cue) -> Cue:
    """A scene's vectors are stored apart. Of speech, the words' times and the language are read."""
    return replace(
        cue, details={k: cue.details[k] for k in ("words", "language") if k in cue.details}
    )


# Ways to do the jobs. Whichever is used, only the calling process writes to the index.

Runner = Callable[[Extractor, Iterable[Job]], Iterator[tuple[Job, Outcome]]]
"""Yields each job with its outcome, as soon as it is done."""
_EXTRACTORS: dict[str, Extractor] = {}


def _extractor_of_worker(load_engine: Callable[[], Engine]) -> Extractor:
    """A worker loads its models once, however many jobs it is sent."""
    return _EXTRACTORS.setdefault(repr(load_engine), Extractor(load_engine))


def in_turn(extract: Extractor, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
    return ((job, extract(job)) for job in jobs)


@dataclass(frozen=True)
class Processes:
    """Does `count` jobs at once, each in a process with its own models and share of the cores."""

    count: int

    def __call__(self, extract: Extractor, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        context, waiting = multiprocessing.get_context("spawn"), iter(jobs)
        started = context.Value("i", 0)
        with ProcessPoolExecutor(self.count, context, _start_worker, (started, self.count)) as pool:
            running: dict[Any, Job] = {}
            try:
                while True:
                    for job in itertools.islice(waiting, self.count - len(running)):
                        running[pool.submit(extract, job)] = job
                    if not running:
                        return
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        yield running.pop(future), future.result()
            except BrokenProcessPool as error:
                raise CutlineError(
                    "a worker was killed, perhaps for lack of memory; what was done is kept, "
                    "so run again with fewer --workers"
                ) from error


def _start_worker(started: Any, count: int) -> None:
    with started.get_lock():
        number, started.value = started.value, started.value + 1
    if hasattr(os, "sched_setaffinity"):  # The models take a thread for each core that they see.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[number % len(cores) :: count])
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
