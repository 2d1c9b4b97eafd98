"""The input pipeline: batches read from TFRecords by tf.data."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from preprocessing.records.cloud_storage import is_address
from preprocessing.records.shards import Records, parse
from preprocessing.text.vocabulary import Tokenizer
from trainer.config import Recipe
from trainer.models import WITH_FIXED_ENCODER
from trainer.training.batches import Batch, Batches, Share, for_captioning

_HEADER, _FOOTER = 12, 4  # Bytes around each record of a TFRecord file.


class VideoData:
    """One split. Records are fetched by their offsets, so memory holds no shuffle buffer."""

    def __init__(
        self,
        records: Records,
        split: str,
        captions: Mapping[str, Sequence[str]],
        vocabulary: Tokenizer,
        recipe: Recipe,
        share: Share | None = None,
    ) -> None:
        self.ids = records.clips[split]
        self.references = [captions[clip] for clip in self.ids]
        self.encoder: Callable[[Batch], Batch] | None = None
        """If set, each video goes through it once, and batches hold only the result."""
        self._records, self._split, self._share = records, split, share or Share()
        self._vocabulary, self._recipe = vocabulary, recipe
        self._is_fixed = recipe.architecture.model in WITH_FIXED_ENCODER

    @property
    def steps(self) -> int:
        return self._batches.steps

    def epoch(self, seed: Sequence[int]) -> Iterator[Batch]:
        steps = self._batches.epoch(seed, self._share)
        if self.encoder:
            inputs: Iterator[Batch] = ({"video": self._encoded[step.clips]} for step in steps)
        else:
            inputs = self._parsed(self._fetched([step.clips for step in steps]))
        for step, batch in zip(steps, inputs, strict=True):
            words = np.full(len(step.clips), step.words, np.float32)
            yield {**batch, "clip": np.int32(step.clips), "tokens": step.tokens, "divisor": words}

    def videos(self) -> Iterator[Batch]:
        groups = for_captioning(self._sizes)
        for clips, batch in zip(groups, self._parsed(self._fetched(groups)), strict=True):
            yield {**batch, "clip": clips}

    @functools.cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([size for *_, size in self._places])

    @functools.cached_property
    def _batches(self) -> Batches:
        max_words = self._recipe.decoding.max_words
        tokens = [self._vocabulary.encode(captions, max_words) for captions in self.references]
        by_length = self._recipe.training.buckets and not self._is_fixed
        return Batches(tokens, self._recipe.training, self._sizes if by_length else None)

    @functools.cached_property
    def _encoded(self) -> np.ndarray:
        assert self.encoder is not None
        clips, vectors = zip(
            *((b["clip"], self.encoder(b)["video"]) for b in self.videos()), strict=True
        )
        return np.concatenate(vectors)[np.argsort(np.concatenate(clips))]

    @functools.cached_property
    def _places(self) -> list[tuple[str, int, int]]:
        """Each record's file, offset and size."""
        places = []
        for shard in self._records.shards(self._split):
            offset = _HEADER
            for record in tf.data.TFRecordDataset(shard).as_numpy_iterator():
                places.append((shard, offset, len(record)))
                offset += len(record) + _FOOTER + _HEADER
        return places

    def _fetched(self, groups: Sequence[np.ndarray]) -> tf.data.Dataset:
        """tf.data's own readers can only scan a file, and take a millisecond to start on one."""

        def record(shard: str, offset: int, size: int) -> bytes:
            # A GFile reads half a megabyte ahead, which local files need not pay for.
            with (tf.io.gfile.GFile if is_address(shard) else open)(shard, "rb") as file:
                file.seek(offset)
                return bytes(file.read(size))

        def batches() -> Iterator[np.ndarray]:
            for clips in groups:
                yield np.array([record(*self._places[clip]) for clip in clips], object)

        signature = tf.TensorSpec((None,), tf.string)
        return tf.data.Dataset.from_generator(batches, output_signature=signature)

    def _parsed(self, batches: tf.data.Dataset) -> Iterator[Batch]:
        spec, codes = self._records.spec, self._is_fixed
        read = tf.autograph.experimental.do_not_convert(lambda batch: parse(batch, spec, codes))
        yield from batches.map(read).prefetch(2).as_numpy_iterator()
