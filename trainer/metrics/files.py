"""Pairs a predictions file with a references file, and refuses any mismatch."""

import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations import Row, read_rows
from preprocessing.datasets.annotations.fields import part_id
from preprocessing.datasets.dataset import some
from preprocessing.datasets.msvd import clip_names
from preprocessing.video.filenames import clip_id

log = logging.getLogger("cutline")


def read_pair(
    predictions: Path, references: Path, subset: bool = False
) -> tuple[dict[str, str], dict[str, list[str]]]:
    said_rows = read_rows(predictions, "predictions")
    truth_rows = read_rows(references, "references")
    said_ids, truth_ids = _ids(said_rows, truth_rows, references.parent)

    truth: dict[str, list[str]] = {}
    for clip, row in zip(truth_ids, truth_rows, strict=True):
        if row.caption and row.is_english:
            truth.setdefault(clip, []).append(row.caption)
    if skipped := len(truth_rows) - sum(map(len, truth.values())):
        log.warning("warning: %s: %d empty or non-English captions left out", references, skipped)

    said: dict[str, str] = {}
    for clip, row in zip(said_ids, said_rows, strict=True):
        if clip in said:
            raise CutlineError(f"{predictions}: {row.place}: a duplicate prediction for {row.clip}")
        said[clip] = row.caption
    if extra := [clip for clip in said if clip not in truth]:
        raise CutlineError(
            f"{predictions}: {len(extra)} clips are not in {references}: {some(extra)}"
        )
    if not subset and (missing := [clip for clip in truth if clip not in said]):
        raise CutlineError(
            f"{predictions}: {len(missing)} clips of {references} are missing: {some(missing)}; "
            "--subset scores those that are there"
        )
    if empty := [clip for clip, caption in said.items() if not caption]:
        log.warning("warning: %s: %d captions are empty: %s", predictions, len(empty), some(empty))
    return said, truth


def _ids(said: list[Row], truth: list[Row], folder: Path) -> tuple[list[str], list[str]]:
    """An id for each row of both files, in the first naming under which most predictions match."""
    pairs = itertools.product(_namings(said), _namings(truth))
    ours, theirs = max(pairs, key=lambda pair: sum(map(set(pair[1]).__contains__, pair[0])))
    if set(ours).isdisjoint(theirs):
        names = clip_names(folder)  # MSVD's clips go by two kinds of name.
        return [names.get(clip, clip) for clip in ours], [names.get(clip, clip) for clip in theirs]
    return ours, theirs


def _namings(rows: list[Row]) -> Iterator[list[str]]:
    """By id or by file name, with or without folders; as timed parts, then as whole videos."""
    choices = [[row.clip for row in rows]]
    if any(row.file for row in rows):
        choices.append([clip_id(row.file) or row.clip for row in rows])
    for names in list(choices):
        short = {name: re.split(r"[/\\]", name)[-1] for name in set(names)}
        if len(set(short.values())) == len(short) and short.keys() != set(short.values()):
            choices.append([short[name] for name in names])
    if any(row.span for row in rows):
        for names in choices:
            yield [part_id(name, row.span) for name, row in zip(names, rows, strict=True)]
    yield from choices
