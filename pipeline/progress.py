"""Progress and time left: a bar on a terminal, a plain line now and then in a log."""

import logging
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

log = logging.getLogger("cutline")
SECONDS_BETWEEN_LINES = 20.0
T = TypeVar("T")


@contextmanager
def progress(
    label: str, total: float | None, unit: str, done: float = 0
) -> Iterator[Callable[[float], object]]:
    """Yields a function to call with each amount of work that is finished."""
    if sys.stderr.isatty():
        with tqdm(
            desc=label, total=total, initial=done, unit=unit, unit_scale=unit == "B", leave=False
        ) as bar:
            yield bar.update
        return
    start = last_line = time.monotonic()
    initial = done

    def advance(amount: float) -> None:
        nonlocal done, last_line
        done += amount
        now = time.monotonic()
        if now - last_line < SECONDS_BETWEEN_LINES or done == initial:
            return
        last_line = now
        if total and total >= done:
            left = tqdm.format_interval((now - start) * (total - done) / (done - initial))
            log.info("%s: %d of %d %s, %s left", label, done, total, unit, left)
        else:
            log.info("%s: %d %s", label, done, unit)

    yield advance


def track(items: Collection[T], label: str, unit: str) -> Iterator[T]:
    with progress(label, len(items), unit) as advance:
        for item in items:
            yield item
            advance(1)
