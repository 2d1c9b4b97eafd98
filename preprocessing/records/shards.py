"""Sharded TFRecords: one record for each clip, with its features and all its captions."""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pipeline.atomic import locked
from pipeline.cache import Arrays, cache_home
from pipeline.errors import VideoError, one_line
from pipeline.manifest import Format, fingerprint
from pipeline.progress import progress
from preprocessing.datasets import SPLITS, Clip, Dataset
from preprocessing.features.codes import CODES, code, code_width
from preprocessing.features.sources import FeatureSource
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import network_identities, precision, streams
from preprocessing.records.cloud_storage import at_hand
from preprocessing.runtime.graphs import compiled

__all__ = ["FORMAT", "Records", "build_records", "opened", "parse", "write_all"]
log = logging.getLogger("cutline")
FORMAT = Format("set of records", 1)
CLIPS_PER_SHARD = 256
Shards = dict[str, list[Clip]]
"""The clips of each file, by its name."""
Writer = Callable[[str, Shards, FeatureSpec, FeatureSource], dict[str, str]]
"""Writes the shards into a folder, and returns what was wrong with each clip that it left out."""


@dataclass(frozen=True)
class Records:
    """`clips` lists each split's ids in their order; `failures` names unreadable videos."""

    folder: Path | str
    spec: FeatureSpec
    inputs: str
    clips: dict[str, list[str]]
    failures: list[str]

    def shards(self, split: str) -> list[str]:
        names = sorted(tf.io.gfile.listdir(str(self.folder)))
        shards = (
            name for name in names if name.startswith(f"{split}-") and name.endswith("record")
        )
        return [f"{self.folder}/{name}" for name in shards]

    def serialized(self, split: str) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(tf.constant(self.shards(split), tf.string))


def build_records(
    dataset: Dataset,
    spec: FeatureSpec,
    given: FeatureSource | None = None,
    writer: Writer | None = None,
) -> Records:
    """Writes the records of every clip that has a video, unless they are there and current."""
    given = given or FeatureSource()
    clips = [clip for clip in dataset.clips if given.covers(spec, clip)]
    described = [given.described(clip) for clip in clips]
    networks = network_identities(spec)
    inputs = fingerprint([spec.stored(), *networks.values(), described])
    # The precision is no part of `inputs`, so that a job may move between a CPU and a GPU.
    name = "-".join([dataset.name, inputs, *filter(None, map(precision, networks))])
    home = cache_home() / "records" / f"v{FORMAT.version}" / name
    with locked(home, wait=True):
        manifest = FORMAT.current(home / "shards", inputs)
        if manifest is None:
            manifest = {"inputs": inputs}
            with FORMAT.write(home / "shards", manifest) as draft:
                manifest |= write_all(str(draft), clips, spec, given, writer or write_here)
    return opened(home / "shards", spec, manifest)


def opened(folder: Path | str, spec: FeatureSpec, manifest: dict[str, Any]) -> Records:
    for failure in manifest["failures"]:
        log.warning("warning: left out %s", failure)
    return Records(folder, spec, manifest["inputs"], manifest["clips"], manifest["failures"])


def write_all(
    folder: str, clips: list[Clip], spec: FeatureSpec, given: FeatureSource, writer: Writer
) -> dict[str, Any]:
    """Writes every shard, and returns what the manifest says of them."""
    by_split = {split: [clip for clip in clips if clip.split == split] for split in SPLITS}
    shards = {
        f"{split}-{start // CLIPS_PER_SHARD:05d}.tfrecord": clips_of_split[
            start : start + CLIPS_PER_SHARD
        ]
        for split, clips_of_split in by_split.items()
        for start in range(0, len(clips_of_split), CLIPS_PER_SHARD)
    }
    failed = writer(folder, shards, spec, given)
    return {
        "features": spec.stored(),
        "shards": list(shards),
        "clips": {
            s: [c.id for c in clips_of_split if c.id not in failed]
            for s, clips_of_split in by_split.items()
        },
        "failures": [failed[clip.id] for clip in clips if clip.id in failed],
    }


def write_here(
    folder: str, shards: Shards, spec: FeatureSpec, given: FeatureSource
) -> dict[str, str]:
    """The Writer that works in this process."""
    failed = {}

    def examples(clips: list[Clip]) -> Iterator[bytes]:
        for clip in clips:
            try:
                yield example(clip, spec, given)
            except VideoError as error:
                failed[clip.id] = one_line(error)
            advance(1)

    with progress("Extracting features", sum(map(len, shards.values())), "clips") as advance:
        for name, clips in shards.items():
            write_shard(f"{folder}/{name}", examples(clips))
    return failed


def write_shard(path: str, examples: Iterable[bytes]) -> None:
    with tf.io.TFRecordWriter(path) as writer:
        for serialized in examples:
            writer.write(serialized)


def example(clip: Clip, spec: FeatureSpec, given: FeatureSource) -> bytes:
    """The clip's id, all its captions, and each stream's activations, count and code.

    Raises VideoError if the clip cannot be read.
    """
    with at_hand(clip) as video:
        found = given.streams(spec, clip.id, video)
    made = tf.train.Example()
    field = made.features.feature
    field["id"].bytes_list.value.append(clip.id.encode())
    field["captions"].bytes_list.value.extend(caption.encode() for caption in clip.captions)
    inputs: Arrays = {}
    for name, steps in found.items():
        inputs |= {name: steps[None], f"{name}_count": np.full(1, len(steps), np.int32)}
        field[f"{name}_count"].int64_list.value.append(len(steps))
    for name, value in {**found, **_codes(spec)(inputs)}.items():
        field[name].float_list.value.extend(value.ravel().tolist())
    serialized: bytes = made.SerializeToString(deterministic=True)
    return serialized


def parse(serialized: tf.Tensor, spec: FeatureSpec, codes: bool = True) -> dict[str, Any]:
    """A batch of records as a model's inputs."""
    layout = {}
    for stream in streams(spec):
        layout[stream.name] = tf.io.FixedLenSequenceFeature([stream.width], tf.float32, True)
        layout[f"{stream.name}_count"] = tf.io.FixedLenFeature([], tf.int64)
        if codes and stream.name in CODES:
            width = code_width(spec, stream)
            layout[CODES[stream.name]] = tf.io.FixedLenFeature([width], tf.float32)
    record = tf.io.parse_example(serialized, layout)
    return {k: tf.cast(v, tf.int32) if v.dtype == tf.int64 else v for k, v in record.items()}


@functools.cache
def _codes(spec: FeatureSpec) -> Callable[[Arrays], Mapping[str, np.ndarray]]:
    coded = [stream for stream in streams(spec) if stream.name in CODES]
    return compiled(lambda x: {CODES[stream.name]: code(spec, stream, x) for stream in coded})
