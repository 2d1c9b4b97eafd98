"""DETR's counts of people, dogs and cats on the development clips, as gamma takes them.

object_counts.tsv is model-labelled: the most of each in any of a clip's five frames, with "?" for a
crowd or for frames too dark to tell.
"""

import csv
from pathlib import Path

import numpy as np

from benchmarks.msvd import Clips, parser
from preprocessing.backbones import NETWORKS
from preprocessing.features.extraction import FeatureSpec, extract_streams

if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--objects", choices=("detr", "detr-small"), default="detr")
    chosen = flags.parse_args()
    videos = Clips(chosen.data, "train", "val").videos
    labels = NETWORKS[chosen.objects].labels()
    spec = FeatureSpec(appearance=False, objects=chosen.objects, object_labels=labels)
    counts = {
        clip: extract_streams(spec, video)["objects"][:, 1::4].max(0)
        for clip, video in videos.items()
    }
    with Path(__file__).with_name("object_counts.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    print("| label | clips that show it | counted right | clips that do not | found anyway |")
    print("|---|---|---|---|---|")
    for label in "person", "dog", "cat":
        known = [row for row in rows if row[label] != "?"]
        truth = np.array([int(row[label]) for row in known])
        right = truth == [counts[row["clip"]][labels.index(label)] for row in known]
        cells = truth > 0, right & (truth > 0), truth == 0, ~right & (truth == 0)
        print(f"| {label} | {' | '.join(str(cell.sum()) for cell in cells)} |")
