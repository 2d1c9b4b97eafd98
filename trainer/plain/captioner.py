"""The plain style: the sentence that says most of what the frames support.

Each claim of the lexicon is scored by zero-shot classification over its tree. The best supported
subjects, claims and places are then joined into sentences, and those are ranked.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing import vectors
from preprocessing.text.vocabulary import PAD, UNKNOWN, Vocabulary
from trainer.config import Decoding
from trainer.decoding import IMPOSSIBLE
from trainer.layers.alignment import Bridge, unit
from trainer.models.captioner import Captioner, Inputs
from trainer.plain.lexicon import Tables

MAX_WORDS = 13
# How many of the best supported wordings of each kind are combined into sentences.
_CLAIMS = 28
_SUBJECTS = 5
_PLACES = 3

# The rest were chosen on the tuning clips that the model card lists.
_VIDEO_SHARE = 0.2  # Each frame is read with this share of the video's mean frame.
_TEXT_THRESHOLD = 0.18  # A frame with this cosine to the "text" axis is as likely text as not.
_TEXT_SLOPE = 80.0  # Log odds of being text, for each unit of that cosine.
_TEXT_BOOST = 6.0  # Added to the logits of claims about text, on a frame of text.
_BLANK_BOOST = 20.0  # The same for claims about blank frames.
# Logits for each unit of cosine, in the backbone's space and in the model's space of meanings.
_SCALES = {"claims": (80.0, 5.0), "who": (120.0, 8.0), "where": (100.0, 0.0)}
# The support at which a claim is as likely true as not, and how steeply its log odds rise.
_ODDS = {"claims": (0.15, 2.5), "anyone": (0.02, 2.0), "who": (0.14, 4.0), "where": (0.35, 4.0)}
# Footage that is like the training clips needs less support, since their phrases are evidence too.
_FAMILIAR_CLIPS = 8  # Familiarity is the mean cosine with this many nearest clips,
_USUAL_FAMILIARITY = 0.4  # less this,
_FAMILIARITY_SLOPE = 14.0  # and each unit of it adds this to a claim's log odds.
_NEIGHBOUR_SHARPNESS = 24.0  # Inverse temperature of the softmax over the nearest clips.
_LEAST_AGREEMENT = 0.01  # Added to CIDEr, so that a phrase that nobody used can still win.
# Weights in the logarithm of a sentence's merit. That of its agreement with people's phrases is 1.
_TRUTH_WEIGHT = 1.8  # Of the log of the chance that it is true.
_LENGTH_WEIGHT = 0.5  # Of the log of its number of words.
_BREADTH_WEIGHT = -0.17  # Of the log of how many narrower claims its claim covers.
_MATCH_WEIGHT = 1.5  # Of the cosine of its meaning with the video's.


class Tree:
    """One tree's tables, and the softmax over its probes.

    Args:
        name: Which tree of `tables`.
        scales: Of the cosine in the backbone's space, and of that in the model's meanings.
    """

    def __init__(
        self, tables: Tables, name: str, bridge: Bridge, scales: tuple[float, float]
    ) -> None:
        prefix = f"{name}."
        self.tables = {k.removeprefix(prefix): v for k, v in tables.items() if k.startswith(prefix)}
        self.probes = vectors.unit(self.tables["probes"].astype(np.float32))
        centred = self.probes - bridge.sentence_centre.numpy()
        meanings = vectors.unit(centred @ bridge.from_sentence.numpy())
        self._weights = np.concatenate([scales[0] * self.probes, scales[1] * meanings], 1).T

    def support(self, frames: Any, weights: Any, bias: Any = 0.0) -> Any:
        """[batch, wordings]: the probability of each one's claim and its special cases together.

        `frames` is what `in_context` gives, and `weights` [batch, time] sums to 1 for each video.
        It is the root mean square over frames, since what one shot shows clearly is in the video.
        """
        posterior = ops.softmax(ops.matmul(frames, self._weights) + bias)
        before = ops.pad(ops.cumsum(posterior, 2), [[0, 0], [0, 0], [1, 0]])
        first = self.tables["claim"]
        each = ops.take(before, self.tables["ends"][first], 2) - ops.take(before, first, 2)
        return ops.sqrt(ops.sum(each * each * weights[..., None], 1) + 1e-12)

    def at(self, part: str, rows: Any) -> Any:
        """A table's `rows`. Truth values come as 0 and 1."""
        table = self.tables[part]
        return ops.take(table.astype(np.int32) if table.dtype == bool else table, rows, 0)


