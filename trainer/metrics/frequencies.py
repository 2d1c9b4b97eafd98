"""In how many clips each n-gram occurs, for CIDEr."""

import array
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TypeVar

import numpy as np

Clip = TypeVar("Clip")
Gram = TypeVar("Gram", bound=Hashable)


def shared_grams(clips: Collection[Clip], grams: Callable[[Clip], Iterable[Gram]]) -> Counter[Gram]:
    """The counts of those in two clips or more. CIDEr weighs the rest as it does unseen ones.

    The rest are most, so a first pass tells them by their hashes, and they are never held together.
    """
    hashes = array.array("q", (hash(gram) for clip in clips for gram in set(grams(clip))))
    ordered = np.sort(hashes)
    repeated = set(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]).tolist())
    return Counter(gram for clip in clips for gram in set(grams(clip)) if hash(gram) in repeated)
