"""What a fine-tuned model's decoder says of a video that looks like its user's clips, once checked.

The decoder has learned the user's words, but it also guesses. So each of its content words is
checked twice: against the video's meaning, and against the captions of the clips that look most
alike. Of any other video it says nothing, and the lexicon speaks as it did before.
"""

from typing import Any

import numpy as np
from keras import ops

from preprocessing.text.vocabulary import UNKNOWN
from trainer.config import Decoding
from trainer.decoding import IMPOSSIBLE
from trainer.layers.alignment import unit
from trainer.models.captioner import Captioner, Inputs
from trainer.plain.lexicon import FUNCTION_WORDS

# A distance is 1 less the cosine of two videos' looks. Photographs of one subject are about 0.3
# from the nearest of forty, and one in a hundred of other subjects is within 0.5.
_FURTHEST = 0.48
_NEIGHBOURS = 8
# A clip weighs as the inverse of its distance to this power. That has no scale, so it also tells
# apart the clips of one fixed camera, which are all very near each other.
_POWER = 4
# Linear fits to 960 judged sentences about two subjects, of the log odds that one is true and of
# the key facts that it tells. Their inputs are in the order of `features` below.
_ODDS = (-0.61, -0.51, 3.43, 6.56, -0.15, 0.0)
_TOLD = (0.05, -0.10, 3.16, 1.82, -0.02, 0.18)
_PRICE = 1.4  # In key facts, of a sentence that is not true.
# Key facts. What the user always says of such clips is wanted, even a name that no picture shows.
_HABITS_WORTH = 3.0
_TRUE_BY_HABIT = 0.8  # At most: a new thing before a fixed camera looks much like the old ones.
_UNSEEN_BELOW = 0.1  # The product of a word's meaning and the video's.


def taught_sentences(model: Captioner, inputs: Inputs, options: Decoding) -> tuple[Any, Any, Any]:
    """The decoder's sentences, with their chances of being true and their worth in key facts."""
    encoder = model.encoder
    words, scores, _ = model.caption(inputs, options)
    mean = encoder.pool(inputs)[-1]
    meaning = encoder.bridge(mean)
    distance, shares = _shares(model, unit(mean - encoder.bridge.picture_centre), words)
    seen = ops.sum(ops.take(encoder.word_meanings, words, 0) * meaning[:, None, None], -1)
    counts = [n > UNKNOWN and w not in FUNCTION_WORDS for n, w in enumerate(model.vocabulary.words)]
    is_content = ops.take(np.array(counts, np.float32), words)

    def weakest(x: Any) -> Any:
        return ops.min(x + (1 - is_content), -1)

    features = [
        ops.ones_like(scores),
        ops.sum(is_content * (1 - shares), -1),
        encoder.match(words, meaning),
        weakest(seen),
        ops.ones_like(scores) * np.arange(options.beam, dtype=np.float32),
        ops.sum(is_content, -1),
    ]
    odds, told = (
        ops.sum(ops.stack(features, -1) * np.array(fit, np.float32), -1) for fit in (_ODDS, _TOLD)
    )
    truth = ops.maximum(ops.sigmoid(odds), _TRUE_BY_HABIT * weakest(shares))
    names = ops.sum(is_content * ops.cast(seen < _UNSEEN_BELOW, "float32") * shares**4, -1)
    habit = ops.maximum(names, weakest(shares) ** 4)
    worth = told + _HABITS_WORTH * habit - _PRICE * (1 - truth)
    uses = ops.sum(ops.cast(words[..., None] == words[..., None, :], "float32"), -1)
    is_sound = (scores > IMPOSSIBLE / 2) & (ops.max(is_content * uses, -1) == 1)  # No stutter.
    is_said = is_sound & (distance[:, None] < _FURTHEST)
    return words, truth, ops.where(is_said, worth, IMPOSSIBLE)


def _shares(model: Captioner, look: Any, words: Any) -> tuple[Any, Any]:
    """The distance to the user's nearest clip, and the share of near ones that have each word."""
    encoder, taught = model.encoder, model.architecture.taught
    cosines, nearest = ops.top_k(
        ops.einsum("bw,cw->bc", look, encoder.looks), min(_NEIGHBOURS, taught)
    )
    distances = ops.maximum(1 - cosines, 1e-3)
    weights = (_FURTHEST / distances) ** _POWER
    # As many clips again, with no words and at the furthest distance, so that far ones say little.
    weights = weights / (ops.sum(weights, 1, keepdims=True) + weights.shape[1])
    keywords = ops.take(encoder.nearest.keywords, nearest + model.architecture.memories - taught, 0)
    has_word = ops.max(ops.cast(words[..., None, None] == keywords[:, None, None], "float32"), -1)
    return distances[:, 0], ops.sum(has_word * weights[:, None, None], -1)
