"""The form in which a spreadsheet left a captions file, so that new rows take the same."""

import codecs
import csv
import io
import re
from dataclasses import dataclass

from preprocessing.datasets.annotations.fields import Columns
from preprocessing.video.excerpts import Span
from tracks.formats.tables import csv_cell, csv_row

COLUMNS = ("video", "start", "end", "caption", "labelled_by")
_BIG_ENDIAN = (codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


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
        credit = next((n for n, name in enumerate(header) if is_credit(name)), None)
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


def is_credit(heading: str) -> bool:
    return bool(re.fullmatch(r"labell?ed[\W_]*by", heading.lower()))
