"""The two models that find the passages which bear on a text, used without importing Keras.

The embedder gives each text a vector. The reranker is truer and far slower: it reads a question and
a passage together. Both know only English.
"""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, in which the embedder is published.
import numpy as np
from tokenizers import Tokenizer

from pipeline.errors import CutlineError
from preprocessing.backbones.hub import HubModel
from preprocessing.backbones.weights import EMBEDDER, RERANKER
from preprocessing.runtime import lite
from preprocessing.vectors import unit

_REVISION = 1  # Of the networks' code.
_MOST_TOKENS = 256  # About 1,100 characters.
_WORD = re.compile(r"[^\W\d_]+")
# The words that are not tokens of their own are up to 15% of a talk in English, and over 25% in
# French or German. A short text may have a few more, for its names and terms.
_UNKNOWN_SHARE, _UNKNOWN_WORDS = 0.2, 2
# DeBERTa tells distances apart exactly up to the first, and by their logarithm up to the second.
_EXACT_DISTANCE, _LONGEST_DISTANCE = 128, 511


class Embedder:
    """Granite Embedding Small R2. Threads may share it."""

    def __init__(self) -> None:
        self._words = EMBEDDER.tensors("embeddings").rows("tok_embeddings.weight")
        self._tokenizer = _tokenizer(EMBEDDER)
        self._network = _converted("the embedder of passages", EMBEDDER, _text_encoder)

    def is_english(self, text: str) -> bool:
        """To the model, all texts in another language, and all nonsense, mean much the same."""
        words = _WORD.findall(text)
        unknown = len(words) - sum(map(self._is_known, words))
        return unknown < min(len(words) / 2, _UNKNOWN_SHARE * len(words) + _UNKNOWN_WORDS)

    def vectors(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Returns a unit vector for each text."""
        return _side_by_side(self._vector, texts)

    def _is_known(self, word: str) -> bool:
        tokens = (f"Ġ{spelling}" for spelling in (word, word.lower()))  # Ġ stands for a space.
        return word.isascii() and any(map(self._tokenizer.token_to_id, tokens))

    def _vector(self, text: str) -> np.ndarray:
        ids = self._tokenizer.encode(text).ids
        return unit(self._network(self._words(ids), np.arange(len(ids))[:, None]))


class Reranker:
    """Mixedbread's smallest reranker. Threads may share it."""

    def __init__(self) -> None:
        tensors = RERANKER.tensors("deberta")
        self._words = tensors.rows("embeddings.word_embeddings.weight")
        self._distances = tensors["encoder.rel_embeddings.weight"].astype(np.float32)
        self._tokenizer = _tokenizer(RERANKER)
        self._network = _converted("the reranker of passages", RERANKER, _pair_scorer)

    def logits(self, question: str, passages: Sequence[str]) -> list[float]:
        """Returns how well each passage answers the question, from about -4 to 4."""
        return _side_by_side(functools.partial(self._logit, question), passages)

    def _logit(self, question: str, passage: str) -> float:
        ids = self._tokenizer.encode(question, passage).ids
        places = np.arange(len(ids))
        buckets = _buckets(places[:, None] - places)
        reach = buckets.max()
        distances = self._distances[len(self._distances) // 2 + np.arange(-reach, reach + 1)]
        rows = places * len(distances) + reach
        cells = rows[:, None] + buckets, rows + buckets
        return float(self._network(self._words(ids), distances, *cells).item())


def _buckets(distances: np.ndarray) -> np.ndarray:
    beyond = np.log(np.abs(distances).clip(_EXACT_DISTANCE) / _EXACT_DISTANCE)
    steps = np.ceil(beyond / np.log(_LONGEST_DISTANCE / _EXACT_DISTANCE) * (_EXACT_DISTANCE - 1))
    exact = distances.clip(-_EXACT_DISTANCE, _EXACT_DISTANCE)
    buckets: np.ndarray = exact + np.sign(distances) * steps.astype(int)
    return buckets


def _tokenizer(published: HubModel) -> Tokenizer:
    file = published.file("tokenizer.json")
    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # The library raises no narrower class.
        raise CutlineError(f"{file}: not a whole tokenizer; fetch it again") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return tokenizer


def _converted(name: str, published: HubModel, make: lite.Make) -> Callable[..., Any]:
    """At this width, LiteRT is as fast as ONNX Runtime, and starts sooner."""
    key = published.digest(), _REVISION
    return lite.converted(name, key, make, threads=lite.threads_per_worker())


def _side_by_side(work: Callable[[str], Any], texts: Iterable[str]) -> list[Any]:
    with ThreadPoolExecutor(lite.workers()) as workers:
        return list(workers.map(work, texts))


def _text_encoder() -> tuple[Any, list[lite.Input]]:
    from preprocessing.backbones.modernbert import WIDTH, TextEncoder

    return TextEncoder(EMBEDDER), [((None, WIDTH), "float32"), ((None, 1), "float32")]


def _pair_scorer() -> tuple[Any, list[lite.Input]]:
    from preprocessing.backbones.deberta import WIDTH, PairScorer

    vectors, cells = ((None, WIDTH), "float32"), ((None, None), "int32")
    return PairScorer(RERANKER), [vectors, vectors, cells, cells]
