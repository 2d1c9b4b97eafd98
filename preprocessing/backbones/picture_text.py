"""Backbones that put pictures and sentences in one space, used without importing Keras."""

import functools
import itertools
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.errors import CutlineError
from pipeline.parallel import prefetched
from preprocessing.backbones import BACKBONES, load_backbone
from preprocessing.backbones.hub import HubModel
from preprocessing.backbones.weights import SIGLIP, SIGLIP2
from preprocessing.runtime import lite
from preprocessing.runtime.gpu import Runtime
from preprocessing.vectors import unit
from preprocessing.video.sampling import pixels

_POSITIONS = 64  # Tokens in a sentence, with padding.
_END = 1  # The id of the token that ends one.
_CONVERSION = 2  # Raise it to have the towers converted again.
_BATCH = {"cpu": 1, "gpu": 32}


@dataclass(frozen=True)
class PictureText:
    """A SigLIP checkpoint's two towers.

    Attributes:
        name: Its key in BACKBONES.
        pieces: The file of its SentencePiece tokenizer.
        padding: The id that fills a sentence up to 64 tokens.
        unread: The characters that its training text had none of.
        in_8_bits: Whether a CPU multiplies in integers, which is over three times as fast.
    """

    name: str
    weights: HubModel
    pieces: str
    padding: int
    unread: str
    in_8_bits: bool

    def identity(self) -> str:
        """Equal only where vectors can be compared."""
        return f"{self.name}:{self.weights.digest()}"

    def pictures(self, jpegs: Iterable[bytes]) -> np.ndarray:
        """[pictures, width], for JPEGs of the backbone's size."""
        return np.stack([*self.begin(jpegs)])

    def begin(self, jpegs: Iterable[bytes], runtime: Runtime | None = None) -> Iterator[np.ndarray]:
        """Yields each picture's vector, while the next few are encoded.

        Args:
            runtime: In place of this machine's, in the precision of `in_8_bits`.
        """
        inputs = (pixels([jpeg]) for jpeg in jpegs)
        return _encoded(self, _image_tower, runtime or Runtime.here(self.in_8_bits), inputs)

    def sentences(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [texts, width]."""
        words = self.weights.tensors("text_model").rows("embeddings.token_embedding.weight")
        embedded = (words(self.tokens(text))[None] for text in texts)
        runtime = Runtime.here(self.in_8_bits)
        vectors: np.ndarray = np.stack([*_encoded(self, _text_tower, runtime, embedded)])
        vectors = unit(vectors)
        return vectors

    def tokens(self, text: str) -> list[int]:
        plain = text.lower().translate(str.maketrans("", "", self.unread))
        plain = plain.encode(errors="replace").decode()  # An argument may hold lone surrogates.
        ids = [*_tokenizer(self).encode(plain)[: _POSITIONS - 1], _END]
        return ids + [self.padding] * (_POSITIONS - len(ids))


PICTURE_TEXT = {
    "siglip": PictureText("siglip", SIGLIP, "spiece.model", _END, string.punctuation, False),
    "siglip2": PictureText("siglip2", SIGLIP2, "tokenizer.model", 0, "", True),
}


def picture_text(name: str) -> PictureText:
    if name not in PICTURE_TEXT:
        raise CutlineError(f"the backbone {name} reads no text; {' and '.join(PICTURE_TEXT)} do")
    return PICTURE_TEXT[name]


def _image_tower(backbone: PictureText) -> tuple[Any, list[lite.Input]]:
    size = BACKBONES[backbone.name].size
    return load_backbone(backbone.name), [((1, size, size, 3), "float32")]


def _text_tower(backbone: PictureText) -> tuple[Any, list[lite.Input]]:
    """The table of words stays outside: it is most of the checkpoint, and a text needs 64 rows."""
    from preprocessing.backbones.siglip import WIDTH, SentenceEncoder

    return SentenceEncoder(backbone.weights), [((1, _POSITIONS, WIDTH), "float32")]


def _encoded(
    backbone: PictureText, tower: Any, runtime: Runtime, inputs: Iterator[np.ndarray]
) -> Iterator[np.ndarray]:
    """Yields the tower's vector for each input, which is a batch of one."""
    batches = iter(lambda: list(itertools.islice(inputs, _BATCH[runtime.device])), [])
    # The first call of `_network` downloads and converts, so it is made on the caller's thread,
    # where it can be interrupted, and only once there is an input.
    calls = ((_network(backbone, tower, runtime), np.concatenate(rows)) for rows in batches)
    workers = lite.workers() if runtime.device == "cpu" else 1
    for vectors in prefetched(lambda call: call[0](call[1]), calls, _pool(workers), 3 * workers):
        yield from vectors


@functools.cache
def _network(backbone: PictureText, tower: Any, runtime: Runtime) -> Callable[[np.ndarray], Any]:
    if runtime.device == "gpu":
        from preprocessing.runtime.graphs import compiled

        return compiled(tower(backbone)[0])
    return lite.converted(
        f"{backbone.name}'s {tower.__name__.strip('_').replace('_', ' ')}",
        [BACKBONES[backbone.name].identity(), _CONVERSION],
        functools.partial(tower, backbone),
        in_8_bits=runtime.in_8_bits,
        is_transformer=True,
        threads=lite.threads_per_worker(),
    )


@functools.cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, "encode")


@functools.cache
def _tokenizer(backbone: PictureText) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_file=str(backbone.weights.file(backbone.pieces)))
