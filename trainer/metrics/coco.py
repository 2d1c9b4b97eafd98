"""Every score that Cutline reports: pycocoevalcap's BLEU-4, METEOR and ROUGE-L, and CIDEr-D."""

import functools
import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from preprocessing.text.words import spelled_words
from trainer.metrics import java
from trainer.metrics.cider import Cider

log = logging.getLogger("cutline")
METRICS = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
Captions = Mapping[str, Sequence[str]]


class Scorer:
    """Scores, times 100, of the predicted clips. CIDEr's frequencies come from all references."""

    def __init__(self) -> None:
        self.tokenizer = "ptb" if java.has_java() else "nltk"
        self._tokens: dict[str, str] = {}
        self._ciders: dict[str, Cider] = {}

    def scores(self, predictions: Mapping[str, str], references: Captions) -> dict[str, Any]:
        if not predictions:
            return {**dict.fromkeys(METRICS), "clips": 0, "tokenizer": self.tokenizer}
        meteor = self._meteor  # It loads its tables while the others are computed.
        cider = self.cider_by_clip(predictions, references)
        said = self._tokenised({clip: [caption] for clip, caption in predictions.items()})
        truth = self._tokenised({clip: references[clip] for clip in predictions})
        bleu, rouge = _bleu(truth, said), Rouge().compute_score(truth, said)
        try:
            meteor_score = 100 * meteor.compute_score(truth, said)[0] if meteor else None
        except (OSError, ValueError) as error:
            raise CutlineError("METEOR's Java process died; it needs 2 GB of memory") from error
        return {
            "BLEU-4": 100 * bleu,
            "METEOR": meteor_score,
            "ROUGE-L": 100 * float(rouge[0]),
            "CIDEr": sum(cider.values()) / len(cider),
            "clips": len(predictions),
            "tokenizer": self.tokenizer,
        }

    def cider_by_clip(
        self, predictions: Mapping[str, str], references: Captions
    ) -> dict[str, float]:
        said = self._tokenised({clip: [caption] for clip, caption in predictions.items()})
        truth = self._tokenised(references)
        key = fingerprint(truth)
        if key not in self._ciders:
            self._ciders[key] = Cider([[text.split() for text in own] for own in truth.values()])
        cider, places = self._ciders[key], {clip: n for n, clip in enumerate(truth)}
        return {clip: cider.score(places[clip], text.split()) for clip, (text,) in said.items()}

    @functools.cached_property
    def _meteor(self) -> java.Meteor | None:
        if self.tokenizer == "ptb":
            return java.Meteor()
        log.warning("warning: METEOR needs Java, so it is null: %s", java.INSTALL)
        return None

    def _tokenised(self, captions: Captions) -> dict[str, list[str]]:
        every = itertools.chain.from_iterable(captions.values())
        if new := [caption for caption in dict.fromkeys(every) if caption not in self._tokens]:
            # Line breaks and "|||" are the Java programs' separators.
            lines = [" ".join(caption.replace("|||", " ").split()) for caption in new]
            split = java.ptb_tokens if self.tokenizer == "ptb" else _nltk_tokens
            for caption, tokens in zip(new, split(lines), strict=True):
                self._tokens[caption] = " ".join(t for t in tokens if t not in PUNCTUATIONS)
        return {clip: [self._tokens[caption] for caption in own] for clip, own in captions.items()}


def _bleu(truth: Captions, said: Captions) -> float:
    """As its `Bleu` does, but keeping only each clip's totals, not its references' n-grams."""
    scorer = BleuScorer(n=4)
    for clip, (caption,) in said.items():
        scorer.cook_append(caption, truth[clip])
        scorer.crefs[-1] = None
    return float(scorer.compute_score(option="closest")[0][3])


def _nltk_tokens(lines: Sequence[str]) -> list[list[str]]:
    from nltk.tokenize import TreebankWordTokenizer

    tokenizer = TreebankWordTokenizer()
    # Given a whole caption, it would leave all but the last full stop on their words.
    return [tokenizer.tokenize(" ".join(spelled_words(line))) for line in lines]


def describe(scores: Mapping[str, Any]) -> str:
    """Scores as one line."""
    figures = (f"{m} {'n/a' if scores[m] is None else format(scores[m], '.2f')}" for m in METRICS)
    return f"{'  '.join(figures)}  ({scores['clips']} clips, {scores['tokenizer']} tokenizer)"
