"""SigLIP vectors of captions: choosing which are worth the cost, and computing each once."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.cache import ArrayCache
from pipeline.progress import progress
from preprocessing.backbones.picture_text import picture_text
from preprocessing.vectors import unit

_BLOCK = 64  # Sentences in one cache entry: the most that an interruption loses.


def representative(clips: Sequence[Sequence[str]], count: int) -> list[list[str]]:
    """Up to `count` captions of each clip: the most typical first, then those that add most."""
    chosen = []
    for captions, worth in zip(clips, _word_worths(clips), strict=True):
        left = dict.fromkeys(captions)
        picks: list[str] = []
        while left and len(picks) < count:
            picks.append(max(left, key=functools.partial(_gain, worth)))
            del left[picks[-1]]
            for word in set(picks[-1].split()):
                worth[word] *= 0.6
        chosen.append(picks)
    return chosen


def typicality(clips: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """For each caption, how much it says of what the clip's other captions say."""
    return [
        np.array([_gain(worth, caption) for caption in captions])
        for captions, worth in zip(clips, _word_worths(clips), strict=True)
    ]


def _word_worths(clips: Sequence[Sequence[str]]) -> Iterator[dict[str, float]]:
    """For each clip, its words' worth: high if its captions agree on one that others lack."""
    clips_with = Counter(word for captions in clips for word in set(" ".join(captions).split()))
    for captions in clips:
        uses = Counter(word for caption in captions for word in set(caption.split()))
        yield {w: (n - 0.5) * math.log(1 + len(clips) / clips_with[w]) for w, n in uses.items()}


def _gain(worth: dict[str, float], caption: str) -> float:
    words = sorted(set(caption.split()))
    return sum(worth[word] for word in words) / (len(words) + 6)


def embed_sentences(sentences: Sequence[str], backbone: str = "siglip") -> np.ndarray:
    """Unit vectors [sentences, 768]. An interrupted call goes on where it stopped."""
    towers = picture_text(backbone)
    cache = ArrayCache(f"sentences/{towers.weights.digest()[:16]}")
    wanted = dict.fromkeys(sentences)
    known = {
        sentence: vector
        for entry in cache.entries()
        for sentence, vector in zip(entry["sentences"].tolist(), entry["vectors"], strict=True)
        if sentence in wanted
    }
    if missing := [sentence for sentence in wanted if sentence not in known]:
        with progress("Embedding captions", len(missing), "captions") as advance:
            for start in range(0, len(missing), _BLOCK):
                block = missing[start : start + _BLOCK]
                computed = towers.sentences(block)
                cache.put(block, {"sentences": np.array(block), "vectors": computed})
                known.update(zip(block, computed, strict=True))
                advance(len(block))
    vectors: np.ndarray = np.stack([known[sentence] for sentence in sentences])
    vectors = unit(vectors)
    return vectors
