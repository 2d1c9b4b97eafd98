"""Captions in lines: CSV and TSV, long or wide, with a header or without."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations.fields import Columns, Role, Row
from preprocessing.video.filenames import MEDIA_SUFFIXES, clip_id

_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 30  # Lines. A title may stand above it.
_SUFFIXES = "|".join(map(re.escape, sorted(MEDIA_SUFFIXES)))
_FILE_FIRST = re.compile(rf'"?([^\t,;|]+?(?:{_SUFFIXES}))"?(?: *([\t,;|])| )', re.IGNORECASE)
_ID_FIRST = re.compile(r'("[^"]*"|[^\s,;]*)([,; ])')
_WORDS_FIRST = re.compile(r"\S+(?: [^\s,;]+){0,3}?([,;])( ?)")
# Spreadsheets quote a TSV cell and scripts do not, so quotes count only if they enclose it. A cell
# with both a tab and a line break is taken for what it nearly always is: several rows.
_TSV_CELL = re.compile(
    r' *"((?:[^"\t]|"")*+|(?:[^"\n]|"")*+)" *(?=[\t\n]|\Z)|[^\t\n]*',
)
_GUARD = re.compile(r"'(?=\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\n])")
Records = Iterator[tuple[str, list[str]]]


def table_rows(text: str, role: Role = "captions") -> Iterator[Row]:
    lines = text.split("\n")
    if found := find_header(lines, role):
        number, delimiter, header, columns = found
        return _under_header("\n".join(lines[number:]), number, delimiter, header, columns)
    for _, header in _readings(lines[0]):
        starts_with_id = _FILE_FIRST.match(lines[0]) or re.search(r"[\d;,]", header[0])
        is_named = Columns.find(header) and not starts_with_id
        if is_named and (len(header) > 2 or (len(header) == 2 and " " not in header[1])):
            wanted = "reference" if role == "references" else "caption"
            raise CutlineError(f"line 1: no column of {header} holds captions; name one {wanted}")
    return _without_header(lines)


def find_header(lines: list[str], role: Role) -> tuple[int, str, list[str], Columns] | None:
    """Returns (the header's line number, the delimiter, its cells, what each column holds)."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter, header in _readings(line):
            columns = Columns.find(header, role)
            if columns and columns.captions and _heads_table(lines, number, delimiter, columns):
                return number, delimiter, header, columns
    return None


def _readings(line: str) -> Iterator[tuple[str, list[str]]]:
    """The line's cells under each delimiter that could be its own."""
    for delimiter in "\t" if "\t" in line.strip() else _DELIMITERS:
        try:
            for _, cells in records(line, 0, delimiter):
                yield delimiter, [cell.strip(' "') for cell in cells]
        except CutlineError:
            continue


def _heads_table(lines: list[str], number: int, delimiter: str, columns: Columns) -> bool:
    """Whether line `number` is a header, and no caption that holds words such as "name, text"."""
    if any((found := _FILE_FIRST.match(line)) and found[2] for line in lines[:number]):
        return False
    below = [line for line in lines[number : number + _HEADER_WITHIN] if line.strip()]
    needed = max(columns.clip[0], columns.captions[0])
    fitting = sum(line.count(delimiter) >= needed for line in below)
    # A row may stop short of an empty caption, so under an id that comes first, any row fits.
    return columns.clip[0] == 0 or 2 * fitting > len(below) or not below


def _under_header(
    body: str, offset: int, delimiter: str, header: list[str], columns: Columns
) -> Iterator[Row]:
    width = max(n for n, name in enumerate(header) if name) + 1
    for place, cells in records(body, offset, delimiter):
        if [cell.strip() for cell in cells] == header:
            continue  # Two files joined end to end.
        if any(cell.strip() for cell in cells[len(header) :] or cells[width:]):
            raise CutlineError(
                f"{place}: {len(cells)} cells under a header of {width}; "
                f"put quotes around a caption that holds {delimiter!r}"
            )
        cells = [*map(unguarded, cells), *[""] * (width - len(cells))]
        clip = "_".join(cells[n].strip() for n in columns.clip)
        split, language, file = (
            "" if n is None else cells[n] for n in (columns.split, columns.language, columns.file)
        )
        span = columns.span(cells, place)
        for caption in [cells[n] for n in columns.captions if cells[n].strip()] or [""]:
            yield Row.of(clip, caption, place, split, language, file, span)


def _without_header(lines: list[str]) -> Iterator[Row]:
    """An id and a caption on each line, in either order."""
    lines = ["" if re.match(r"#(\s|#|$)", line) else line for line in lines]
    first = list(itertools.islice((line for line in lines if line.strip(" \t,;")), _HEADER_WITHIN))
    if not first:
        return
    swapped = delimiter_before_id(first)
    delimiter = swapped or _delimiter(first)
    if delimiter == " ":
        for number, line in enumerate(map(str.strip, lines), 1):
            if line:
                caption, _, clip = line.rpartition(" ")
                cells = [clip, _unquoted(caption.strip())] if swapped else _split_at_space(line)
                yield _pair(f"line {number}", cells)
        return
    for place, cells in records("\n".join(lines), 0, delimiter):
        if delimiter == "\t" and len(cells) == 1:
            raise CutlineError(f"{place}: expected an id, a tab and a caption")
        yield _pair(place, filled(cells)[::-1] if swapped else cells)


def _delimiter(lines: list[str]) -> str:
    """What follows the first id. That may hold spaces, and a caption may hold commas."""
    if "\t" in lines[0] or any("\t" in line.strip() for line in lines):
        return "\t"
    lines = [line.strip() for line in lines]
    first, named = _ID_FIRST.match(lines[0]), _FILE_FIRST.match(lines[0])
    if named:
        return named[2] or " "
    if not first or first[2] != " ":
        return first[2] if first else ","
    found = [match for line in lines if (match := _WORDS_FIRST.match(line))]
    if len(found) < len(lines) or len({match[1] for match in found}) > 1:
        return " "
    if any(match[2] for match in found):
        raise CutlineError(
            f"{lines[0][:60]!r}: the id could end at the first space or at the {found[0][1]!r}; "
            "add a header, such as video,caption, or put a tab after each id"
        )
    return found[0][1]  # Prose has a space after its commas.


def _split_at_space(line: str) -> list[str]:
    """Quotes are part of the caption unless they enclose it."""
    named = _FILE_FIRST.match(line)
    clip, _, caption = (named[1], "", line[named.end() :]) if named else line.partition(" ")
    return [_unquoted(clip), _unquoted(caption.strip())]


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _pair(place: str, cells: list[str]) -> Row:
    if len(cells) < 2 or any(cell.strip() for cell in cells[2:]):
        raise CutlineError(
            f"{place}: expected an id and a caption, found {len(cells)} cells; "
            "add a header that names the columns, such as video,caption"
        )
    return Row.of(unguarded(cells[0]), unguarded(cells[1]), place)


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


def delimiter_before_id(lines: Sequence[str]) -> str | None:
    """Returns what stands between caption and id in these lines, or None if the id comes first."""
    has_tabs = any("\t" in line.strip() for line in lines)
    for delimiter in "\t" if has_tabs else ",;|":
        try:
            rows = [filled(cells) for _, cells in records("\n".join(lines), 0, delimiter)]
        except CutlineError:
            continue
        if rows and all(len(cells) > 1 for cells in rows):
            ends = [(cells[0], cells[-1]) for cells in rows]
            # In "vid1 a dog runs, fast", the comma is the caption's.
            starts = (first.partition(" ")[0] for first, _ in ends)
            is_prose = not has_tabs and all(map(_names_a_clip, starts))
            if _ends_with_ids(ends) and (not is_prose or all(_is_file(cell) for _, cell in ends)):
                return delimiter
    words = [line.split() for line in lines]
    if has_tabs or any(len(line) < 2 or re.search(r"[,;|]", line[0] + line[-1]) for line in words):
        return None
    if all(_is_file(line[-1]) and not any(map(_is_file, line[:-1])) for line in words):
        return " "
    is_swapped = all(_names_a_clip(line[-1]) and not _names_a_clip(line[0]) for line in words)
    return " " if is_swapped and len(lines) > 2 else None


def filled(cells: Sequence[str]) -> list[str]:
    """Returns the cells without the empty ones that a spreadsheet leaves at the end of a row."""
    kept = [cell.strip() for cell in cells]
    while len(kept) > 2 and not kept[-1]:
        kept.pop()
    return kept


def _ends_with_ids(ends: Sequence[tuple[str, str]]) -> bool:
    def most(found: Sequence[bool]) -> bool:
        return 2 * sum(found) > len(found)

    if most([_is_file(first) for first, _ in ends]):
        return False
    if most([_is_file(last) for _, last in ends]):
        return True
    if any(len(last.split()) != 1 for _, last in ends):
        return False
    return most(
        [
            len(first.split()) > 2 or (_names_a_clip(last) and not re.search(r"[\d_]", first))
            for first, last in ends
        ]
    )


def _names_a_clip(cell: str) -> bool:
    return _is_file(cell) or bool(re.fullmatch(r"\S*[\d_]\S*", cell))


def _is_file(cell: str) -> bool:
    return clip_id(cell) != cell
