"""The one reader of captions files: datasets, a user's spreadsheet, references and predictions."""

import re
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations.fields import MAX_CAPTION_CHARACTERS, Row
from preprocessing.datasets.annotations.json_forms import json_rows
from preprocessing.datasets.annotations.tables import table_rows

__all__ = ["Row", "read_rows", "read_sentences", "read_text"]
MAX_BYTES = 1 << 30


def read_rows(path: Path) -> list[Row]:
    """A row for each caption in the file, whose form is told from its content."""
    text = read_text(path)
    try:
        is_json = re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]"])', text) or ".json" in path.suffix.lower()
        rows = list(json_rows(text) if is_json else table_rows(text))
    except CutlineError as error:
        raise CutlineError(f"{path}: {error}") from None
    if not rows:
        raise CutlineError(f"{path}: holds no captions")
    return rows


def read_sentences(path: Path) -> list[str]:
    """The lines of a plain file of sentences."""
    lines = read_text(path).split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_CAPTION_CHARACTERS:
            raise CutlineError(
                f"{path}: line {number}: over {MAX_CAPTION_CHARACTERS} characters; "
                "put one sentence on each line"
            )
    return [line.strip() for line in lines if line.strip()]


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 with its byte-order mark, or Windows-1252, with any line ends."""
    from bs4 import UnicodeDammit

    if not path.is_file():
        raise CutlineError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if path.stat().st_size > MAX_BYTES:
        raise CutlineError(f"{path}: larger than the limit of 1 GiB for a captions file")
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise CutlineError(f"{path}: a workbook or an archive; save the captions as CSV")
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise CutlineError(f"{path}: not text, or UTF-16 with no byte-order mark; save it as UTF-8")
    if re.match(r"\s*<(!doctype|html|\?xml)", text, re.IGNORECASE):
        raise CutlineError(f"{path}: an HTML or XML page, not captions; did its download fail?")
    return re.sub(r"\r+\n|\r", "\n", text)
