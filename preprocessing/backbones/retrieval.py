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
_EMBEDDED_TOKENS, _RERANKED_TOKENS = 256, 384  # At most. A minute of speech has about 250.
_START, _YES, _NO = 0, 4273, 150  # T5's tokens. An answer begins with the first.
# T5's layers are converted in parts, since that takes several times a part's size in memory.
_T5_PARTS = [range(first, first + 6) for first in range(0, 24, 6)]
_WORD = re.compile(r"[^\W\d_]+")
# The words that are not tokens of their own are up to 15% of a talk in English, and over 25% in
# French or German. A short text may have a few more, for its names and terms.
_UNKNOWN_SHARE, _UNKNOWN_WORDS = 0.2, 2


class Embedder:
    """Granite Embedding Small R2. Threads may share it."""

    def __init__(self) -> None:
        self._words = EMBEDDER.tensors("embeddings").rows("tok_embeddings.weight")
        self._tokenizer = _tokenizer(EMBEDDER, _EMBEDDED_TOKENS)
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
    """Flan-T5, asked whether a passage answers a question. Threads may share it."""

    def __init__(self) -> None:
        self._words = RERANKER.tensors("shared").rows("weight")
        first = RERANKER.tensors("encoder.block.0.layer.0.SelfAttention")
        self._biases = first["relative_attention_bias.weight"].T
        self._tokenizer = _tokenizer(RERANKER, _RERANKED_TOKENS)
        self._yes_less_no = np.subtract(*RERANKER.tensors("lm_head").rows("weight")([_YES, _NO]))
        self._encoder = _in_parts("encoder", _t5_encoder)
        self._decoder = _in_parts("decoder", _t5_decoder)

    def logits(self, question: str, passages: Sequence[str]) -> list[float]:
        """Returns the log odds of a yes for each passage, from about -5 to 5."""
        return _side_by_side(functools.partial(self._logit, question), passages)

    def _logit(self, question: str, passage: str) -> float:
        # Each is cut short by itself, and only the last keeps its end mark.
        asked = f'Does the passage above answer this question: "{question}"'
        *parts, last = map(self._tokenizer.encode, (passage, asked, "OPTIONS: - yes - no"))
        ids = [n for part in parts for n in part.ids[:-1]] + last.ids
        places = np.arange(len(ids))
        bias = self._biases[:, _buckets(places - places[:, None])]
        states, answer = self._words(ids), self._words([_START])
        for layers in self._encoder:
            states = layers(states, bias)
        for layers in self._decoder:
            answer = layers(answer, states)
        return float(answer[0] @ self._yes_less_no)


def _buckets(distances: np.ndarray) -> np.ndarray:
    """T5 tells distances apart exactly up to 8 tokens, and by their logarithm up to 128."""
    reach = np.abs(distances)
    rough = (8 + 2 * np.log2(reach.clip(8) / 8)).astype(int).clip(max=15)
    buckets: np.ndarray = np.where(reach < 8, reach, rough) + 16 * (distances > 0)
    return buckets


def _tokenizer(published: HubModel, most_tokens: int) -> Tokenizer:
    file = published.file("tokenizer.json")
    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # The library raises no narrower class.
        raise CutlineError(f"{file}: not a whole tokenizer; fetch it again") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    return tokenizer


def _converted(
    name: str, published: HubModel, make: lite.Make, is_wide: bool = False
) -> Callable[..., Any]:
    """For a narrow network, LiteRT is as fast as ONNX Runtime, and starts sooner."""
    key = published.digest(), _REVISION
    return lite.converted(
        name, key, make, is_transformer=is_wide, threads=lite.threads_per_worker()
    )


def _in_parts(half: str, make: Callable[[range], Any]) -> list[Callable[..., Any]]:
    return [
        _converted(
            f"part {n} of {len(_T5_PARTS)} of the reranker's {half}",
            RERANKER,
            functools.partial(make, layers),
            is_wide=True,
        )
        for n, layers in enumerate(_T5_PARTS, 1)
    ]


def _side_by_side(work: Callable[[str], Any], texts: Iterable[str]) -> list[Any]:
    with ThreadPoolExecutor(lite.workers()) as workers:
        return list(workers.map(work, texts))


def _text_encoder() -> tuple[Any, list[lite.Input]]:
    from preprocessing.backbones.modernbert import WIDTH, TextEncoder

    return TextEncoder(EMBEDDER), [((None, WIDTH), "float32"), ((None, 1), "float32")]


def _t5_encoder(layers: range) -> tuple[Any, list[lite.Input]]:
    from preprocessing.backbones.t5 import HEADS, WIDTH, Encoder

    return Encoder(RERANKER, layers), [((None, WIDTH), "float32"), ((HEADS, None, None), "float32")]


def _t5_decoder(layers: range) -> tuple[Any, list[lite.Input]]:
    from preprocessing.backbones.t5 import WIDTH, Decoder

    return Decoder(RERANKER, layers), [((1, WIDTH), "float32"), ((None, WIDTH), "float32")]
