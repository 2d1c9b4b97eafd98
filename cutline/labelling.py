"""The captions file of `cutline label`, which goes on whatever a spreadsheet has done to it.

Rows are only added, in the file's dialect. Before any other change, the file is copied.
"""

import codecs
import csv
import io
import itertools
import logging
import math
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.atomic import atomic_path, locked
from pipeline.cache import cache_home
from pipeline.errors import CutlineError, one_line
from pipeline.manifest import Format, fingerprint
from pipeline.outputs import check_output, output_path
from pipeline.text_files import text_and_encoding
from preprocessing.datasets.annotations import Row
from preprocessing.datasets.annotations.fields import Columns
from preprocessing.datasets.annotations.tables import find_header, table_rows
from preprocessing.datasets.matching import Videos
from preprocessing.video import open_video
from preprocessing.video.excerpts import Span
from preprocessing.video.filenames import in_utf8
from preprocessing.video.identity import Stamp, sampled_digest
from serving.captioning.describer.local import LocalDescriber
from serving.captioning.describer.remote import RemoteDescriber
from tracks.cues import Cue, Track
from tracks.formats.tables import csv_cell, csv_row
from tracks.models import Clip

COLUMNS = ("video", "start", "end", "caption", "labelled_by")
_BIG_ENDIAN = (codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
log = logging.getLogger("cutline")
_MARK = "\ufeff"  # It tells Excel that a file is in UTF-8.
_DIGESTS = Format("labelled videos", 1)


@dataclass(frozen=True)
class Dialect:
    """By default, that of a new file.

    Attributes:
        columns: For each of the header's cells, the one of COLUMNS that it holds, or "".
        codec: One that adds no byte-order mark, and decodes the file's as a character.
    """

    columns: tuple[str, ...] = COLUMNS
    delimiter: str = ","
    decimal_mark: str = "."
    newline: str = "\n"
    codec: str = "utf-8"

    @classmethod
    def of(
        cls, data: bytes, encoding: str, delimiter: str, header: list[str], columns: Columns
    ) -> "Dialect":
        codec = codecs.lookup(encoding).name
        if codec in ("utf-16", "utf-32"):
            codec += "-be" if data.startswith(_BIG_ENDIAN) else "-le"
        codec = "utf-8" if codec in ("ascii", "utf-8-sig") else codec
        text = data.decode(codec, "replace")
        credit = next((n for n, name in enumerate(header) if _is_credit(name)), None)
        places = columns.clip[0], columns.start, columns.end, columns.captions[0], credit
        held = dict(zip(places, COLUMNS, strict=True))
        edge = re.escape(delimiter)
        time = re.search(rf"(?m)(?:^|{edge})\d+([.,])\d+(?={edge}|\r|$)", text)
        usual = "," if delimiter == ";" else "."  # Where commas are decimal, ";" divides cells.
        newline = re.search(r"\r\n?|\n", text)
        return cls(
            tuple(held.get(n, "") for n in range(len(header))),
            delimiter,
            time[1] if time and delimiter != "," else usual,
            newline[0] if newline else "\n",
            codec,
        )

    @property
    def has_times(self) -> bool:
        return {"start", "end"} <= set(self.columns)

    def row(self, video: str, span: Span | None, caption: str, credit: str) -> str:
        times = [str(time).replace(".", self.decimal_mark) for time in span] if span else ["", ""]
        cells = dict(zip(COLUMNS, (video, *times, caption, credit), strict=True))
        return self.joined([cells.get(column, "") for column in self.columns]) + self.newline

    def joined(self, cells: list[str]) -> str:
        """Returns a line without its end, in which no cell is a formula."""
        if self.delimiter == ",":
            return csv_row(cells).removesuffix("\n")
        line = io.StringIO()
        csv.writer(line, delimiter=self.delimiter).writerow(map(csv_cell, cells))
        return line.getvalue().removesuffix("\r\n")


def _is_credit(heading: str) -> bool:
    return bool(re.fullmatch(r"labell?ed[\W_]*by", heading.lower()))


class LabelFile:
    """A file that is new, or that an earlier run began. With `overwrite`, it starts again.

    Attributes:
        rows: What it held at the start, as training reads it.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self._is_new = overwrite or not path.exists()
        self.dialect, self._stamp = Dialect(), Stamp(0, 0)
        check_output(path, overwrite=True)
        self.rows = [] if self._is_new else self._read()

    def add(self, video: str, span: Span | None, captions: Sequence[str], model: str) -> None:
        """Writes all of one clip's rows, or none."""
        if not self._is_new and not self._stamp.matches(self.path):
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
        self._stamp = Stamp.of(self.path)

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

        data = cell.sub(renamed, text).encode(dialect.codec, "surrogateescape")
        self._rewrite(data, "; ".join(f"{old} is now {new}" for old, new in names.items()))
        self.rows = self._read()

    def _read(self) -> list[Row]:
        self._stamp = Stamp.of(self.path)
        try:
            text, encoding = text_and_encoding(self.path)
        except CutlineError:
            raise self._foreign() from None
        found = find_header(text.split("\n"), "captions")
        if not found or not any(name.lower() == "video" or _is_credit(name) for name in found[2]):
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
            converted = _MARK + self.path.read_bytes().decode(self.dialect.codec, "replace")
            reason = f"{self.dialect.codec} cannot hold the new rows, so it is now in UTF-8"
            self._rewrite(converted.encode(), reason)
            self.dialect = replace(self.dialect, codec="utf-8")

    def _rewrite(self, data: bytes, reason: str) -> None:
        """Replaces the file, whose earlier bytes are kept beside it."""
        copies = (self.path.with_name(f"{self.path.name}.{n}.bak") for n in itertools.count(1))
        with atomic_path(copy := next(p for p in copies if not os.path.lexists(p))) as draft:
            draft.write_bytes(self.path.read_bytes())
        log.warning("warning: %s", one_line(f"{self.path}: {reason}; {copy.name} is as it was"))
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


def _cache_folder(path: Path) -> Path:
    """Returns the folder in the cache that holds the lock of this file, and its videos' digests."""
    return cache_home() / "labelling" / fingerprint(os.path.realpath(path))


@contextmanager
def label_file(path: Path, overwrite: bool) -> Iterator[LabelFile]:
    """The file, for this process alone. The lock is in the cache, and leaves nothing beside it."""
    with locked(_cache_folder(path), wait=True):
        yield LabelFile(path, overwrite)


@dataclass
class Covered:
    """How far one video's rows go: the latest of their ends, and of their middles."""

    end: float = 0.0
    middle: float = -math.inf

    def add(self, span: Span | None) -> None:
        start, end = span or (0.0, math.inf)
        self.end, self.middle = max(self.end, end), max(self.middle, (start + end) / 2)

    def lacks(self, start: float, end: float) -> bool:
        """Whether this scene comes after all rows. A row that was trimmed still covers its own."""
        return start > self.middle and (start + end) / 2 > self.end


def name_in_file(video: Path, folder: Path) -> str:
    return in_utf8(video.relative_to(folder).as_posix())


def coverage(file: LabelFile, folder: Path, videos: Sequence[Path]) -> dict[Path, Covered]:
    """Returns the videos that have rows, matched as training matches them.

    The rows of a video that training would no longer find get its new name first.
    """
    sources = Videos(folder, {row.clip for row in file.rows})

    def matched() -> dict[str, Path | None]:
        return {name: sources.find(name) for name in {row.clip + row.suffix for row in file.rows}}

    found, digests_file = matched(), _cache_folder(file.path) / "videos.json"
    before = _stored(digests_file)
    now = {_key(video, folder): digest for video in videos if (digest := _digest(video))}
    with suppress(OSError):  # Without it, a renamed video is only labelled again.
        _DIGESTS.write_file(digests_file, {"digests": before | now})
    named = set(found.values())
    unlabelled = {now.get(_key(video, folder)): video for video in videos if video not in named}
    moves = {
        name: name_in_file(unlabelled.pop(before[name]), folder)
        for name in sorted(found)
        if not found[name] and name in before and before[name] in unlabelled
    }
    if moves:
        file.rename(moves)
        found = matched()
    covered: dict[Path, Covered] = {}
    for row in file.rows:
        if video := found[row.clip + row.suffix]:
            covered.setdefault(video, Covered()).add(row.span)
    return covered


def _key(video: Path, folder: Path) -> str:
    return unicodedata.normalize("NFC", name_in_file(video, folder))


def _digest(video: Path) -> str | None:
    """Of the size and some of the bytes. A move to another disk may change the file's time."""
    with suppress(OSError):
        if video.is_file():
            return fingerprint([video.stat().st_size, sampled_digest(video)])
    return None


def _stored(digests_file: Path) -> dict[str, str]:
    try:
        return dict(_DIGESTS.read_file(digests_file)["digests"])
    except (CutlineError, OSError):
        return {}


class LabelMaker:
    """Each cue has up to `count` sentences under "captions".

    In a store that makes no scenes, the one cue is the whole video.
    """

    name = "labels"
    needs = ("scenes",)

    def __init__(self, describer: LocalDescriber | RemoteDescriber, count: int) -> None:
        self._describer, self._count = describer, count

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {**self._describer.provenance, "count": self._count, "algorithm": 1}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        opened = open_video(video)
        whole = Cue(opened.start, opened.start + opened.duration)
        for part in (tracks["scenes"].cues if tracks else (whole,))[len(done) :]:
            clip = Clip(video, (part.start, part.end), opened=opened)
            captions = self._describer.varied(clip, self._count)
            yield Cue(part.start, part.end, details={"captions": captions})
