"""The captions file of `cutline label`. No row of it is removed, so a user's corrections stay."""

import itertools
import logging
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cutline._labelling.dialect import COLUMNS, Dialect, is_credit
from pipeline.atomic import atomic_path, locked
from pipeline.cache import cache_home
from pipeline.errors import CutlineError, one_line
from pipeline.manifest import fingerprint
from pipeline.outputs import check_output, output_path
from pipeline.text_files import text_and_encoding
from preprocessing.datasets.annotations import Row
from preprocessing.datasets.annotations.tables import _find_header, table_rows
from preprocessing.video.excerpts import Span

log = logging.getLogger("cutline")
_MARK = "\ufeff"  # It tells Excel that a file is in UTF-8.


class LabelFile:
    """A file that is new, or that an earlier run began. With `overwrite`, it starts again.

    Attributes:
        rows: What it held at the start, as training reads it.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self._is_new = overwrite or not path.exists()
        self.dialect, self._known_state = Dialect(), (0, 0)
        check_output(path, overwrite=True)
        self.rows = [] if self._is_new else self._read()

    def add(self, video: str, span: Span | None, captions: Sequence[str], model: str) -> None:
        """Writes all of one clip's rows, or none."""
        if not self._is_new and self._state() != self._known_state:
            self._read()  # Someone has saved it during this run.
        if span:
            self.check_has_times()
        rows = "".join(self.dialect.row(video, span, text, f"model:{model}") for text in captions)
        if self._is_new:
            with output_path(self.path, self._overwrite) as draft:
                draft.write_bytes(f"{_MARK}{','.join(COLUMNS)}\n{rows}".encode())
            self._is_new = False
        else:
            self._make_room_for(rows)
            self._append(rows)
        self._known_state = self._state()

    def check_has_times(self) -> None:
        if not self.dialect.has_times:
            raise CutlineError(
                f"{self.path}: has no columns start and end for the times of scenes; add them, "
                "or label whole videos"
            )

    def rename(self, names: Mapping[str, str]) -> None:
        """Changes the cells that hold an old name, and not one byte besides."""
        self._make_room_for("".join(names.values()))
        dialect = self.dialect
        text = self.path.read_bytes().decode(dialect.codec, "surrogateescape")
        edge = re.escape(f"{dialect.delimiter}\r\n")
        cell = re.compile(f'(?<![^{edge}])(?: *"((?:[^"]|"")*)"|([^{edge}]+))(?![^{edge}])')

        def renamed(found: re.Match[str]) -> str:
            old = unicodedata.normalize("NFC", found[2] or found[1].replace('""', '"')).strip()
            new = names.get(old) or names.get(old.removeprefix("'"))
            return dialect.joined([new]) if new else found[0]

        self._replace(cell.sub(renamed, text).encode(dialect.codec, "surrogateescape"))
        self.rows = self._read()

    def _read(self) -> list[Row]:
        self._known_state = self._state()
        try:
            text, encoding = text_and_encoding(self.path)
        except CutlineError:
            raise self._foreign() from None
        found = _find_header(text.split("\n"), "captions")
        if not found or not any(name.lower() == "video" or is_credit(name) for name in found[2]):
            raise self._foreign()
        self.dialect = Dialect.of(self.path.read_bytes(), encoding, *found[1:])
        try:
            return list(table_rows(text))
        except CutlineError as error:
            raise CutlineError(f"{self.path}: {error}") from None

    def _foreign(self) -> CutlineError:
        return CutlineError(
            f"{self.path}: exists, and is no CSV file with columns headed video and caption; head "
            "them so to go on with it, or choose another name (--overwrite would erase it)"
        )

    def _make_room_for(self, text: str) -> None:
        """Turns the file into UTF-8 if its code page lacks a character of `text`."""
        try:
            text.encode(self.dialect.codec)
        except UnicodeEncodeError:
            data, name = self.path.read_bytes(), self.path.name
            copies = (self.path.with_name(f"{name}.{n}.bak") for n in itertools.count(1))
            # Its code page is a guess, so the bytes are kept too.
            with atomic_path(copy := next(p for p in copies if not os.path.lexists(p))) as draft:
                draft.write_bytes(data)
            self._replace((_MARK + data.decode(self.dialect.codec, "replace")).encode())
            words = f"{self.dialect.codec} cannot hold the new rows, so it is now in UTF-8"
            log.warning("warning: %s", one_line(f"{self.path}: {words}; {copy.name} is as it was"))
            self.dialect = replace(self.dialect, codec="utf-8")

    def _replace(self, data: bytes) -> None:
        with atomic_path(self.path.resolve(), overwrite=True) as draft:
            draft.write_bytes(data)

    def _append(self, rows: str) -> None:
        codec, size = self.dialect.codec, self.path.stat().st_size
        try:
            with self.path.open("r+b") as file:
                file.seek(max(0, size - 4))
                is_ended = file.read().endswith(("\n".encode(codec), "\r".encode(codec)))
                file.write((rows if is_ended else self.dialect.newline + rows).encode(codec))
        except OSError as error:
            if self.path.stat().st_size > size:
                os.truncate(self.path, size)
            raise CutlineError(f"{self.path}: {error.strerror}") from error

    def _state(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


def own_folder(path: Path) -> Path:
    """Returns the folder in the cache that holds the lock of this file, and its videos' digests."""
    return cache_home() / "labelling" / fingerprint(str(path.resolve()))


@contextmanager
def label_file(path: Path, overwrite: bool) -> Iterator[LabelFile]:
    """The file, for this process alone. The lock is in the cache, and leaves nothing beside it."""
    with locked(own_folder(path), wait=True):
        yield LabelFile(path, overwrite)
