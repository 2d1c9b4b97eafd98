"""How long a dataset's captions are, and how many words they use."""

from collections import Counter

from preprocessing.datasets.dataset import SPLITS, Dataset
from preprocessing.text.words import normalise


def statistics(dataset: Dataset) -> dict[str, float]:
    words: dict[str, Counter[str]] = {split: Counter() for split in SPLITS}
    lengths = []
    for clip in dataset.clips:
        for caption in clip.captions:
            words[clip.split].update(own := normalise(caption).split())
            lengths.append(len(own))
    found = {
        "captions for each clip": round(len(lengths) / max(1, len(dataset.clips)), 1),
        "words in a caption": round(sum(lengths) / max(1, len(lengths)), 1),
        "words in the longest": max(lengths, default=0),
    }
    for name, counts in ("training", words["train"]), ("all", sum(words.values(), Counter())):
        found[f"vocabulary of {name} captions"] = len(counts)
        found[f"vocabulary of {name} captions, used 5 times"] = sum(n >= 5 for n in counts.values())
    return found
