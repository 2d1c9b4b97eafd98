"""The plain style: the sentence that tells most of what the frames support.

The lexicon's best claims are joined with a subject and with endings, such as a place. A sentence's
worth is the key facts that it can expect to tell, less a price for each that may be false.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from preprocessing.text.vocabulary import PAD, UNKNOWN
from trainer.config import Decoding
from trainer.decoding import IMPOSSIBLE, of_each_row
from trainer.models.captioner import Captioner, Inputs
from trainer.plain.evidence import Evidence, familiarity
from trainer.plain.lexicon import ENDINGS, TREES, Tables
from trainer.plain.taught import taught_sentences

MAX_WORDS = 24
_CLAIMS = 32  # Wordings that sentences are built on.
_FILLERS = 3  # Those of each slot that are tried.
_KEPT = 128  # Sentences, after each slot.
# The rest were chosen on the tuning clips that the model card lists. Worth is in key facts.
_PRICE = 0.75  # Of a false fact.
_FURTHER_FACT = 0.5  # The share of that for a claim's further facts, which may hold when it fails.
_LEAST_WORTH = 0.05  # Of an ending: one that tells less is padding.
_ANYONES_WORTH = 0.25  # What "a person" tells, which a surer subject must beat.
_NEIGHBOUR_SHARPNESS = 24.0  # Inverse temperature of the softmax over the nearest training clips.
# The CIDEr, from 0 to 1, that those clips' captions would give a sentence adds to its worth. Its
# weight is nothing at this familiarity, and rises at this slope.
_UNFAMILIAR, _AGREEMENT_SLOPE = 0.33, 170.0
_MATCH_WEIGHT = 3.0  # Of the cosine of its meaning with the video's.


class Sentences(NamedTuple):
    """Candidates, [batch, sentences] each. `words` has one more axis, with gaps of padding."""

    words: Any
    row: Any  # The wording of the claim that it is built on.
    is_plural: Any
    truth: Any  # The chance that all of it is true.
    worth: Any


class PlainCaptioner(keras.Layer):
    """The plain style of the packaged model, or of one that was fine-tuned from it.

    Args:
        tables: Those of `make_tables` and `calibration_tables`.
        words: The lexicon's.
    """

    def __init__(self, model: Captioner, tables: Tables, words: Sequence[str]) -> None:
        super().__init__()
        self.model, self._evidence = model, Evidence(model.encoder, tables)
        self.vocabulary = model.vocabulary.including(words)
        ids = {word: n for n, word in enumerate(self.vocabulary.words)}
        self._words = np.array([PAD, *(ids[word] for word in words)], np.int32)[tables["words"]]
        self._lengths = (self._words[:, 0] != PAD).sum(1)
        self._claim, self._takes, self._is_plural = (
            tables[name].astype(np.int32) for name in ("claim", "takes", "is_plural")
        )
        self._price = _PRICE * (1 + _FURTHER_FACT * (tables["facts"].astype(np.float32) - 1))
        starts = np.searchsorted(self._claim, tables["firsts"]).tolist()
        self._rows = dict(zip(TREES, map(slice, starts, starts[1:]), strict=True))
        self.built = True

    def caption(self, inputs: Inputs, options: Decoding) -> tuple[Any, Any, Any]:
        """As `Captioner.caption`. The confidence is the chance that the best sentence is true."""
        measures = self._evidence.measure(inputs)
        words, truth, worth = self._compose(*self._evidence.judge(measures))
        worth = self._in_peoples_words(words, worth, measures.meaning)
        if self.model.architecture.taught:
            said, *judged = taught_sentences(self.model, inputs, options)
            width = max(MAX_WORDS, options.max_words)
            pairs = zip(
                (_widened(words, width), truth, worth),
                (_widened(said, width), *judged),
                strict=True,
            )
            words, truth, worth = (ops.concatenate(pair, 1) for pair in pairs)
        return _ranked(words, truth, worth, options.beam)

    def _in_peoples_words(self, words: Any, worth: Any, meaning: Any) -> Any:
        """Favours the sentences that people said of like clips. The best worth stays as it was."""
        encoder = self.model.encoder
        likeness, nearest, nearness = encoder.neighbours(meaning, _NEIGHBOUR_SHARPNESS)
        known = ops.where(words < len(self.model.vocabulary), words, UNKNOWN)
        trust = _AGREEMENT_SLOPE * ops.relu(familiarity(likeness) - _UNFAMILIAR)
        favoured = worth + trust * encoder.phrasebook(known, nearest, nearness)
        favoured += _MATCH_WEIGHT * encoder.match(known, meaning)
        return favoured - ops.max(favoured, 1, keepdims=True) + ops.max(worth, 1, keepdims=True)

    def _compose(self, chances: Any, told: Any) -> tuple[Any, Any, Any]:
        """The best sentences' words [batch, sentences, MAX_WORDS], truth and worth."""
        worths = told - self._price * (1 - chances)
        chances, worths = (ops.take(x, self._claim, 1) for x in (chances, worths))
        worth, row = ops.top_k(worths[:, self._rows["claims"]], _CLAIMS)
        nothing = ops.zeros_like(row)[..., None]
        is_plural = ops.take(self._is_plural, row)
        sentences = Sentences(nothing, row, is_plural, of_each_row(chances, row), worth)

        sentences = self._with_subjects(sentences, chances, worths)
        sentences = _extended(sentences, self._spelled(sentences.row, sentences.is_plural))
        for slot in ENDINGS:
            sentences = self._with_endings(sentences, slot, chances, worths)
        return _without_gaps(sentences.words), sentences.truth, sentences.worth

    def _with_subjects(self, claims: Sentences, chances: Any, worths: Any) -> Sentences:
        """A claim about people begins with "a person" or "people", or with a narrower subject."""
        rows = self._rows["who"]
        one, several = rows.start, rows.start + int(self._is_plural[rows].argmax())
        takes = ops.take(self._takes[:, TREES.index("who")], claims.row)
        is_usual = (np.arange(len(self._claim)) == one).astype(np.float32)
        worths = worths - _ANYONES_WORTH + IMPOSSIBLE * is_usual
        fillers = self._fillers("who", worths)
        is_plural = ops.take(self._is_plural, fillers)[:, None]
        fits = takes[..., None] * ops.maximum(is_plural, 1 - claims.is_plural[..., None])
        usual = ops.where(claims.is_plural > 0, several, one)[..., None]
        subjects = ops.concatenate([usual, fillers[:, None] + 0 * usual], -1)
        branches = _branched(
            claims, fits, of_each_row(chances, fillers), of_each_row(worths, fillers)
        )
        subjects = ops.reshape(subjects, (-1, branches.row.shape[1]))
        takes = ops.take(self._takes[:, TREES.index("who")], branches.row)
        words = ops.take(self._words[:, 0], subjects, 0) * takes[..., None]
        return branches._replace(words=words, is_plural=ops.take(self._is_plural, subjects))

    def _with_endings(
        self, sentences: Sentences, slot: str, chances: Any, worths: Any
    ) -> Sentences:
        fillers = self._fillers(slot, worths)
        # An ending may not name again what the sentence has named: "a boat on a boat".
        last_words = self._words[np.arange(len(self._words)), 0, self._lengths - 1]
        nouns = ops.take(last_words, fillers)[:, None, :, None]
        repeats = ops.max(ops.cast(sentences.words[:, :, None] == nouns, "int32"), -1)
        fits = ops.take(self._takes[:, TREES.index(slot)], sentences.row)[..., None] * (1 - repeats)
        gains = of_each_row(worths, fillers) - _LEAST_WORTH
        branches = _branched(sentences, fits, of_each_row(chances, fillers), gains)

        endings = ops.tile(ops.pad(fillers, [[0, 0], [1, 0]]), (1, sentences.row.shape[1]))
        is_filled = np.tile(np.arange(_FILLERS + 1) > 0, sentences.row.shape[1]).astype(np.int32)
        longest = self._lengths[self._rows[slot]].max()
        words = self._spelled(endings, branches.is_plural)[..., :longest] * is_filled[:, None]
        order = ops.top_k(branches.worth, _KEPT)[1]
        return Sentences(*(of_each_row(x, order) for x in _extended(branches, words)))

    def _fillers(self, slot: str, worths: Any) -> Any:
        """[batch, _FILLERS]: the slot's wordings that are worth most. A small slot repeats one."""
        rows = self._rows[slot]
        best = ops.top_k(worths[:, rows], min(_FILLERS, rows.stop - rows.start))[1]
        return rows.start + ops.take(best, np.arange(_FILLERS, dtype=np.int32) % best.shape[1], 1)

    def _spelled(self, rows: Any, is_plural: Any) -> Any:
        return ops.take(self._words.reshape(-1, self._words.shape[-1]), 2 * rows + is_plural, 0)


