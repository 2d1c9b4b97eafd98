"""Makes serving/library/query_bank.npy: vectors that stand for what people search for.

They are the centres of clusters of training captions' vectors. No sentence is kept. MSR-VTT's
even-numbered clips are left out, for retrieval_weights.py to compare settings on.

It also makes nonsense.npy, of texts that describe no picture. Without DATA it makes only that.
"""

import argparse
from pathlib import Path

import numpy as np

from preprocessing.backbones.picture_text import picture_text
from preprocessing.datasets import load_dataset
from preprocessing.text.sentences import representative
from preprocessing.text.vocabulary import normalise
from preprocessing.vectors import unit
from serving.library import pictures

SIZE, ROUNDS = 2048, 8
NONSENSE = (
    *("", "kqzvx", "uiopy", "ghjkd", "tyrewq", "bnmzx cvb", "908172", "vlorpen"),
    *("Emma", "Liam", "Noah", "Mia", "Daniel", "Sarah", "Luna", "Milo", "Molly", "Jack"),
    *("Chen Wei", "Fatima", "Carlos", "Ingrid", "David Miller", "Rachel Green"),
    *("something", "a picture", "untitled", "thing", "hello", "name", "it", "okay"),
)


def sentences(data: Path) -> list[str]:
    """A few typical captions of each clip."""
    chosen = []
    for name, each in ("msvd", 5), ("msrvtt", 3):
        clips = load_dataset(name, data / name).split("train")
        typical = representative([[normalise(text) for text in c.captions] for c in clips], each)
        for clip, own in zip(clips, typical, strict=True):
            if name == "msvd" or int(clip.id.removeprefix("video")) % 2:
                chosen += own
    return sorted(set(chosen))


def centres(vectors: np.ndarray, count: int) -> np.ndarray:
    """By k-means on the sphere."""
    found = np.random.default_rng(0).choice(vectors, count, replace=False)
    for _ in range(ROUNDS):
        sums = 1e-3 * found  # A centre that nothing is nearest to stays where it is.
        np.add.at(sums, (vectors @ found.T).argmax(1), vectors)
        found = unit(sums)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="holds msvd/ and msrvtt/")
    data = parser.parse_args().data
    np.save(pictures.NONSENSE, picture_text(pictures.BACKBONE).sentences(NONSENSE).astype("<f2"))
    if data is None:
        raise SystemExit
    texts = sentences(data)
    bank = centres(picture_text(pictures.BACKBONE).sentences(texts), SIZE)
    np.save(pictures.BANK, np.round(127 * bank / np.abs(bank).max(1, keepdims=True)).astype("i1"))
    print(f"{SIZE:,} centres of {len(texts):,} sentences")
