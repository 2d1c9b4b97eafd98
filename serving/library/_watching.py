"""Follows a folder's changes, and waits for files that are still being written."""

import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from preprocessing.video.filenames import Survey, is_hidden, survey
from serving.library._contents import Stamp

SETTLED_SECONDS = 5.0  # A file that has not changed for so long is taken to be complete.
_SECONDS_BETWEEN_WALKS = 300  # A network drive tells nobody of what another machine changes.


def settled_states(folder: Path, index_file: Path) -> Iterator[tuple[Survey, set[Path]]]:
    """Yields the folder's videos, and the files among them that are still changing, for ever.

    It does so at first, and whenever a change has settled. Both paths are resolved.
    """
    import watchfiles

    tick = round(200 * SETTLED_SECONDS)
    changes = watchfiles.watch(
        folder,
        watch_filter=lambda _, path: not _is_ignored(Path(path), folder, index_file),
        debounce=tick,
        rust_timeout=tick,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    files, walked = _Settling(), math.inf
    for n, events in enumerate(changes):
        for path in {Path(path) for _, path in events} if n else {folder}:
            files.look_at([path, *(survey(path).videos if path.is_dir() else ())])
        files.look_at(files.unsettled())
        if files.take_settled() or time.monotonic() - walked > _SECONDS_BETWEEN_WALKS:
            found, walked = survey(folder), time.monotonic()
            files.look_at(found.videos)
            yield found, files.unsettled()


class _Settling:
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


def _is_ignored(path: Path, folder: Path, index_file: Path) -> bool:
    """The index may lie in the folder that is watched."""
    is_of_index = path.parent == index_file.parent and "cutline-" in path.name
    return is_of_index or any(map(is_hidden, path.parts[len(folder.parts) :]))