def in_context(frames: Any, video: Any) -> Any:
    """`frames` [batch, time, width], each with a little of `video` [batch, width]."""
    return (1 - _VIDEO_SHARE) * frames + _VIDEO_SHARE * video[:, None]


def medium_bias(claims: Tree, frames: Any, visible: Any) -> Any:
    """[batch, time, claims]: favours text where a frame is text, and blanks where it is blank.

    The backbone reads, so a slide headed "Dogs" is nearly as like "a dog" as like "a slide".
    `frames` is unit vectors, and `visible` [batch, time] is near 0 for a blank one.
    """
    is_text, is_blank = claims.tables["is_text"], claims.tables["is_blank"]
    written, pictured = claims.probes[claims.tables["is_only_text"]], claims.probes[~is_text]
    axis = vectors.unit(written.mean(0) - pictured.mean(0))
    text = ops.sigmoid(_TEXT_SLOPE * (ops.sum(frames * axis, -1) - _TEXT_THRESHOLD))
    for_text = text[..., None] * (_TEXT_BOOST * is_text).astype(np.float32)
    return for_text + (1 - visible[..., None]) * (_BLANK_BOOST * is_blank).astype(np.float32)


class PlainCaptioner(keras.Layer):
    """A grounded model's plain style. It takes the model's encoder, and does without its decoder.

    A candidate is a subject, a claim and a place. Its merit is the chance that all three are true,
    times what it tells: more if it is long and narrow, if its words match the video's meaning,
    and if people said so of similar clips.

    Args:
        tables: As `make_tables` gives them.
        words: The words that it adds to the model's vocabulary.
    """

    def __init__(self, model: Captioner, tables: Tables, words: Sequence[str]) -> None:
        super().__init__()
        self.encoder, self._known = model.encoder, len(model.vocabulary)
        self.vocabulary = Vocabulary([*model.vocabulary.words, *words])
        self.claims, self.who, self.where = (
            Tree(tables, name, model.encoder.bridge, scales) for name, scales in _SCALES.items()
        )
        self.built = True

    def caption(self, inputs: Inputs, options: Decoding) -> tuple[Any, Any, Any]:
        """As `Captioner.caption`. The confidence is the chance that the best sentence is true."""
        frames, visible, weights, mean = self.encoder.pool(inputs)
        meaning = self.encoder.bridge(mean)
        likeness, nearest, nearness = self.encoder.neighbours(meaning, _NEIGHBOUR_SHARPNESS)
        familiar = _FAMILIARITY_SLOPE * (
            ops.mean(likeness[:, :_FAMILIAR_CLIPS], 1) - _USUAL_FAMILIARITY
        )

        seen = in_context(
            ops.concatenate([frames, self.encoder.bridge(frames)], -1),
            ops.concatenate([unit(mean), meaning], -1),
        )
        weights = weights / ops.sum(weights, 1, keepdims=True)
        support = {
            "claims": self.claims.support(seen, weights, medium_bias(self.claims, frames, visible)),
            "who": self.who.support(seen, weights),
            "where": self.where.support(seen, weights),
        }
        support["anyone"] = support["who"][:, :1]
        chances = {
            name: ops.sigmoid(slope * ops.log(support[name] / even) + familiar[:, None])
            for name, (even, slope) in _ODDS.items()
        }
        sentences, truth, breadth = self._candidates(chances)

        known = ops.where(sentences < self._known, sentences, UNKNOWN)
        agreement = self.encoder.phrasebook(known, nearest, nearness) + _LEAST_AGREEMENT
        length = ops.sum(ops.cast(sentences != PAD, "float32"), -1)
        match = self.encoder.match(known, meaning)
        detail = ops.exp(
            _LENGTH_WEIGHT * ops.log(length) + _BREADTH_WEIGHT * breadth + _MATCH_WEIGHT * match
        )
        merit = ops.power(truth, _TRUTH_WEIGHT) * agreement * detail
        return _ranked(sentences, merit, truth, options.beam)

    def _candidates(self, chances: dict[str, Any]) -> tuple[Any, Any, Any]:
        """Sentences [batch, candidates, MAX_WORDS], their chances of being true, and breadths.

        A combination that its claim does not allow has no chance.
        """
        needs_anyone = self.claims.tables["takes_who"].astype(np.float32)
        claims = chances["claims"] * (1 - needs_anyone * (1 - chances["anyone"]))
        truth, rows = ops.top_k(claims, _CLAIMS)
        subjects, is_plural, subject_truth = self._subjects(chances["who"], rows)
        places, place_truth = self._places(chances["where"], rows)
        forms = self.claims.at("words", rows)
        plural = is_plural[..., None]
        bodies = forms[:, :, None, 0] * (1 - plural) + forms[:, :, None, 1] * plural

        starts = ops.concatenate([subjects, bodies], -1)  # [batch, claims, subjects, words]
        words = ops.concatenate(
            [
                ops.tile(starts[:, :, :, None], (1, 1, 1, _PLACES + 1, 1)),
                ops.tile(places[:, None, None], (1, _CLAIMS, _SUBJECTS + 1, 1, 1)),
            ],
            -1,
        )
        each = (_SUBJECTS + 1) * (_PLACES + 1)
        truth = (truth[..., None] * subject_truth)[..., None] * place_truth[:, :, None]
        return (
            ops.reshape(_without_gaps(words), (-1, _CLAIMS * each, MAX_WORDS)),
            ops.reshape(truth, (-1, _CLAIMS * each)),
            ops.reshape(
                ops.tile(self.claims.at("breadth", rows)[..., None], (1, 1, each)),
                (-1, _CLAIMS * each),
            ),
        )

    def _subjects(self, chances: Any, rows: Any) -> tuple[Any, Any, Any]:
        """Words, number and truth, each [batch, claims, subjects, ...].

        The first subject adds nothing to its claim: "a person", "people", or none at all.
        """
        takes, several = (self.claims.at(f"takes_{n}", rows)[..., None] for n in ("who", "several"))
        truth, chosen = ops.top_k(chances[:, 1:], _SUBJECTS)
        chosen = ops.tile(chosen[:, None] + 1, (1, _CLAIMS, 1))
        default = several * int(self.who.tables["is_plural"].argmax())
        fits = takes * ops.cast(chosen != default, "int32")
        fits = fits * ops.maximum(self.who.at("is_plural", chosen), 1 - several)
        truth = truth[:, None] * ops.cast(fits, "float32")
        chosen = ops.concatenate([default, chosen], -1)
        words = ops.take(self.who.tables["words"][:, 0], chosen, 0) * takes[..., None]
        return words, self.who.at("is_plural", chosen), _prepend_ones(truth)

    def _places(self, chances: Any, rows: Any) -> tuple[Any, Any]:
        """Words [batch, places, words], and truth [batch, claims, places]. The first is none."""
        truth, chosen = ops.top_k(chances, _PLACES)
        words = ops.take(self.where.tables["words"][:, 0], chosen, 0)
        takes = ops.cast(self.claims.at("takes_where", rows), "float32")
        truth = takes[..., None] * truth[:, None]
        return ops.pad(words, [[0, 0], [1, 0], [0, 0]]), _prepend_ones(truth)


