"""Sharded TFRecords: one record for each clip, with its features and all its captions."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pipeline.cache import cache_home
from pipeline.errors import VideoError, one_line
from pipeline.locks import locked
from pipeline.manifest import Format, fingerprint
from pipeline.progress import track
from preprocessing.backbones import BACKBONES
from preprocessing.backend import compiled
from preprocessing.datasets import SPLITS, Clip, Dataset
from preprocessing.features import FeatureSpec, extract, video_digest
from preprocessing.fourier import SEGMENTS, fourier_code

log = logging.getLogger("cutline")
FORMAT = Format("set of records", 1)
CLIPS_PER_SHARD = 256


@dataclass(frozen=True)
class Records:
    """`clips` lists each split's ids in their order; `failures` names unreadable videos."""

    folder: Path
    spec: FeatureSpec
    inputs: str
    clips: dict[str, list[str]]
    failures: list[str]

    def serialized(self, split: str) -> tf.data.Dataset:
        shards = [str(path) for path in sorted(self.folder.glob(f"{split}-*.tfrecord"))]
        return tf.data.TFRecordDataset(tf.constant(shards, tf.string))


def build_records(dataset: Dataset, spec: FeatureSpec) -> Records:
    """Writes the records of every clip that has a video, unless they are there and current."""
    clips = [clip for clip in dataset.clips if clip.video]
    inputs = fingerprint(
        [
            asdict(spec),
            BACKBONES[spec.backbone].digest(),
            [[clip.id, clip.split, clip.captions, _content(clip)] for clip in clips],
        ]
    )
    home = cache_home() / "records" / f"v{FORMAT.version}" / f"{dataset.name}-{inputs}"
    with locked(home, wait=True):
        manifest = FORMAT.current(home / "shards", inputs)
        if manifest is None:
            manifest = {"inputs": inputs, "features": asdict(spec), "clips": {}, "failures": []}
            with FORMAT.write(home / "shards", manifest) as draft:
                for split in SPLITS:
                    own = [clip for clip in clips if clip.split == split]
                    examples = _examples(own, spec, manifest["failures"])
                    manifest["clips"][split] = _write_shards(draft, split, examples)
    for failure in manifest["failures"]:
        log.warning("warning: left out %s", failure)
    return Records(home / "shards", spec, inputs, manifest["clips"], manifest["failures"])


def parse(serialized: tf.Tensor, spec: FeatureSpec) -> dict[str, Any]:
    """A batch of records as a model's inputs."""
    record = tf.io.parse_example(
        serialized,
        {
            "appearance": tf.io.FixedLenSequenceFeature([spec.width], tf.float32, True),
            "appearance_count": tf.io.FixedLenFeature([], tf.int64),
            "fourier": tf.io.FixedLenFeature(
                [spec.width * SEGMENTS * spec.coefficients], tf.float32
            ),
        },
    )
    return {**record, "appearance_count": tf.cast(record["appearance_count"], tf.int32)}


def _content(clip: Clip) -> str | None:
    try:
        return video_digest(clip.video) if clip.video else None
    except VideoError:
        return None  # Extraction meets the same error, and lists it.


def _examples(
    clips: list[Clip], spec: FeatureSpec, failures: list[str]
) -> Iterator[tuple[str, bytes]]:
    transform = compiled(lambda frames, count: fourier_code(frames, count, spec.coefficients))
    for clip in track(clips, "Extracting features", "clips"):
        assert clip.video is not None
        try:
            appearance = extract(spec, clip.video)
        except VideoError as error:
            failures.append(one_line(error))
            continue
        example = tf.train.Example()
        field = example.features.feature
        field["id"].bytes_list.value.append(clip.id.encode())
        field["captions"].bytes_list.value.extend(caption.encode() for caption in clip.captions)
        field["appearance"].float_list.value.extend(appearance.ravel().tolist())
        field["appearance_count"].int64_list.value.append(len(appearance))
        code = transform(appearance[None], np.array([len(appearance)], np.int32))
        field["fourier"].float_list.value.extend(code[0].tolist())
        yield clip.id, example.SerializeToString(deterministic=True)


def _write_shards(folder: Path, split: str, examples: Iterator[tuple[str, bytes]]) -> list[str]:
    ids: list[str] = []
    while first := next(examples, None):
        path = folder / f"{split}-{len(ids) // CLIPS_PER_SHARD:05d}.tfrecord"
        shard = itertools.chain([first], itertools.islice(examples, CLIPS_PER_SHARD - 1))
        with tf.io.TFRecordWriter(str(path)) as writer:
            for clip, example in shard:
                writer.write(example)
                ids.append(clip)
    return ids
