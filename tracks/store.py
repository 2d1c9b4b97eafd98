"""Makes each track once, and keeps it in the cache cue by cue.

A track's file is JSON lines, appended as the cues are made, so that a kill loses none. Each line
is a checksum and a record: first the header, then the cues, then an end mark.
"""

import json
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from pipeline import checksummed_log
from pipeline.cache import cache_home
from pipeline.manifest import fingerprint
from preprocessing.video.identity import quick_key
from tracks.cues import Cue, Track

log = logging.getLogger("cutline")
FORMAT_VERSION = 1
_END = {"end_of_track": True}


class TrackMaker(Protocol):
    """Turns a video, and other tracks of it, into a track."""

    @property
    def name(self) -> str: ...

    @property
    def needs(self) -> tuple[str, ...]:
        """The tracks that it reads. One that the store has no maker for is left out."""

    def provenance(self, video: Path) -> Mapping[str, Any]:
        """All that the cues depend on, besides the video and the needed tracks, as JSON.

        That is the model, its weights, the options, and a number under "algorithm" that is raised
        when the code gives other results. It is asked for often, so it must be cheap.
        """

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        """Yields the cues that follow `done`, which are those that an interrupted run had kept."""


class _TrackFile:
    """Reads `path` as far as it is intact. What follows a damaged line is made again."""

    def __init__(self, path: Path, provenance: Mapping[str, Any]) -> None:
        self._path = path
        self._header = {"format": "track", "format_version": FORMAT_VERSION, **provenance}
        self._read()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Makes this the one writer, and takes up what another run has written meanwhile."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        (cache_home() / "tracks").chmod(0o700)  # They hold all that is said in the user's videos.
        # A generator that holds the lock may be closed by another thread.
        lock = FileLock(self._path.with_suffix(".lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another run that is making the same track")
            lock.acquire()
        try:
            self._read()
            with self._path.open("ab") as stream:
                stream.truncate(self._intact_bytes)
            if not self._intact_bytes:
                self._write(self._header)
            yield
        finally:
            lock.release()

    def append(self, cue: Cue) -> None:
        self._write(vars(cue))

    def finish(self) -> None:
        self._write(_END)

    def _write(self, record: Mapping[str, Any]) -> None:
        checksummed_log.append(self._path, [record])

    def _read(self) -> None:
        self.cues: list[Cue] = []
        self.is_whole, self._intact_bytes = False, 0
        with suppress(OSError):
            for n, (record, size) in enumerate(checksummed_log.read(self._path)):
                if record is None:
                    return
                self._intact_bytes += size
                if record == _END:
                    self.is_whole = True
                elif n:
                    self.cues.append(Cue(**record))


class TrackStore:
    """The tracks that `makers` make.

    Args:
        keeps: Without it, nothing is read from the cache or written to it.
    """

    def __init__(self, makers: Iterable[TrackMaker], keeps: bool = True) -> None:
        self.makers = {maker.name: maker for maker in makers}
        self._keeps = keeps
        # Where nothing is kept: the last video's tracks, so that several can need one.
        self._recent: dict[tuple[str | None, str], list[Cue]] = {}

    def track(self, video: Path, name: str) -> Track:
        """The whole track, made first if need be, with those that it needs."""
        return Track(name, tuple(self.cues(video, name)), self.provenance(video, name))

    def provenance(self, video: Path, name: str) -> dict[str, Any]:
        """The maker's, with a digest of each needed track's, so that a change is passed on."""
        needs = {need: fingerprint(self.provenance(video, need)) for need in self._needs(name)}
        return {**self.makers[name].provenance(video), "track": name, "needs": needs}

    def is_made(self, video: Path, name: str) -> bool:
        file = self._file(quick_key(video), video, name)
        return file is not None and file.is_whole

    def cues(self, video: Path, name: str) -> Generator[Cue, None, None]:
        """Yields the cues that are kept, and then each of the rest as soon as it is made.

        They are filed under the video as it is at this call, before any work, so a file that grows
        meanwhile is done again next time.
        """
        key = quick_key(video)
        return self._cues(key, video, name, self._file(key, video, name))

    def _cues(
        self, key: str | None, video: Path, name: str, file: _TrackFile | None
    ) -> Generator[Cue, None, None]:
        known = file.cues if file and file.is_whole else self._recent.get((key, name))
        if known is not None:
            yield from known
            return
        cues = []
        with closing(self._made(video, name, file)) as made:
            for cue in made:
                cues.append(cue)
                yield cue
        if key and not self._keeps:
            same_video = {entry: kept for entry, kept in self._recent.items() if entry[0] == key}
            self._recent = {**same_video, (key, name): cues}

    def _file(self, key: str | None, video: Path, name: str) -> _TrackFile | None:
        if not (key and self._keeps):
            return None
        provenance = self.provenance(video, name)
        return _TrackFile(_folder(key) / f"{name}-{fingerprint(provenance)}.jsonl", provenance)

    def _made(self, video: Path, name: str, file: _TrackFile | None) -> Generator[Cue, None, None]:
        tracks = {need: self.track(video, need) for need in self._needs(name)}
        with ExitStack() as stack:
            if file:
                self._keep(stack.enter_context, file.writing())
            done = tuple(file.cues) if file else ()
            yield from done
            if file and file.is_whole:  # Another run finished it while this one waited.
                return
            for cue in self.makers[name].make(video, tracks, done):
                cue = Cue(**json.loads(json.dumps(vars(cue))))  # As a later run will read it.
                if file:
                    self._keep(file.append, cue)
                yield cue
            if file:
                self._keep(file.finish)

    def _keep(self, write: Callable[..., object], *arguments: object) -> None:
        """A cache that is full or read-only costs the next run time, and this one nothing."""
        try:
            if self._keeps:
                write(*arguments)
        except OSError as error:
            self._keeps = False
            log.warning(
                "warning: %s: %s, so a rerun will start again", cache_home(), error.strerror
            )

    def _needs(self, name: str) -> list[str]:
        return [need for need in self.makers[name].needs if need in self.makers]


def cached_tracks(video: Path, names: Iterable[str]) -> Iterator[Track]:
    """Yields what the cache holds of these tracks of a video, whatever model made them."""
    if key := quick_key(video):
        for name in names:
            for path in sorted(_folder(key).glob(f"{name}-*.jsonl")):
                yield Track(name, tuple(_TrackFile(path, {}).cues))


def _folder(key: str) -> Path:
    return cache_home() / "tracks" / f"v{FORMAT_VERSION}" / key
