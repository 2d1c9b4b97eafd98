"""The one reader of captions files: datasets, a user's spreadsheet, references and predictions."""

import re
from pathlib import Path

from pipeline.errors import CutlineError
from pipeline.text_files import MAX_BYTES, read_text
from preprocessing.datasets.annotations.fields import MAX_CAPTION_CHARACTERS, Role, Row
from preprocessing.datasets.annotations.json_forms import json_rows
from preprocessing.datasets.annotations.tables import table_rows

__all__ = ["MAX_BYTES", "Row", "read_rows", "read_sentences", "read_text"]


def read_rows(path: Path, role: Role = "captions") -> list[Row]:
    """A row for each caption in the file, whose form is told from its content.

    `role` chooses the column where a file has predictions beside their references.
    """
    text = _text(path)
    try:
        is_json = re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]"])', text) or ".json" in path.suffix.lower()
        rows = list(json_rows(text, role) if is_json else table_rows(text, role))
    except CutlineError as error:
        raise CutlineError(f"{path}: {error}") from None
    if not rows:
        raise CutlineError(f"{path}: holds no captions")
    return rows


def read_sentences(path: Path) -> list[str]:
    """The lines of a plain file of sentences."""
    lines = _text(path).split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_CAPTION_CHARACTERS:
            raise CutlineError(
                f"{path}: line {number}: over {MAX_CAPTION_CHARACTERS} characters; "
                "put one sentence on each line"
            )
    return [line.strip() for line in lines if line.strip()]


def _text(path: Path) -> str:
    text = read_text(path)
    if re.match(r"\s*<(!doctype|html|\?xml)", text, re.IGNORECASE):
        raise CutlineError(f"{path}: an HTML or XML page, not captions; did its download fail?")
    return text
