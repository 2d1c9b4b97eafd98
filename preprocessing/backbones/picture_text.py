"""Backbones that put pictures and sentences in one space, used without importing Keras."""

import functools
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.backbones import BACKBONES, load_backbone
from preprocessing.backbones.weights import SIGLIP, SIGLIP2, HubModel
from preprocessing.runtime import lite
from preprocessing.runtime.gpu import has_gpu
from preprocessing.video.sampling import pixels

_POSITIONS, _END = 64, 1
_MOST_WORKERS = 8  # Each holds its own copy of the weights, so more cores share a worker.
_ON_A_GPU_AT_ONCE = 32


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

    def begin(self, jpegs: Iterable[bytes]) -> Iterator[np.ndarray]:
        """Starts on each picture as it comes. The iterator waits for their vectors."""
        self.weights.file("model.safetensors")  # A download belongs where it can be interrupted.
        return _each(self, _image_tower, (pixels([jpeg]) for jpeg in jpegs))

    def sentences(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [texts, width]."""
        words = self.weights.tensors("text_model").rows("embeddings.token_embedding.weight")
        embedded = (words(self.tokens(text))[None] for text in texts)
        vectors: np.ndarray = np.stack([*_each(self, _text_tower, embedded)])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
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


def _each(backbone: PictureText, tower: Any, inputs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The tower's vector for each batch of one."""
    run = _runner(backbone, tower)
    if not has_gpu():
        return _workers().map(lambda x: run(x)[0], inputs)
    rows = list(inputs)
    starts = range(0, len(rows), _ON_A_GPU_AT_ONCE)
    return (v for n in starts for v in run(np.concatenate(rows[n : n + _ON_A_GPU_AT_ONCE])))


@functools.cache
def _runner(backbone: PictureText, tower: Any) -> Callable[[np.ndarray], Any]:
    if has_gpu():
        from preprocessing.runtime.graphs import compiled

        return compiled(tower(backbone)[0])
    return lite.converted(
        f"{backbone.name}'s {tower.__name__.strip('_').replace('_', ' ')}",
        backbone.weights.digest(),
        functools.partial(tower, backbone),
        in_8_bits=backbone.in_8_bits,
        threads=-(-lite.cores() // _MOST_WORKERS),
    )


@functools.cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(lite.cores(), _MOST_WORKERS))


@functools.cache
def _tokenizer(backbone: PictureText) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_file=str(backbone.weights.file(backbone.pieces)))


def _begin_with_siglip(jpegs: Iterable[bytes], in_8_bits: bool = False) -> Iterator[np.ndarray]:
    """What `siglip_onnx.begin` was."""
    return replace(PICTURE_TEXT["siglip"], in_8_bits=in_8_bits).begin(jpegs)
