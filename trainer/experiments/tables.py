"""An experiment's rows beside the paper's, as Markdown and CSV."""

import csv
import io
from collections.abc import Sequence

import numpy as np

from trainer.experiments.published import SCORES
from trainer.experiments.reproduce import Row
from trainer.metrics.bootstrap import Interval, across_seeds, interval
from trainer.metrics.coco import METRICS

_VERSUS = "CIDEr less the first row's"


def markdown(rows: Sequence[Row], dataset: str) -> str:
    """Each cell is the mean over seeds and its 95% interval; the paper's figure is in brackets."""
    names = _columns(rows)
    lines = [["row", "seeds", *names, _VERSUS], ["---"] * (len(names) + 3)]
    for row in rows:
        cells, paper = [], _paper(row, dataset)
        for name in names:
            mean, margin = _figure(row, name)
            cell = "" if mean is None else f"{mean:.1f}" + (f" ±{margin:.1f}" if margin else "")
            cells.append(cell + (f" (paper {paper[name]})" if paper.get(name) else ""))
        versus = _versus(row, rows[0]) if row.scores else row.why_not
        lines.append([row.name, str(len(row.scores)), *cells, _as_text(str(versus or ""))])
    return "".join(f"| {' | '.join(cell.strip() for cell in line)} |\n" for line in lines)


def as_csv(rows: Sequence[Row], dataset: str) -> str:
    """A line for each row and figure."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["row", "recipe", "seeds", "figure", "ours", "low", "high", "paper", "note"])
    for row in rows:
        start, note = [row.name, row.recipe, len(row.scores)], "" if row.scores else row.why_not
        for name in _columns(rows):
            mean, margin = _figure(row, name)
            bounds = (
                [None] * 2 if mean is None or margin is None else [mean - margin, mean + margin]
            )
            figures = [None if x is None else round(x, 2) for x in (mean, *bounds)]
            writer.writerow([*start, name, *figures, _paper(row, dataset).get(name), note])
        if found := _versus(row, rows[0]):
            figures = [round(x, 2) for x in (found.mean, found.low, found.high)]
            writer.writerow([*start, _VERSUS, *figures, None, ""])
    return text.getvalue()


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys([*METRICS, *(n for row in rows for s in row.scores for n in s)]))


def _paper(row: Row, dataset: str) -> dict[str, float | None]:
    return dict(zip(METRICS, SCORES.get(dataset, {}).get(row.name, ()), strict=False))


def _figure(row: Row, name: str) -> tuple[float | None, float | None]:
    values = [value for scores in row.scores if (value := scores.get(name)) is not None]
    return across_seeds(values) if values else (None, None)


def _versus(row: Row, first: Row) -> Interval | None:
    """Paired over the test clips, each averaged over its seeds."""
    if row is first or not row.by_clip or not first.by_clip:
        return None
    clips = [clip for clip in row.by_clip[0] if all(clip in s for s in row.by_clip + first.by_clip)]
    ours, theirs = (np.mean([[s[c] for c in clips] for s in r.by_clip], 0) for r in (row, first))
    return interval(ours - theirs)


def _as_text(cell: str) -> str:
    """A reason may quote a user's path."""
    return "".join(f"\\{c}" if c in "\\|<>*_`" else c for c in cell).replace("](", "]\\(")
