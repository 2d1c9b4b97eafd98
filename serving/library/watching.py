"""Follows a folder's changes, and waits for files that are still being written."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from preprocessing.video.filenames import Survey, is_hidden, survey
from preprocessing.video.identity import Stamp
from serving.library.database import is_part_of_index

SETTLED_SECONDS = 5.0  # A file that has not changed for so long is taken to be complete.
_SECONDS_BETWEEN_WALKS = 300  # A network drive tells nobody of what another machine changes.


def settled_states(folder: Path, index: Path) -> Iterator[tuple[Survey, set[Path]]]:
    """Yields the folder's videos, and the files among them that are still changing, for ever.

    It does so at first, and whenever a change has settled. Both folders are resolved.
    """
    files, walked = _Settling(), math.inf
    for changed in _changes(folder, index):
        for path in changed:
            files.look_at([path, *(survey(path).videos if path.is_dir() else ())])
        files.look_at(files.unsettled())
        if files.take_settled() or time.monotonic() - walked > _SECONDS_BETWEEN_WALKS:
            found, walked = survey(folder), time.monotonic()
            files.look_at(found.videos)
            yield found, files.unsettled()


def _changes(folder: Path, index: Path) -> Iterator[set[Path]]:
    """Yields the paths that have changed, several times in each SETTLED_SECONDS.

    The system watches a folder and not its name, so one that is made again, or over which a drive
    is mounted, is watched anew.
    """
    import watchfiles

    milliseconds = round(200 * SETTLED_SECONDS)
    while True:
        if watched := _inode(folder):
            events = watchfiles.watch(
                folder,
                watch_filter=lambda _, path: not _is_ignored(Path(path), folder, index),
                debounce=milliseconds,
                rust_timeout=milliseconds,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            with closing(events), suppress(FileNotFoundError):
                for n, batch in enumerate(events):
                    # A new folder may be given the inode of the one that was deleted.
                    if (watchfiles.Change.deleted, str(folder)) in batch or _inode(
                        folder
                    ) != watched:
                        break
                    yield {Path(path) for _, path in batch} if n else {folder}
        time.sleep(milliseconds / 1000)


def _inode(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := folder.stat()).st_dev, status.st_ino
    return None


class _Settling:
    """The files that have changed, until they have stayed the same for SETTLED_SECONDS."""

    def __init__(self) -> None:
        self._stamps: dict[Path, Stamp | None] = {}
        self._changed_at: dict[Path, float] = {}

    def look_at(self, paths: Iterable[Path]) -> None:
        now = time.monotonic()
        for path in paths:
            try:
                stamp = Stamp.of(path)
            except OSError:
                stamp = None
            if path not in self._stamps or self._stamps[path] != stamp:
                self._stamps[path], self._changed_at[path] = stamp, now

    def unsettled(self) -> set[Path]:
        return set(self._changed_at)

    def take_settled(self) -> bool:
        """Returns whether any change has settled since the last call."""
        since, before = time.monotonic() - SETTLED_SECONDS, len(self._changed_at)
        self._changed_at = {path: at for path, at in self._changed_at.items() if at > since}
        return len(self._changed_at) < before


def _is_ignored(path: Path, folder: Path, index: Path) -> bool:
    """The index may lie in the folder that is watched."""
    is_of_index = path.parent == index and is_part_of_index(path.name)
    return is_of_index or any(map(is_hidden, path.parts[len(folder.parts) :]))
