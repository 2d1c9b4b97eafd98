"""Compares the weights of the search's ranking, on clips that no figure is reported on.

The clips are MSR-VTT's even-numbered training clips, as folders of frames, whose captions are not
in the query bank. Each is looked for by its three most typical captions, among half of the others.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from preprocessing.backbones.picture_text import picture_text
from preprocessing.datasets import load_dataset
from preprocessing.text.sentences import representative
from preprocessing.text.vocabulary import normalise
from preprocessing.vectors import unit
from preprocessing.video.sampling import Sampling
from serving.library import pictures
from serving.library.pictures import TextQuery, Weights

GALLERIES, FRAMES, CAPTIONS, SHORTLIST = 2, 3, 3, 30
TRIED = {"focus": (0, 10, 40), "hubness": (0, 0.3, 1), "nearest": (2, 64)}


def places(queries: list[np.ndarray], clips: list[np.ndarray], weights: Weights) -> np.ndarray:
    """[clips, CAPTIONS]: each clip's place, from 0, among those that the plain mean ranks first."""
    means = unit(np.stack([clip.mean(0) for clip in clips]))

    def place(own: int, vector: np.ndarray) -> int:
        shortlist = np.argsort(-(means @ vector))[:SHORTLIST]
        scores = TextQuery(vector, weights).closely([clips[n] for n in shortlist])
        return [*shortlist[np.argsort(-scores)], own].index(own)

    return np.array([[place(own, vector) for vector in some] for own, some in enumerate(queries)])


def main(data: Path) -> None:
    train, towers = load_dataset("msrvtt", data).split("train"), picture_text(pictures.BACKBONE)
    typical = representative([[normalise(text) for text in c.captions] for c in train], CAPTIONS)
    queries, clips = [], []
    for clip, texts in zip(train, typical, strict=True):
        folder, is_even = data / "frames" / clip.id, int(clip.id.removeprefix("video")) % 2 == 0
        if is_even and folder.is_dir() and len(texts) == CAPTIONS:
            queries.append(towers.sentences(texts))
            clips.append(unit(towers.pictures(Sampling(224, FRAMES).sample(folder))))

    def ranked(weights: Weights) -> np.ndarray:
        galleries = (slice(n, None, GALLERIES) for n in range(GALLERIES))
        return np.concatenate([places(queries[own], clips[own], weights) for own in galleries])

    settings = {"in use": Weights(), "plain mean": Weights(focus=0, hubness=0)}
    for name, values in TRIED.items():
        settings |= {f"{name} {value}": replace(Weights(), **{name: value}) for value in values}
    in_use = ranked(Weights()) < 1
    print(f"{len(clips):,} clips\n| weights | at 1 | at 10 | at 1, less those in use |")
    print("|---" * 4 + "|")
    for label, weights in settings.items():
        own = ranked(weights)
        gain = 100 * ((own < 1).mean(1) - in_use.mean(1))
        error = 1.96 * gain.std(ddof=1) / np.sqrt(len(gain))
        recalls = " | ".join(f"{100 * np.mean(own < k):.1f}" for k in (1, 10))
        print(f"| {label} | {recalls} | {gain.mean():+.1f} ± {error:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="MSR-VTT's annotations, and frames/videoN/")
    main(parser.parse_args().data)
