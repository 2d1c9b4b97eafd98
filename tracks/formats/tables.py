"""Captions as JSON and CSV. A caption stays text in each."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from tracks.cues import Caption, Timeline

_FORMULA_STARTS = (*"=+-@", *"\uff1d\uff0b\uff0d\uff20")  # Also in their full-width forms.


def as_json(result: Caption | Timeline, n_best: int | None = None) -> dict[str, Any]:
    caption = result.caption if isinstance(result, Timeline) else result
    entry = {**_scored(caption), "confidence": _confidence(caption)}
    if n_best:
        entry["alternatives"] = [_scored(other) for other in caption.alternatives[:n_best]]
    if isinstance(result, Timeline):
        entry["segments"] = [
            {
                "start": part.start,
                "end": part.end,
                "caption": part.text,
                "confidence": _confidence(part.caption),
            }
            for part in result.segments
        ]
    return entry


def csv_cell(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would otherwise run it as a formula.

    >>> csv_cell("=1+1"), csv_cell("a dog")
    ("'=1+1", 'a dog')
    """
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n"))
    return f"'{text}" if is_formula else text


def csv_row(cells: Iterable[str | float | None]) -> str:
    """One line of CSV. Texts go through `csv_cell`, and None is an empty cell.

    >>> csv_row(["-a.mp4", "a dog", -0.5, None])
    "'-a.mp4,a dog,-0.5,\\n"
    """
    safe = [csv_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    # Spreadsheets in much of Europe also split at a semicolon, unless it is in quotes.
    may_split = any(isinstance(cell, str) and {";", "\t", "\r"} & {*cell} for cell in safe)
    line = io.StringIO()
    csv.writer(
        line, quoting=csv.QUOTE_NONNUMERIC if may_split else csv.QUOTE_MINIMAL, lineterminator="\n"
    ).writerow(safe)
    return line.getvalue()


def _scored(caption: Caption) -> dict[str, Any]:
    return {"caption": str(caption), "score": round(caption.score, 4)}


def _confidence(caption: Caption) -> float | None:
    return None if caption.confidence is None else round(caption.confidence, 3)
