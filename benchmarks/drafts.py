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
from serving.captioning.describer.local import LocalDescriber, pictures_of
from serving.captioning.describer.ranking import WEIGHTS, features
from tracks.models import Clip

# In key facts told. A judge counts no filler, but a reader has to read it.
_TRUE_FACT, _FALSE_FACT, _WORD, _REPEATED_WORD = 0.07, -0.7, -0.01, -0.15
_RIDGE, _FOLDS = 5.0, 5
Drafts = list[tuple[str, dict[str, float]]]


def drafts_of(videos: Iterable[Path], work: Path) -> Iterable[Drafts]:
    """Yields each video's drafts with their features. They are kept in `work`."""
    describer = LocalDescriber()
    for video in videos:
        if not (kept := work / f"{video.name}.json").exists():
            _, drafts, packaged = describer.drafts(pictures_of(Clip(video)))
            kept.write_text(json.dumps([(one.text, features(one, packaged)) for one in drafts]))
        yield json.loads(kept.read_text())


def fit(clips: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A clip is its drafts' features, and their counts of what has a worth or a price."""
    x, counts = (np.concatenate([a - a.mean(0) for a in part]) for part in zip(*clips, strict=True))
    worth = counts @ [1, _TRUE_FACT, _FALSE_FACT, _WORD, _REPEATED_WORD]
    return np.linalg.solve(x.T @ x + _RIDGE * np.diag(x.var(0)), x.T @ worth)


def main(folder: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    rows = {name: row for name, row in truth.clips_for("tune").items() if row["kind"] != "photo"}
    videos = (folder / row["file"] for row in rows.values())
    drafts = dict(zip(rows, drafts_of(videos, work), strict=True))
    texts = {clip: [text for text, _ in own] for clip, own in drafts.items()}
    if not (counts := truth.judged(folder, rows, texts, work)):
        return
    clips = []
    for clip, own in drafts.items():
        x = np.array([[known[name] for name in WEIGHTS] for _, known in own])
        words = [(len(text.split()), known["repeats"]) for text, known in own]
        clips.append((x, np.hstack([counts[clip], words])))
    chosen = []
    for fold in range(_FOLDS):
        weights = fit([clip for n, clip in enumerate(clips) if n % _FOLDS != fold])
        chosen += [own[(x @ weights).argmax()] for x, own in clips[fold::_FOLDS]]
    told, true, false, length, _ = np.sum(chosen, 0)
    facts = sum(len(row["facts"].split(";")) for row in rows.values())
    print(f"recall {told / facts:.1%}, precision {true / (true + false):.1%}")
    print(f"{length / len(clips):.1f} words")
    print(f"the fullest drafts' recall: {sum(own[:, 0].max() for _, own in clips) / facts:.1%}")
    print(dict(zip(WEIGHTS, fit(clips).round(3).tolist(), strict=True)))


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("folder", type=Path, metavar="FOLDER")
    flags.add_argument("work", type=Path, metavar="WORK")
    main(**vars(flags.parse_args()))
