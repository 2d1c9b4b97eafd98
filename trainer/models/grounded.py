"""The packaged model's kind, which learns from pictures and from sentences that have none.

A video's mean frame becomes a meaning. The training clips nearest to that meaning hint at words
for the decoder, and their phrases choose among its sentences. How well the choice fits those
phrases, and the video itself, is the confidence. The boundary cell finds the cuts.
"""

from collections.abc import Iterable
from typing import Any

import keras
from keras import ops

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture
from trainer.decoding import IMPOSSIBLE
from trainer.layers.alignment import Bridge, unit
from trainer.layers.boundary_cell import BoundaryLstm
from trainer.layers.change import Change
from trainer.layers.decoder import Decoder
from trainer.layers.nearest_clips import NearestClips, Phrasebook
from trainer.layers.sequences import is_real, without_padding

MEANING_WIDTH = 256
BLANKS = 48  # Vectors of blank and noisy frames, by which it recognises others.
_CELL_UNITS = 32
_NEIGHBOURS = 64  # The nearest training clips that judge a sentence.
# These were chosen on the validation and development clips.
_SHARPNESS = 18.0  # Inverse temperature of the softmax over those clips.
_BLANK_THRESHOLD = 0.8  # A frame with this cosine to a blank one is as likely blank as not.
_BLANK_SLOPE = 40.0  # Log odds of being blank, for each unit of that cosine.
# Weights in a sentence's score. That of the logarithm of its expected CIDEr is 1.
_FLUENCY_WEIGHT = 0.2  # Of the decoder's own score.
_REPETITION_WEIGHT = -0.7  # Of each word that it says again.
# A logistic fit of whether a caption reaches CIDEr 30: a constant, that log, and the match.
_ODDS = (-0.34, 0.82, 6.6)


class GroundedEncoder(keras.Layer):
    """In training, `memory` [batch] names each clip's own memory, which is passed over."""

    def __init__(self, sizes: Architecture, features: FeatureSpec, words: int) -> None:
        super().__init__()
        self.width, memories = min(features.width, MEANING_WIDTH), max(1, sizes.memories)
        self.bridge = Bridge(features.width, self.width)
        self.nearest = NearestClips(memories, self.width, words)
        self.phrasebook = Phrasebook(memories)
        self.blanks = self.add_weight(
            (BLANKS, features.width), "zeros", trainable=False, name="blanks"
        )
        self.word_meanings = self.add_weight(
            (words, self.width), "zeros", trainable=False, name="word_meanings"
        )
        if sizes.taught:  # How the user's clips look: their directions from the pictures' centre.
            self.looks = self.add_weight(
                (sizes.taught, features.width), "zeros", trainable=False, name="looks"
            )
        self.change = Change(32)
        self.frames = BoundaryLstm(_CELL_UNITS)
        self.dropout = keras.layers.Dropout(sizes.dropout)
        self.video = keras.layers.Dense(sizes.units)
        self.built = True

    def adapt(self, batches: Iterable[dict[str, Any]]) -> None:
        """trainer.mixture measures all that it needs, since that takes the captions too."""

    def cut(self, x: Any, count: Any, training: bool = False) -> dict[str, Any]:
        """`x` [batch, time, width] is unit vectors, from the pictures' centre."""
        meanings = unit(ops.matmul(x, self.bridge.from_picture))
        cut: dict[str, Any] = self.frames(meanings, count, self.change(x, count), training=training)
        return cut

    def call(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Any]:
        count = inputs["appearance_count"]
        frames, visible, _, mean = self.pool(inputs)
        centred = unit(frames - self.bridge.picture_centre)
        meaning = self.bridge(mean)
        recalled, words = self.nearest(meaning, inputs.get("memory"))
        codes = ops.concatenate([meaning, recalled], -1) * self.width**0.5
        return {
            **({} if training else self.cut(centred, count)),
            "video": 0.5 * self.video(self.dropout(codes, training=training)),
            "words": words,
            "meaning": meaning,
            "visible": ops.max(visible * is_real(frames, count), 1),
        }

    def rerank(
        self, encoding: dict[str, Any], sentences: Any, scores: Any, repeats: Any
    ) -> tuple[Any, Any]:
        """New scores for the beam's sentences, and the confidence in each: [batch, beam] twice.

        `repeats` counts the words that each says again.
        """
        meaning = encoding["meaning"]
        _, nearest, weights = self.neighbours(meaning)
        expected = self.phrasebook(sentences, nearest, weights)
        expected = ops.log(expected + 1e-3)
        match = self.match(sentences, meaning)

        merit = ops.exp(expected + _FLUENCY_WEIGHT * scores + _REPETITION_WEIGHT * repeats)
        confidence = ops.sigmoid(_ODDS[0] + _ODDS[1] * expected + _ODDS[2] * match)
        merit = ops.where(scores > IMPOSSIBLE / 2, merit, scores)
        return merit, confidence * encoding["visible"][:, None]

    def match(self, sentences: Any, meaning: Any) -> Any:
        """[batch, sentences]: the cosine of each one's meaning with the video's."""
        # The text tower would take longer than all the rest. Its vector is nearly a sum of words'.
        said = unit(ops.sum(ops.take(self.word_meanings, sentences, 0), 2))
        return ops.sum(said * meaning[:, None], -1)

    def pool(self, inputs: dict[str, Any]) -> tuple[Any, Any, Any, Any]:
        """Returns unit frames, the chance that each is not blank, their weights, and their mean."""
        count = inputs["appearance_count"]
        frames = unit(without_padding(inputs["appearance"], count))
        centred = unit(frames - self.bridge.picture_centre)
        blankness = ops.max(ops.einsum("btw,kw->btk", centred, self.blanks), -1)
        visible = ops.sigmoid(_BLANK_SLOPE * (_BLANK_THRESHOLD - blankness))
        weights = (visible + 1e-3) * is_real(frames, count)  # A fade to black says nothing.
        mean = ops.sum(frames * weights[..., None], 1) / ops.sum(weights, 1, keepdims=True)
        return frames, visible, weights, mean

    def neighbours(self, meaning: Any, sharpness: float = _SHARPNESS) -> tuple[Any, Any, Any]:
        """The nearest memories' cosines, places and weights, [batch, neighbours] each."""
        likeness = ops.einsum("bw,mw->bm", meaning, self.nearest.vectors)
        likeness, nearest = ops.top_k(likeness, min(_NEIGHBOURS, likeness.shape[1]))
        return likeness, nearest, ops.softmax(sharpness * likeness)


def build(sizes: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Decoder]:
    decoder = tied_decoder(sizes, words, hinted=True)
    return GroundedEncoder(sizes, features, words), decoder


def tied_decoder(sizes: Architecture, words: int, hinted: bool) -> Decoder:
    """Returns a decoder that reads the video in both papers' ways, with tied embeddings."""
    return Decoder(
        words,
        sizes.embedding,
        sizes.units,
        sizes.layers,
        sizes.dropout,
        video_as_input=True,
        video_as_state=True,
        attention="attention" in sizes.parts,
        tied=True,
        hinted=hinted,
    )
