"""The input pipeline: batches read from TFRecords by tf.data."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from preprocessing.records import Records, parse
from preprocessing.vocabulary import Vocabulary
from trainer.config import Recipe
from trainer.models import WITH_FIXED_ENCODER
from trainer.training.batches import Batches, Share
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
            order = np.concatenate([step.clips for step in steps])
            inputs = self._parsed(self._fetched(order).batch(len(steps[0].clips)))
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
        return Batches(tokens, self._recipe.training, self._places[2] if by_length else None)

    @functools.cached_property
    def _encoded(self) -> np.ndarray:
        assert self.encoder is not None
        return np.concatenate([self.encoder(batch)["video"] for batch in self.videos()])

    @functools.cached_property
    def _places(self) -> tuple[np.ndarray, ...]:
        """For each record: its file, the bytes before it, its own, and those after it."""
        files, before, sizes, after = [], [], [], []
        for shard in self._records.shards(self._split):
            own = [len(record) for record in tf.data.TFRecordDataset(shard).as_numpy_iterator()]
            ends = np.cumsum(np.array(own, np.int64) + _HEADER + _FOOTER) - _FOOTER
            files += [shard] * len(own)
            sizes += own
            before += list(ends - own)
            after += list(ends[-1:] + _FOOTER - ends)
        return np.array(files), *(np.array(x, np.int64) for x in (before, sizes, after))

    def _fetched(self, clips: np.ndarray) -> tf.data.Dataset:
        files, before, sizes, after = map(tf.constant, self._places)
        return tf.data.Dataset.from_tensor_slices(clips).flat_map(
            lambda n: tf.data.FixedLengthRecordDataset(
                files[n], sizes[n], before[n], after[n], buffer_size=sizes[n]
            )
        )

    def _parsed(self, batches: tf.data.Dataset) -> Iterator[Batch]:
        parsed = batches.map(lambda records: parse(records, self._records.spec, self._is_fixed))
        yield from parsed.prefetch(2).as_numpy_iterator()
