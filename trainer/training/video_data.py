"""The input pipeline: batches streamed from TFRecords by tf.data."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from preprocessing.records import Records, parse
from preprocessing.vocabulary import Vocabulary
from trainer.config import Recipe
from trainer.training.data import Batch, trimmed

_SHUFFLE_BUFFER, _VIDEOS_AT_ONCE = 1024, 64


class VideoData:
    """One split. An epoch shows each caption once, in groups that share a video."""

    def __init__(
        self,
        records: Records,
        split: str,
        captions: Mapping[str, Sequence[str]],
        vocabulary: Vocabulary,
        recipe: Recipe,
    ) -> None:
        self.ids = records.clips[split]
        self.references = [captions[clip] for clip in self.ids]
        self._records, self._split = records, split
        self._tokens = [vocabulary.encode(c, recipe.decoding.max_words) for c in self.references]
        sizes = np.array([len(tokens) for tokens in self._tokens], np.int64)
        self._group = min(recipe.training.captions_per_video, int(sizes.max(initial=1)))
        self._videos = max(1, recipe.training.batch // self._group)
        self._groups = -(-sizes // self._group)
        self.steps = -(-int(self._groups.sum()) // self._videos)

    def epoch(self, seed: Sequence[int]) -> Iterator[Batch]:
        rng = np.random.default_rng(seed)
        shuffled = [
            np.pad(rng.permutation(tokens), [[0, -len(tokens) % self._group], [0, 0]])
            for tokens in self._tokens
        ]
        groups = tf.constant(self._groups)

        def one_pass(turn: tf.Tensor) -> tf.data.Dataset:
            clips = self._records.serialized(self._split).enumerate()
            clips = clips.filter(lambda clip, _: groups[clip] > turn)
            return clips.map(lambda clip, record: (clip, record, turn))

        passes = tf.data.Dataset.from_tensor_slices(rng.permutation(int(self._groups.max())))
        stream = passes.flat_map(one_pass).shuffle(_SHUFFLE_BUFFER, int(rng.integers(1, 2**31)))
        for batch, turns in self._parsed(stream.batch(self._videos)):
            starts = zip(batch["clip"], turns * self._group, strict=True)
            tokens = np.stack([shuffled[clip][n : n + self._group] for clip, n in starts])
            yield {**batch, "tokens": trimmed(tokens)}

    def videos(self) -> Iterator[Batch]:
        clips = self._records.serialized(self._split).enumerate()
        stream = clips.map(lambda clip, record: (clip, record, 0)).batch(_VIDEOS_AT_ONCE)
        return (batch for batch, _ in self._parsed(stream))

    def _parsed(self, stream: tf.data.Dataset) -> Iterator[tuple[Batch, np.ndarray]]:
        def inputs(clip: tf.Tensor, serialized: tf.Tensor, turn: tf.Tensor) -> tuple[Batch, Batch]:
            return {**parse(serialized, self._records.spec), "clip": tf.cast(clip, tf.int32)}, turn

        yield from stream.map(inputs).prefetch(2).as_numpy_iterator()
