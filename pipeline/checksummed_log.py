"""A file of JSON lines that only grows. Each line is a checksum and a record."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.manifest import fingerprint


class Line(NamedTuple):
    record: dict[str, Any] | None  # None if the line is damaged, or was cut short by a kill.
    size: int  # In bytes.


def read(path: Path) -> Iterator[Line]:
    """Yields each line, and none if there is no such file."""
    with suppress(FileNotFoundError), path.open("rb") as stream:
        for line in stream:
            yield Line(_record(line), len(line))


def append(path: Path, records: Iterable[Mapping[str, Any]], *, durable: bool = False) -> None:
    """Adds records, in a file that only its owner can read. The caller is the one writer.

    Args:
        durable: Wait until they are on the disk, so that they outlast a power cut too.
    """
    lines = "".join(json.dumps([fingerprint(record), record]) + "\n" for record in records)
    if not lines:
        return
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.seek(max(stream.tell() - 1, 0))
        is_torn = stream.read(1) not in (b"", b"\n")
        stream.write(b"\n" * is_torn + lines.encode())
        if durable:
            stream.flush()
            os.fsync(stream.fileno())


def _record(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, TypeError):
        checksum, record = json.loads(line)
        if isinstance(record, dict) and checksum == fingerprint(record):
            return record
    return None
