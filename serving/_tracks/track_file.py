"""One track on disk: JSON lines, appended as the cues are made, so that a kill loses none.

Each line is a checksum and a record: first the header, then the cues, then an end mark.
"""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pipeline.manifest import fingerprint
from tracks.cues import Cue

log = logging.getLogger("cutline")
FORMAT_VERSION = 1
_END = {"end_of_track": True}


class TrackFile:
    """Reads `path` as far as it is sound. What follows a damaged line is made again."""

    def __init__(self, path: Path, provenance: Mapping[str, Any]) -> None:
        self._path = path
        self._header = {"format": "track", "format_version": FORMAT_VERSION, **provenance}
        self._read()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Makes this the one writer, and takes up what another run has written meanwhile."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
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
                stream.truncate(self._sound_bytes)
            if not self._sound_bytes:
                self._write(self._header)
            yield
        finally:
            lock.release()

    def append(self, cue: Cue) -> None:
        self._write(vars(cue))

    def finish(self) -> None:
        self._write(_END)

    def _write(self, record: Mapping[str, Any]) -> None:
        line = json.dumps([fingerprint(record), record]) + "\n"
        with self._path.open("a", encoding="ascii", newline="") as stream:
            stream.write(line)

    def _read(self) -> None:
        self.cues: list[Cue] = []
        self.is_whole, self._sound_bytes = False, 0
        for n, (record, size) in enumerate(_sound_records(self._path)):
            self._sound_bytes += size
            if record == _END:
                self.is_whole = True
            elif n:
                self.cues.append(Cue(**record))


def _sound_records(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each record and the length of its line, up to the first that is torn or damaged."""
    try:
        with path.open("rb") as stream:
            for line in stream:
                checksum, record = json.loads(line)
                if checksum != fingerprint(record) or not line.endswith(b"\n"):
                    return
                yield record, len(line)
    except (OSError, ValueError, TypeError):
        return
