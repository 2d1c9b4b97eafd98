"""Work side by side: the cores and memory that this process may use, and prefetching on threads.

Docker, Kubernetes and systemd set limits through Linux's control groups (cgroups), version 1 or 2.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import TypeVar

import psutil

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The files of a limit and of what counts towards it, and the prefix of the lines in memory.stat.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """Returns how many threads can run at once. A quota of 1.5 cores counts as 2."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for group in _groups("cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        words = [word for name in names for word in _words(group / name)]
        if len(words) == 2 and words[0].isdecimal():  # No limit is "max" or -1.
            limits.append(math.ceil(int(words[0]) / int(words[1])))
    return min(limits)


def available_memory() -> int:
    """Returns the bytes that can still be taken without swapping or being killed."""
    room = [int(psutil.virtual_memory().available)]
    for group in _groups("memory"):
        for limit, usage, prefix in _MEMORY_FILES:
            words = _words(group / limit) + _words(group / usage)
            if len(words) == 2 and words[0].isdecimal():
                room.append(int(words[0]) - int(words[1]) + _page_cache(group, prefix))
    return max(0, min(room))


def _page_cache(group: Path, prefix: str) -> int:
    """Cached files count as used, but the kernel drops them before it kills anything."""
    words = _words(group / "memory.stat")
    sizes = dict(zip(words[::2], words[1::2], strict=False))
    return sum(int(sizes.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))


def _groups(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's group and its ancestors, whose limits hold too.

    A container may see its own group as the root, in which case the lower folders are missing.
    """
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, place = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(place.lstrip("/"))
            root = _MOUNT / controller if controllers else _MOUNT
            yield from (root / folder for folder in (group, *group.parents))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def prefetched(
    work: Callable[[Item], Result], items: Iterable[Item], pool: Executor, ahead: int
) -> Generator[Result, None, None]:
    """As `pool.map`, but with at most `ahead` items taken and not yet yielded."""
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
