"""A model's memory of its training clips: their keywords and their phrases."""

from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.text.vocabulary import END
from trainer.layers.alignment import unit
from trainer.layers.configured import Configured

KEYWORDS = 16  # Kept for each clip.
_NEIGHBOURS = 64
_SHARPNESS = (40.0, 16.0)  # First inverse temperatures of the sharp and the broad average.
_SAME_DATASET_BONUS = 0.04  # Added to the cosine of clips from the video's own dataset.
PHRASES = 160  # Kept for each clip.
SLOTS = 262_139  # Of the hash table of phrases: a prime.
_MULTIPLIER = 7919  # Times SLOTS, plus any word's id, this stays within 32 bits.


@keras.saving.register_keras_serializable("cutline", "Recall")  # Its name in saved Keras files.
class NearestClips(Configured):
    """Remembers the training clips, and recalls those that are most like a video.

    A memory is a clip's mean caption vector, its keywords, and the share of its captions that use
    each. `remember` fills them in.

    Args:
        memories: The number of clips.
        width: The size of their vectors.
        words: The size of the vocabulary.

    Call arguments:
        x: Unit vectors [batch, width].
        excluded: [batch], in training: a memory to skip, so that no clip recalls itself.
        foreign: [batch], in training: 1 for a clip from outside the main dataset.

    Returns:
        A sharp and a broad average of the nearest memories, [batch, 2 * width], and their mean
        keyword shares, [batch, words].

    >>> [tuple(y.shape) for y in NearestClips(memories=6, width=4, words=9)(np.eye(2, 4))]
    [(2, 8), (2, 9)]
    """

    def __init__(self, memories: int, width: int, words: int, **kwargs: Any) -> None:
        super().__init__({"memories": memories, "width": width, "words": words}, **kwargs)
        self.words, self.neighbours = words, min(_NEIGHBOURS, memories)
        self.vectors, self.foreign, self.keywords, self.shares = (
            self.add_weight((memories, *shape), "zeros", dtype, trainable=False, name=name)
            for name, shape, dtype in (
                ("vectors", (width,), "float32"),
                ("foreign", (), "float32"),
                ("keywords", (KEYWORDS,), "int32"),
                ("shares", (KEYWORDS,), "float32"),
            )
        )
        start = keras.initializers.Constant(np.log(_SHARPNESS).tolist())
        self.sharpness = self.add_weight((len(_SHARPNESS),), start, name="sharpness")
        self.built = True

    def remember(self, first: int, **rows: np.ndarray) -> None:
        """Fills the memories from `first` on, given each weight's rows by its name."""
        for name, value in rows.items():
            weight = getattr(self, name)
            weight.assign(np.concatenate([weight.numpy()[:first], value]).astype(weight.dtype))

    def call(self, x: Any, excluded: Any = None, foreign: Any = None) -> tuple[Any, Any]:
        strangers = self.foreign if foreign is None else ops.abs(self.foreign - foreign[:, None])
        likeness = ops.einsum("bw,mw->bm", x, self.vectors) - _SAME_DATASET_BONUS * strangers
        if excluded is not None:
            itself = ops.arange(self.vectors.shape[0], dtype="int32") == excluded[:, None]
            likeness = ops.where(itself, -2.0, likeness)
        likeness, nearest = ops.top_k(likeness, self.neighbours)
        weights = ops.softmax(likeness[:, None] * ops.exp(self.sharpness)[:, None])
        averages = unit(ops.matmul(weights, ops.take(self.vectors, nearest, 0)))

        batch = ops.shape(x)[0]
        shares = ops.mean(weights, 1)[..., None] * ops.take(self.shares, nearest, 0)
        row = ops.arange(batch, dtype="int32")[:, None, None] * self.words
        places = ops.reshape(row + ops.take(self.keywords, nearest, 0), (-1, 1))
        said = ops.scatter(places, ops.reshape(shares, (-1,)), (batch * self.words,))
        width = len(_SHARPNESS) * x.shape[-1]
        return ops.reshape(averages, (-1, width)), ops.reshape(said, (-1, self.words))


def phrase_slots(sentences: Any, real: Any) -> list[Any]:
    """For n from 1 to 4, a hash of the n words from each place of `sentences` [..., length].

    It is 0 unless `real`, of integers, has a 1 for each of them. Both may be arrays or tensors.
    """
    slot, whole, found = sentences, real, [sentences * real]
    for n in range(1, min(4, sentences.shape[-1])):
        slot = (slot[..., :-1] * _MULTIPLIER + sentences[..., n:]) % SLOTS
        whole = whole[..., :-1] * real[..., n:]
        found.append(slot * whole)
    return found


class Phrasebook(Configured):
    """For each remembered clip, the phrases that weigh most in its captions, as hashes.

    CIDEr is a mean of cosines, so it is linear in the references. Their mean over similar clips
    therefore gives the score that a sentence can expect, with no sampling.

    Args:
        memories: How many clips it holds.

    Call with `sentences` [batch, candidates, length], and the places and weights of each video's
    nearest clips, [batch, neighbours] each. It returns [batch, candidates], from 0 to 1.

    >>> import numpy as np
    >>> sentences, nearest = np.full((1, 3, 5), 7, "int32"), np.zeros((1, 2), "int32")
    >>> Phrasebook(2)(sentences, nearest, np.ones((1, 2))).shape == (1, 3)
    True
    """

    def __init__(self, memories: int, **kwargs: Any) -> None:
        super().__init__({"memories": memories}, **kwargs)
        shape = (memories, PHRASES)
        self.slots = self.add_weight(shape, "zeros", "int32", trainable=False, name="slots")
        self.shares = self.add_weight(shape, "zeros", trainable=False, name="shares")
        self.rarity = self.add_weight((SLOTS,), "zeros", trainable=False, name="rarity")
        self.built = True

    def call(self, sentences: Any, nearest: Any, weights: Any) -> Any:
        by_length = phrase_slots(sentences, ops.cast(sentences > END, "int32"))
        # A column for each slot would be a megabyte a video, so only the batch's phrases get one.
        said = ops.reshape(ops.concatenate(by_length, -1), (-1,))
        batch, width = ops.shape(sentences)[0], ops.minimum(ops.shape(said)[0], SLOTS) + 1
        is_said = ops.maximum(ops.segment_max(ops.ones_like(said), said, SLOTS), 0)
        column = is_said * ops.cumsum(is_said, 0)
        row = ops.arange(batch, dtype="int32")[:, None, None] * width
        places = ops.reshape(row + ops.take(column, ops.take(self.slots, nearest, 0), 0), (-1,))
        shares = ops.reshape(weights[..., None] * ops.take(self.shares, nearest, 0), (-1,))
        expected = ops.segment_sum(shares, places, batch * width)

        total = 0.0
        for slots in by_length:
            rarity = ops.take(self.rarity, slots, 0)
            uses = ops.sum(ops.cast(slots[..., None] == slots[..., None, :], "float32"), -1)
            share = ops.take(expected, row + ops.take(column, slots, 0), 0)
            # As in CIDEr-D, a phrase said twice counts once, and lengthens the vector.
            found = ops.sum(rarity * share / uses, -1)
            total = total + found * ops.rsqrt(ops.sum(rarity * rarity * uses, -1) + 1e-6)
        return total / 4
