"""Brings an index up to date with a folder, watching only the videos that it does not know."""

import functools
import itertools
import logging
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from pipeline.errors import CutlineError, VideoError
from pipeline.locks import locked
from pipeline.manifest import file_digest
from pipeline.progress import progress
from preprocessing.video import Video, open_video
from preprocessing.video.filenames import videos_below
from serving.captioning.engine import Engine
from serving.captioning.timeline import OnProgress, by_stream, scenes
from serving.library import _database, _vectors
from serving.library._store import Stamp, Store, StoredScene
from serving.library.results import IndexReport

log = logging.getLogger("cutline")
FRAMES_A_SECOND = 1.0
LONGEST_SCENE = 16.0  # Seconds. A scene keeps eight frames, which should miss nothing between them.
_SCENES_AT_ONCE = 16
_MEGABYTE = 1e6


def update(engine: Engine, folder: Path, index: Path | None = None) -> IndexReport:
    """Adds, follows and drops the videos below `folder`. Other folders in the index stay.

    Each video is committed when it is done, so it can be found at once and outlives a kill.
    """
    if not folder.is_dir():
        is_file = "a file; name the folder that holds it" if folder.exists() else "no such folder"
        raise CutlineError(f"{folder}: {is_file}")
    file, folder = _database.file_of(index), folder.resolve()
    paths = list(videos_below(folder))
    if not paths and not file.exists():
        raise CutlineError(f"{folder}: no videos in it or below it")
    if file.exists():
        _database.connect(file).close()  # Someone else's file is refused before the lock is made.
    with locked(file.parent):
        if not file.exists():
            _database.create(file, _vectors.identity())
        with closing(Store(file)) as store:
            _vectors.expect(store.backbone(), file)
            return _Run(engine, store).over(folder, paths)


class _Run:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine, self._store = engine, store
        self._report = IndexReport(store.file.parent)

    def over(self, folder: Path, paths: list[Path]) -> IndexReport:
        known = self._store.files()
        gone = known.keys() - set(paths)
        self._forget(sorted(p for p in gone if folder in p.parents and _is_gone(p)))
        waiting: dict[Path, Stamp] = {}
        for path in paths:
            try:
                stamp = Stamp.of(path)
            except OSError as error:
                self._fail(path, error)
                continue
            if known.get(path) == stamp:
                self._report.unchanged.append(path)
            else:
                waiting[path] = stamp
        self._take_in_turn(waiting)
        if paths:  # An empty folder may be a drive that is not mounted, and will be back.
            self._store.prune()
        else:
            log.warning("warning: %s: no videos in it or below it", folder)
        return self._report

    def _take_in_turn(self, waiting: dict[Path, Stamp]) -> None:
        total = math.ceil(sum(stamp.size for stamp in waiting.values()) / _MEGABYTE)
        finished = shown = 0

        def on_progress(size: int, frames_seen: int, frames: int) -> None:
            nonlocal shown
            now = int((finished + size * frames_seen / frames) / _MEGABYTE)
            advance(now - shown)
            shown = now

        with progress("Indexing", total, "MB") as advance:
            for path, stamp in waiting.items():
                try:
                    self._take(path, stamp, functools.partial(on_progress, stamp.size))
                except VideoError as error:
                    self._fail(path, error)
                on_progress(stamp.size, 1, 1)
                finished += stamp.size

    def _take(self, path: Path, stamp: Stamp, on_progress: OnProgress) -> None:
        digest = _digest(path)
        if self._store.link(path, stamp, digest):
            self._report.recognised.append(path)
            self._forget([other for other in self._store.files_with(digest) if _is_gone(other)])
            return
        video = open_video(path)
        found = list(_described(self._engine, video, on_progress))
        if not stamp.matches(path):
            raise VideoError(f"{path}: changed while it was read; index again when it is complete")
        self._store.add(path, stamp, digest, found, video.damage)
        self._report.added.append(path)

    def _forget(self, paths: list[Path]) -> None:
        self._store.forget(paths)
        self._report.removed += paths

    def _fail(self, path: Path, error: VideoError | OSError) -> None:
        self._store.forget([path])  # What it used to hold is no longer there to be played.
        self._report.failed.append(error if isinstance(error, VideoError) else _unread(path, error))


def _described(engine: Engine, video: Video, on_progress: OnProgress) -> Iterator[StoredScene]:
    found = scenes(
        engine, video, rate=FRAMES_A_SECOND, longest=LONGEST_SCENE, on_progress=on_progress
    )
    contract = engine.contract
    while some := list(itertools.islice(found, _SCENES_AT_ONCE)):
        captions = engine.from_features([by_stream(contract, scene.frames) for scene in some])
        if contract.backbone == _vectors.BACKBONE:
            vectors = _vectors.unit(np.concatenate([s.frames[:, : contract.width] for s in some]))
        else:  # This model's own vectors cannot be compared with a text.
            vectors = _vectors.of_frames(video, [t - video.start for s in some for t in s.times])
        by_scene = np.split(vectors, np.cumsum([len(scene.times) for scene in some]))
        for scene, caption, own in zip(some, captions, by_scene, strict=False):
            yield StoredScene(scene.start, scene.end, str(caption), scene.times, own)


def _digest(path: Path) -> str:
    if not path.is_file():  # Reading a pipe would wait for ever.
        raise VideoError(f"{path}: not a regular file")
    try:
        return file_digest(path)
    except OSError as error:
        raise _unread(path, error) from error


def _unread(path: Path, error: OSError) -> VideoError:
    return VideoError(f"{path}: {error.strerror or error}")


def _is_gone(path: Path) -> bool:
    """A file in a folder that may not be read just now is not gone."""
    try:
        return not path.is_file()
    except OSError:
        return False
