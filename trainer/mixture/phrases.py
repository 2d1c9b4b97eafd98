"""What a model remembers of each clip's captions: keywords and hashed phrases, but no sentence."""

from collections.abc import Sequence

import numpy as np

from preprocessing.text.vocabulary import END, UNKNOWN
from trainer.layers.nearest_clips import KEYWORDS
from trainer.layers.phrasebook import PHRASES, SLOTS, phrase_slots


def phrase_rarity(clips: Sequence[np.ndarray]) -> np.ndarray:
    """Each slot's inverse document frequency, given each clip's captions as ids."""
    used = np.concatenate([np.unique(np.concatenate(_slots(own), 1)) for own in clips])
    rarity = np.log((len(clips) + 1) / np.maximum(np.bincount(used, minlength=SLOTS), 1))
    rarity[0] = 0  # No phrase.
    return rarity.astype(np.float32)


def phrases(captions: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clip's weightiest slots, and their mean weight in its captions: [PHRASES] each."""
    slots, weights = _weighted(captions, rarity)
    slots, places, uses = np.unique(slots, return_inverse=True, return_counts=True)
    shares = np.bincount(places.ravel(), weights.ravel()) / len(captions)
    # What one caption alone says, in rare words, is unlikely to be said of another clip.
    return _top(slots, shares, shares * uses / (rarity[slots] + 1) ** 2, PHRASES)


def keywords(captions: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clip's most telling words, and the share of its captions that use each."""
    said = np.concatenate([np.unique(caption) for caption in captions])
    words, counts = np.unique(said[said > UNKNOWN], return_counts=True)
    return _top(words, counts / len(captions), counts * np.sqrt(rarity[words]), KEYWORDS)


def agreement(captions: np.ndarray, rarity: np.ndarray) -> np.ndarray:
    """Each caption's mean cosine with all the clip's captions, as CIDEr weighs their phrases."""
    slots, weights = _weighted(captions, rarity)
    places = np.unique(slots, return_inverse=True)[1].reshape(slots.shape)
    mean = np.bincount(places.ravel(), weights.ravel()) / len(captions)
    agreed: np.ndarray = (weights * mean[places]).sum(1) / 4
    return agreed


def _slots(captions: np.ndarray) -> list[np.ndarray]:
    return phrase_slots(captions, (captions > END).astype(np.int32))


def _weighted(captions: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slots and weights, [captions, phrases] each. A caption has unit weights for each n."""
    slots = _slots(captions)
    weights = [rarity[s] / (np.linalg.norm(rarity[s], axis=1, keepdims=True) + 1e-6) for s in slots]
    return np.concatenate(slots, 1), np.concatenate(weights, 1)


def _top(
    names: np.ndarray, values: np.ndarray, merits: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best `count`, padded with zeros, in an order from which no sentence can be read."""
    kept = np.sort(np.argsort(-merits, kind="stable")[:count])
    spare = (0, count - len(kept))
    return np.pad(names[kept], spare), np.pad(values[kept], spare)
