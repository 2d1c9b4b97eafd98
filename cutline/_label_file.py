"""The captions file of `cutline label`. It is only added to, so a user's corrections stay."""

import csv
import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.cache import cache_home
from pipeline.errors import CutlineError
from pipeline.locks import locked
from pipeline.manifest import fingerprint
from pipeline.outputs import check_output, output_path
from serving.captioning.described_scenes import Span
from serving.captioning.formats import csv_cell, csv_row

COLUMNS = ["video", "start", "end", "caption", "labelled_by"]


class LabelFile:
    """A file that is new, or that an earlier run began. With `overwrite`, it starts again."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self._path, self._overwrite = path, overwrite
        self._is_new = overwrite or not path.exists()
        self._reached: dict[str, float] = {}
        self._more_columns = 0
        check_output(path, overwrite=True)
        if not self._is_new:
            self._read()

    def reached(self, video: str) -> float:
        """The second up to which `video` has captions: 0 for none, infinity for all of it."""
        # A spreadsheet may drop the apostrophe that keeps a name from being run as a formula.
        return max(self._reached.get(name, 0.0) for name in (video, csv_cell(video)))

    def add(self, video: str, span: Span | None, captions: Sequence[str], model: str) -> None:
        """Writes all of one clip's rows, or none."""
        end = [f"model:{model}", *[None] * self._more_columns]
        rows = "".join(csv_row([video, *(span or (None, None)), text, *end]) for text in captions)
        if self._is_new:
            with output_path(self._path, self._overwrite) as draft:
                # The mark tells Excel that the file is in UTF-8.
                draft.write_text(csv_row(COLUMNS) + rows, "utf-8-sig")
            self._is_new = False
        else:
            self._append(rows.encode())

    def _append(self, rows: bytes) -> None:
        size = self._path.stat().st_size
        try:
            with self._path.open("r+b") as file:
                file.seek(size - 1)
                file.write(rows if file.read(1) == b"\n" else b"\n" + rows)
        except OSError as error:
            os.truncate(self._path, size)
            raise CutlineError(f"{self._path}: {error.strerror}") from error

    def _read(self) -> None:
        try:
            text = self._path.read_bytes().decode("utf-8-sig")
            header, *rows = csv.reader(io.StringIO(text, newline=""))
        except (ValueError, csv.Error):
            header, rows = [], []
        if header[: len(COLUMNS)] != COLUMNS:
            raise CutlineError(
                f"{self._path}: exists, and is not UTF-8 CSV headed {','.join(COLUMNS)}; save it "
                "so to go on with it, choose another name, or replace it with --overwrite"
            )
        self._more_columns = len(header) - len(COLUMNS)
        for video, _, end, *_ in (row for row in rows if len(row) > 2):
            self._reached[video] = max(self._reached.get(video, 0.0), _seconds(end))


@contextmanager
def label_file(path: Path, overwrite: bool) -> Iterator[LabelFile]:
    """The file, for this process alone. The lock is in the cache, and leaves nothing beside it."""
    with locked(cache_home() / "labelling" / fingerprint(str(path.resolve())), wait=True):
        yield LabelFile(path, overwrite)


def _seconds(cell: str) -> float:
    """An empty end is the video's. So is one in a form of the user's own: that video is theirs."""
    try:
        return float(cell)
    except ValueError:
        return math.inf
