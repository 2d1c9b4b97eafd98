"""Trains the papers' recipes at their own sizes on MSVD, and tests the papers' claims.

Each run is a job under --job-dir, so the same command goes on where it stopped. The tables hold
every run that has been scored, and the published systems' captions of the same clips.
"""

import json
import random
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.real_clips import parser
from preprocessing.datasets import Dataset, load_dataset
from preprocessing.datasets.annotations import read_rows
from preprocessing.datasets.msvd import clip_names
from trainer.experiments.folds import predictions
from trainer.job.request import NONE, Request
from trainer.job.run import run
from trainer.metrics.bootstrap import interval
from trainer.metrics.coco import METRICS, Scorer

_EVE = Request(recipe="paper/gru-eve-hft-irv2", max_frames=16, word_vectors=Path(NONE))
ROWS = {
    "boundary": Request(recipe="paper/boundary-resnet50"),
    "change": Request(recipe="paper/boundary-change-resnet50"),
    "lstm": Request(recipe="paper/lstm", motion=NONE),
    "fourier": _EVE,
    "mean": replace(_EVE, recipe="paper/gru-mp-irv2"),
    "objects": replace(_EVE, objects="detr-small"),
}
CURVES, FEWER_VIDEOS, ALL_VIDEOS = ("boundary", "fourier"), (80, 160), 1200
RUNS = [*ROWS, *(f"{row}-{videos}" for row in CURVES for videos in FEWER_VIDEOS)]
CLAIMS = [
    ("boundary", "lstm"),
    ("change", "lstm"),
    ("change", "boundary"),
    ("fourier", "mean"),
    ("objects", "fourier"),
    ("fourier", "boundary"),
]
_OPEN = "a|an|the|is|are|and|of|with|on|in|to|into|at|from|his|their"
_BROKEN = re.compile(rf"^$|\b({_OPEN})$|\b(a|an|the) ({_OPEN})\b")
ByClip = Mapping[str, float]


def is_broken(sentence: str) -> bool:
    """Whether it stops at a function word, or has one straight after an article.

    >>> [is_broken(s) for s in ("a boy is playing a", "a is walking", "a boy is walking")]
    [True, True, False]
    """
    return bool(_BROKEN.search(sentence))


def with_videos(dataset: Dataset, videos: int) -> Dataset:
    """Keeps that many training videos, drawn at random. A smaller draw is part of a larger one."""
    filmed = sorted(clip.id for clip in dataset.split("train") if clip.video)
    random.Random(0).shuffle(filmed)
    dropped = set(filmed[videos:])
    return replace(dataset, clips=tuple(c for c in dataset.clips if c.id not in dropped))


def extrapolated(curve: Mapping[int, ByClip]) -> list[float]:
    """Each clip's CIDEr at ALL_VIDEOS, on its own straight line against the log of the videos."""
    clips = next(iter(curve.values()))
    scores = [[own[clip] for clip in clips] for own in curve.values()]
    slope, intercept = np.polyfit(np.log(list(curve)), scores, 1)
    return list(intercept + slope * np.log(ALL_VIDEOS))


def report(jobs: Path, data: Path, dataset: Dataset, scorer: Scorer) -> None:
    said = {n: predictions(jobs / n) for n in RUNS if (jobs / n / "predictions.json").exists()}
    references = dataset.references("test")
    clips = [clip.id for clip in dataset.split("test") if clip.video]
    names = clip_names(data / "msvd")
    for path in sorted(data.glob("published/msvd-*.tsv")):
        rows = read_rows(path, "predictions")
        theirs = {names.get(row.clip, row.clip): row.caption for row in rows}
        said[path.stem] = {clip: theirs[clip] for clip in clips}
    ciders = {name: scorer.cider_by_clip(own, references) for name, own in said.items()}

    print(f"| {len(clips)} clips | {' | '.join(METRICS)} | broken | epochs |\n{'|---' * 7}|")
    for name, own in said.items():
        scores, log = scorer.scores(own, references), jobs / name / "log.jsonl"
        lines = log.read_text().splitlines() if log.exists() else []
        losses = [json.loads(line)["val_loss"] for line in lines]
        cells = [f"{scores[metric] or np.nan:.1f}" for metric in METRICS[:-1]]
        cells += [str(interval(ciders[name].values())), str(sum(map(is_broken, own.values())))]
        cells.append(f"{1 + np.argmin(losses)} of {len(losses)}" if losses else "")
        print(f"| {name} | {' | '.join(cells)} |")
    for one, other in CLAIMS:
        if one in ciders and other in ciders:
            difference = interval(ciders[one][clip] - ciders[other][clip] for clip in clips)
            print(f"{one} less {other}: {difference}")
    filmed = sum(clip.video is not None for clip in dataset.split("train"))
    for row in CURVES:
        runs = {videos: f"{row}-{videos}" for videos in FEWER_VIDEOS} | {filmed: row}
        if all(name in ciders for name in runs.values()):
            curve = {videos: ciders[name] for videos, name in runs.items()}
            print(f"{row} with {ALL_VIDEOS} videos: {interval(extrapolated(curve))}")


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--job-dir", type=Path, default=Path("jobs/papers"))
    flags.add_argument("--runs", nargs="*", choices=RUNS, default=RUNS, help="those to train")
    flags.add_argument("--epochs", type=int, help="stop there, even if the loss is still falling")
    flags.add_argument("--mixed-precision", choices=("float16", "bfloat16"))
    given = flags.parse_args()
    folder = given.data / "msvd"
    msvd, shared = load_dataset("msvd", folder), Scorer()
    for chosen in given.runs:
        base, _, count = chosen.partition("-")
        request = replace(
            ROWS[base],
            dataset="msvd",
            data_dir=folder,
            job_dir=given.job_dir / chosen,
            epochs=given.epochs,
            mixed_precision=given.mixed_precision,
            export=False,
        )
        run(request, shared, with_videos(msvd, int(count)) if count else msvd)
    report(given.job_dir, given.data, msvd, shared)