def _branched(sentences: Sentences, fits: Any, truth: Any, worth: Any) -> Sentences:
    """Each sentence as it is, and then again with the truth and worth of each filler.

    `fits` is [batch, sentences, fillers], and the other two [batch, fillers].
    """
    worth = worth[:, None] + IMPOSSIBLE * ops.cast(1 - fits, "float32")
    worth = sentences.worth[..., None] + ops.pad(worth, [[0, 0], [0, 0], [1, 0]])
    truth = sentences.truth[..., None] * (1 + ops.pad(truth - 1, [[0, 0], [1, 0]]))[:, None]
    count = sentences.row.shape[1] * (_FILLERS + 1)
    parents = np.arange(count, dtype=np.int32) // (_FILLERS + 1)
    words, row, is_plural = (ops.take(x, parents, 1) for x in sentences[:3])
    return Sentences(
        words, row, is_plural, ops.reshape(truth, (-1, count)), ops.reshape(worth, (-1, count))
    )


def _extended(sentences: Sentences, words: Any) -> Sentences:
    return sentences._replace(words=ops.concatenate([sentences.words, words], -1))


def _without_gaps(words: Any) -> Any:
    """[batch, sentences, any] to [batch, sentences, MAX_WORDS], with all padding at the end."""
    _, count, width = words.shape
    words = ops.reshape(words, (-1, width))
    earliness = ops.cast(words != PAD, "float32") * np.arange(width, 0, -1, dtype=np.float32)
    return ops.reshape(
        of_each_row(words, ops.top_k(earliness, MAX_WORDS)[1]), (-1, count, MAX_WORDS)
    )


def _widened(words: Any, width: int) -> Any:
    return ops.pad(words, [[0, 0], [0, 0], [0, width - words.shape[-1]]])


def _ranked(words: Any, truth: Any, worth: Any, count: int) -> tuple[Any, Any, Any]:
    """The best `count` different sentences, their worth, and the first's truth."""
    candidates = worth.shape[1]
    worth, order = ops.top_k(worth, candidates)
    words = of_each_row(words, order)
    differences = ops.sum(ops.abs(words[:, :, None] - words[:, None]), -1)
    said_before = ops.cast(differences == 0, "float32") * np.tri(candidates, k=-1, dtype=np.float32)
    worth, kept = ops.top_k(worth + IMPOSSIBLE * ops.max(said_before, 2), min(count, candidates))
    is_real, spare = worth > IMPOSSIBLE / 2, max(0, count - candidates)
    words = of_each_row(words, kept) * ops.cast(is_real, "int32")[..., None]
    scores = ops.pad(ops.where(is_real, ops.exp(worth), 0.0), [[0, 0], [0, spare]])
    return (
        ops.pad(words, [[0, 0], [0, spare], [0, 0]]),
        ops.where(scores > 0, scores, IMPOSSIBLE),
        of_each_row(truth, order)[:, 0],
    )
