"""The input pipeline: batches read from TFRecords by tf.data."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from preprocessing.records import Records, parse
from preprocessing.remote import is_address
from preprocessing.vocabulary import Vocabulary
from trainer.config import Recipe
from trainer.models import WITH_FIXED_ENCODER
from trainer.training.batches import Batches, Share, Step
from trainer.training.data import Batch

_VIDEOS_AT_ONCE = 64
_HEADER, _FOOTER = 12, 4  # Bytes around each record of a TFRecord file.


class VideoData:
    """One split. Records are fetched by their offsets, so memory holds no shuffle buffer."""

    def __init__(
        self,
        records: Records,
        split: str,
        captions: Mapping[str, Sequence[str]],
        vocabulary: Vocabulary,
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
            inputs = self._parsed(self._fetched(steps))
        for step, batch in zip(steps, inputs, strict=True):
            words = np.full(len(step.clips), step.words, np.float32)
            yield {**batch, "clip": np.int32(step.clips), "tokens": step.tokens, "divisor": words}

    def videos(self) -> Iterator[Batch]:
        batches = self._parsed(self._records.serialized(self._split).batch(_VIDEOS_AT_ONCE))
        for start, batch in zip(range(0, len(self.ids), _VIDEOS_AT_ONCE), batches, strict=True):
            end = min(start + _VIDEOS_AT_ONCE, len(self.ids))
            yield {**batch, "clip": np.arange(start, end, dtype=np.int32)}

    @functools.cached_property
    def _batches(self) -> Batches:
        max_words = self._recipe.decoding.max_words
        tokens = [self._vocabulary.encode(own, max_words) for own in self.references]
        by_length = self._recipe.training.buckets and not self._is_fixed
        sizes = np.array([size for *_, size in self._places]) if by_length else None
        return Batches(tokens, self._recipe.training, sizes)

    @functools.cached_property
    def _encoded(self) -> np.ndarray:
        assert self.encoder is not None
        return np.concatenate([self.encoder(batch)["video"] for batch in self.videos()])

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

    def _fetched(self, steps: Sequence[Step]) -> tf.data.Dataset:
        """tf.data's own readers can only scan a file, and take a millisecond to start on one."""

        def record(shard: str, offset: int, size: int) -> bytes:
            # A GFile reads half a megabyte ahead, which local files need not pay for.
            with (tf.io.gfile.GFile if is_address(shard) else open)(shard, "rb") as file:
                file.seek(offset)
                return bytes(file.read(size))

        def batches() -> Iterator[np.ndarray]:
            for step in steps:
                yield np.array([record(*self._places[clip]) for clip in step.clips], object)

        signature = tf.TensorSpec((None,), tf.string)
        return tf.data.Dataset.from_generator(batches, output_signature=signature)

    def _parsed(self, batches: tf.data.Dataset) -> Iterator[Batch]:
        spec, codes = self._records.spec, self._is_fixed
        read = tf.autograph.experimental.do_not_convert(lambda batch: parse(batch, spec, codes))
        yield from batches.map(read).prefetch(2).as_numpy_iterator()