def _prepend_ones(x: Any) -> Any:
    return ops.concatenate([ops.ones_like(x[..., :1]), x], -1)


def _without_gaps(words: Any) -> Any:
    """[..., width] to [sentences, MAX_WORDS], with all padding at the end."""
    width = words.shape[-1]
    words = ops.reshape(words, (-1, width))
    earliness = ops.cast(words != PAD, "float32") * np.arange(width, 0, -1, dtype=np.float32)
    firsts = width * ops.arange(ops.shape(words)[0], dtype="int32")[:, None]
    return ops.take(ops.reshape(words, (-1,)), firsts + ops.top_k(earliness, MAX_WORDS)[1], 0)


def _ranked(sentences: Any, merit: Any, truth: Any, count: int) -> tuple[Any, Any, Any]:
    """The best `count` sentences, their merits, and the first's truth. Unused places are empty."""
    candidates = merit.shape[1]
    merit, order = ops.top_k(merit, min(count, candidates))
    rows = order + candidates * ops.arange(ops.shape(order)[0], dtype="int32")[:, None]
    best = ops.take(ops.reshape(sentences, (-1, MAX_WORDS)), rows, 0)
    best = best * ops.cast(merit > 0, "int32")[..., None]
    if spare := max(0, count - candidates):
        best = ops.pad(best, [[0, 0], [0, spare], [0, 0]])
        merit = ops.pad(merit, [[0, 0], [0, spare]])
    confidence = ops.take(ops.reshape(truth, (-1,)), rows[:, 0], 0)
    return best, ops.where(merit > 0, merit, IMPOSSIBLE), confidence
