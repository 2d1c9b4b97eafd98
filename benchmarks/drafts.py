"""Fits the weights that rank the describer's drafts, on the `tune` clips of truth_clips.tsv.

FOLDER, WORK and the judging are as in truth.py. The fit is a ridge regression of a draft's worth on
its features, each less the mean of its clip. The figures are from five-fold cross-validation.
"""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks import truth
from serving.captioning.describer.frames import telling_frames
from serving.captioning.describer.local import LocalDescriber
from serving.captioning.describer.question import FRAMES
from serving.captioning.describer.ranking import WEIGHTS, features
from tracks.models import Clip

_PRICE = 0.6  # Of a false fact, in key facts told. A true one earns a tenth of this.
_RIDGE, _FOLDS = 5.0, 5
Drafts = list[tuple[str, dict[str, float]]]


def drafts_of(videos: Iterable[Path], work: Path) -> Iterable[Drafts]:
    """Yields each video's drafts with their features. They are kept in `work`."""
    describer = LocalDescriber()
    for video in videos:
        if not (kept := work / f"{video.name}.json").exists():
            pictures = [picture for _, picture in telling_frames(Clip(video), FRAMES)]
            _, drafts, packaged = describer.drafts(pictures)
            kept.write_text(json.dumps([(one.text, features(one, packaged)) for one in drafts]))
        yield json.loads(kept.read_text())


def fit(clips: Sequence[tuple[np.ndarray, np.ndarray]], price: float) -> np.ndarray:
    """Each clip is [drafts, features], and [drafts, 3] for the facts told, true and false."""
    x, counts = (np.concatenate([a - a.mean(0) for a in part]) for part in zip(*clips, strict=True))
    worth = counts @ [1, price / 10, -price]
    return np.linalg.solve(x.T @ x + _RIDGE * np.diag(x.var(0)), x.T @ worth)


def main(folder: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    rows = {name: row for name, row in truth.clips_for("tune").items() if row["kind"] != "photo"}
    videos = (folder / row["file"] for row in rows.values())
    drafts = dict(zip(rows, drafts_of(videos, work), strict=True))
    texts = {clip: [text for text, _ in own] for clip, own in drafts.items()}
    if not (counts := truth.judged(folder, rows, texts, work)):
        return
    clips = [
        (np.array([[x[n] for n in WEIGHTS] for _, x in own]), counts[clip])
        for clip, own in drafts.items()
    ]
    facts = sum(len(row["facts"].split(";")) for row in rows.values())
    for price in 0.3, _PRICE, 1.0:
        chosen = []
        for fold in range(_FOLDS):
            weights = fit([clip for n, clip in enumerate(clips) if n % _FOLDS != fold], price)
            chosen += [own[(x @ weights).argmax()] for x, own in clips[fold::_FOLDS]]
        told, true, false = np.sum(chosen, 0)
        print(f"price {price}: recall {told / facts:.1%}, precision {true / (true + false):.1%}")
    print(dict(zip(WEIGHTS, fit(clips, _PRICE).round(3).tolist(), strict=True)))


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("folder", type=Path, metavar="FOLDER")
    flags.add_argument("work", type=Path, metavar="WORK")
    main(**vars(flags.parse_args()))
