"""Pairs a predictions file with a references file, and refuses any mismatch."""

import logging
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations import read_rows
from preprocessing.datasets.dataset import some
from preprocessing.datasets.msvd import clip_names

log = logging.getLogger("cutline")


def read_pair(
    predictions: Path, references: Path, subset: bool = False
) -> tuple[dict[str, str], dict[str, list[str]]]:
    said_rows, truth_rows = read_rows(predictions), read_rows(references)
    names = {}
    if {row.clip for row in said_rows}.isdisjoint(row.clip for row in truth_rows):
        names = clip_names(references.parent)  # MSVD's clips go by two kinds of name.

    truth: dict[str, list[str]] = {}
    for row in truth_rows:
        if row.caption and row.is_english:
            truth.setdefault(names.get(row.clip, row.clip), []).append(row.caption)
    if skipped := len(truth_rows) - sum(map(len, truth.values())):
        log.warning("warning: %s: %d empty or non-English captions left out", references, skipped)

    said: dict[str, str] = {}
    for row in said_rows:
        if (clip := names.get(row.clip, row.clip)) in said:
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
