"""Batches: what the training loop needs of its data, and which clips and captions share one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from trainer.config import Training

Batch = dict[str, Any]
_BATCHES_SORTED_TOGETHER = 64  # By caption length. More would save padding, and shuffle less.
_LENGTH_CLASSES = 4  # Within each, videos are sorted by their length.
_VIDEOS_AT_ONCE = 128  # In captioning.
_BYTES_AT_ONCE = 160 << 20


class Data(Protocol):
    """A batch holds a captioner's inputs and `clip`: each video's place in `references`."""

    @property
    def steps(self) -> int:
        """Batches in an epoch."""

    @property
    def references(self) -> Sequence[Sequence[str]]:
        """Every clip's captions."""

    def epoch(self, seed: Sequence[int]) -> Iterator[Batch]:
        """Shuffled batches with `tokens`. The same seed gives the same batches."""

    def videos(self) -> Iterator[Batch]:
        """Every video once, without captions."""


def trimmed(tokens: np.ndarray) -> np.ndarray:
    """`tokens` [videos, captions, length] without the padding that all its captions share."""
    return tokens[..., : max(2, int((tokens > 0).sum(-1).max()))]


def for_captioning(sizes: np.ndarray) -> list[np.ndarray]:
    """The clips in batches of like `sizes`, in bytes, that are small once they are padded."""
    batches: list[list[int]] = []
    for clip in np.argsort(sizes, kind="stable"):
        if not batches or len(batches[-1]) >= min(_VIDEOS_AT_ONCE, _BYTES_AT_ONCE // sizes[clip]):
            batches.append([])
        batches[-1].append(clip)
    return [np.array(batch, np.int32) for batch in batches]


@dataclass(frozen=True)
class Share:
    """This process's part of each batch: it is worker `index`, and all have `replicas` in all."""

    index: int = 0
    workers: int = 1
    replicas: int = 1


@dataclass(frozen=True)
class Step:
    """`tokens` is [videos, captions, length]; `words` is what the summed loss is divided by."""

    clips: np.ndarray
    tokens: np.ndarray
    words: float


class Batches:
    """An epoch shows each caption once, in groups that share a video.

    Args:
        tokens: Each clip's captions, [captions, length].
        frames: Numbers that order the clips by length, if a longer clip costs more to encode.
    """

    def __init__(
        self, tokens: Sequence[np.ndarray], training: Training, frames: np.ndarray | None
    ) -> None:
        self._tokens, self._frames, self._buckets = tokens, frames, training.buckets
        sizes = np.array([len(captions) for captions in tokens], np.int64)
        self._group = min(training.captions_per_video, int(sizes.max(initial=1)))
        self._groups = -(-sizes // self._group)
        # A clip's last group is short, so it takes more groups to fill a batch.
        self._videos = max(1, int(training.batch * self._groups.sum() // max(sizes.sum(), 1)))
        self.steps = -(-int(self._groups.sum()) // self._videos)

    def epoch(self, seed: Sequence[int], share: Share) -> list[Step]:
        rng = np.random.default_rng(seed)
        groups = np.concatenate([self._grouped(rng, clip) for clip in self._tokens])
        clips = np.repeat(np.arange(len(self._tokens)), self._groups)
        order = rng.permutation(len(groups))
        if self._buckets:
            order = self._bucketed(rng, order, (groups > 0).sum(-1).max(-1), clips)
        # With buckets, a mean over each batch's own words would weigh short captions more.
        usual = np.count_nonzero(groups) / self.steps
        steps = []
        for rows in np.split(order, range(self._videos, len(order), self._videos)):
            words = usual if self._buckets else np.count_nonzero(groups[rows])
            spare = -len(rows) % share.replicas  # Blank rows count for nothing.
            this_worker = slice(share.index, None, share.workers)
            tokens = np.pad(groups[rows], [[0, spare], [0, 0], [0, 0]])[this_worker]
            videos = np.pad(clips[rows], [0, spare], "edge")[this_worker]
            steps.append(Step(videos, trimmed(tokens).copy(), float(words)))
        return steps

    def _grouped(self, rng: np.random.Generator, tokens: np.ndarray) -> np.ndarray:
        tokens = rng.permutation(tokens)
        if self._buckets:  # Longest first, so that it is the short group that has blank rows.
            tokens = tokens[np.argsort(-np.count_nonzero(tokens, 1), kind="stable")]
        spare = np.zeros((-len(tokens) % self._group, tokens.shape[1]), tokens.dtype)
        return np.concatenate([tokens, spare]).reshape(-1, self._group, tokens.shape[1])

    def _bucketed(
        self, rng: np.random.Generator, order: np.ndarray, lengths: np.ndarray, clips: np.ndarray
    ) -> np.ndarray:
        """`order` with each batch's captions, and its videos, of about one length."""
        whole = len(order) - len(order) % self._videos
        window = _BATCHES_SORTED_TOGETHER * self._videos
        batches = []
        for rows in np.split(order[:whole], range(window, whole, window)):
            rows = rows[np.argsort(lengths[rows], kind="stable")].reshape(-1, self._videos)
            for alike in np.array_split(rows, _LENGTH_CLASSES):
                if self._frames is not None:
                    by_frames = np.argsort(self._frames[clips[alike.ravel()]], kind="stable")
                    alike = alike.ravel()[by_frames].reshape(alike.shape)
                batches.append(alike)
        return np.concatenate([rng.permutation(np.concatenate(batches)).ravel(), order[whole:]])
