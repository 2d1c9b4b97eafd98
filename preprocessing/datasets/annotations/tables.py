"""Captions in lines: CSV and TSV, long or wide, with a header or without."""

import csv
import io
import re
from collections.abc import Iterator

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations.fields import Columns, Row

_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 30  # Lines. A title may stand above it.


def table_rows(text: str) -> Iterator[Row]:
    lines = text.split("\n")
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in _DELIMITERS:
            header = [name.strip(' "') for name in line.split(delimiter)]
            columns = Columns.find(header)
            if columns and columns.captions:
                return _under_header("\n".join(lines[number:]), number, delimiter, header, columns)
    for delimiter in _DELIMITERS:
        header = [name.strip(' "') for name in lines[0].split(delimiter)]
        if Columns.find(header) and len(header) > 1 and " " not in header[-1].strip():
            raise CutlineError(f"line 1: no column of {header} holds captions; name one caption")
    return _without_header(lines)


def _under_header(
    body: str, offset: int, delimiter: str, header: list[str], columns: Columns
) -> Iterator[Row]:
    width = max(n for n, name in enumerate(header) if name) + 1
    for place, cells in _records(body, offset, delimiter):
        if [cell.strip() for cell in cells] == header:
            continue  # Two files joined end to end.
        if any(cell.strip() for cell in cells[len(header) :] or cells[width:]):
            raise CutlineError(
                f"{place}: {len(cells)} cells under a header of {width}; "
                f"put quotes around a caption that holds {delimiter!r}"
            )
        cells += [""] * (width - len(cells))
        clip = "_".join(cells[n].strip() for n in columns.clip)
        split, language = ("" if n is None else cells[n] for n in (columns.split, columns.language))
        for caption in [cells[n] for n in columns.captions if cells[n].strip()] or [""]:
            yield Row.of(clip, caption, place, split, language)


def _records(body: str, offset: int, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """Each record that is not blank, with the line on which it starts."""
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = offset + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield f"line {line}", cells
            line = offset + reader.line_num + 1
    except csv.Error as error:
        raise CutlineError(
            f"line {line}: a quoted cell does not end where it should ({error}); "
            'double any quote inside a caption: "say ""hi"""'
        ) from None


def _without_header(lines: list[str]) -> Iterator[Row]:
    """An id and a caption on each line, parted by whatever parts them on the first."""
    lines = ["" if re.match(r"#(\s|#|$)", line) else line for line in lines]
    first = next((line for line in lines if line.strip(" \t,;")), "")
    found = re.match(r'("[^"]*"|[^\s,;]*)([,; ])', first.strip())
    if not first:
        return
    if any("\t" in line.strip() for line in lines[:_HEADER_WITHIN]) or "\t" in first:
        yield from _split_once(lines, "\t", "a tab")
    elif found and found[2] == " ":
        yield from _split_once([line.strip() for line in lines], " ", "a space")
    else:
        for place, cells in _records("\n".join(lines), 0, found[2] if found else ","):
            yield _pair(place, cells)


def _split_once(lines: list[str], delimiter: str, name: str) -> Iterator[Row]:
    """Lines as scripts write them: quotes are part of the caption unless they enclose it."""
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if delimiter == "\t" and delimiter not in line:
            raise CutlineError(f"line {number}: expected an id, {name} and a caption")
        cells = line.split("\t") if delimiter == "\t" else [*line.split(" ", 1), ""][:2]
        yield _pair(f"line {number}", [_unquoted(cell.strip()) for cell in cells])


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _pair(place: str, cells: list[str]) -> Row:
    if len(cells) < 2 or any(cell.strip() for cell in cells[2:]):
        raise CutlineError(
            f"{place}: expected an id and a caption, found {len(cells)} cells; "
            "add a header that names the columns, such as video,caption"
        )
    return Row.of(cells[0], cells[1], place)
