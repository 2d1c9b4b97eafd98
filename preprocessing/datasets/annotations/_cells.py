"""Splits a table into records and cells."""

import csv
import io
import re
from collections.abc import Iterator

from pipeline.errors import CutlineError

# Spreadsheets quote a TSV cell and scripts do not, so quotes count only if they enclose it. A cell
# with both a tab and a line break is taken for what it nearly always is: several rows.
_TSV_CELL = re.compile(
    r' *"((?:[^"\t]|"")*+|(?:[^"\n]|"")*+)" *(?=[\t\n]|\Z)|[^\t\n]*',
)
_GUARD = re.compile(r"'(?=\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\n])")
Records = Iterator[tuple[str, list[str]]]


def records(body: str, offset: int, delimiter: str) -> Records:
    """Each record that is not blank, with the line on which it starts. `offset` lines precede."""
    found = _tsv(body, offset) if delimiter == "\t" else _csv(body, offset, delimiter)
    return ((place, cells) for place, cells in found if any(cell.strip() for cell in cells))


def unguarded(cell: str) -> str:
    """Less the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return cell[1:] if _GUARD.match(cell) else cell


def _csv(body: str, offset: int, delimiter: str) -> Records:
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = offset + 1
    try:
        for cells in reader:
            yield f"line {line}", cells
            line = offset + reader.line_num + 1
    except csv.Error as error:
        raise CutlineError(
            f"line {line}: a quoted cell does not end where it should ({error}); "
            'double any quote inside a caption: "say ""hi"""'
        ) from None


def _tsv(body: str, offset: int) -> Records:
    line, start, position, cells = offset + 1, 0, 0, []
    while position <= len(body) and (cell := _TSV_CELL.match(body, position)):
        cells.append(cell[0] if cell[1] is None else cell[1].replace('""', '"'))
        position = cell.end() + 1
        if not body.startswith("\t", cell.end()):
            yield f"line {line}", cells
            line, start, cells = line + body.count("\n", start, position), position, []
