"""Sharded TFRecords: one record for each clip, with its features and all its captions."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from pipeline.cache import cache_home
from pipeline.errors import CorruptError, CutlineError, VideoError, one_line
from pipeline.locks import locked
from pipeline.manifest import MANIFEST, Format, fingerprint
from pipeline.progress import track
from preprocessing.datasets import SPLITS, Clip, Dataset
from preprocessing.examples import example, parse
from preprocessing.features import video_digest
from preprocessing.given import Given
from preprocessing.specification import FeatureSpec
from preprocessing.streams import weights_digests

__all__ = ["FORMAT", "Records", "build_records", "open_records", "parse", "publish_records"]
log = logging.getLogger("cutline")
FORMAT = Format("set of records", 1)
CLIPS_PER_SHARD = 256
Shards = dict[str, list[Clip]]
"""The clips of each file, by its name."""
Writer = Callable[[str, Shards, FeatureSpec, Given], dict[str, str]]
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
        own = (name for name in names if name.startswith(f"{split}-") and name.endswith("record"))
        return [f"{self.folder}/{name}" for name in own]

    def serialized(self, split: str) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(tf.constant(self.shards(split), tf.string))


def build_records(
    dataset: Dataset, spec: FeatureSpec, given: Given | None = None, writer: Writer | None = None
) -> Records:
    """Writes the records of every clip that has a video, unless they are there and current."""
    given = given or Given()
    clips = [clip for clip in dataset.clips if given.covers(spec, clip)]
    described = [[c.id, c.split, c.captions, *_contents(c, given)] for c in clips]
    inputs = fingerprint([spec.stored(), *weights_digests(spec).values(), described])
    home = cache_home() / "records" / f"v{FORMAT.version}" / f"{dataset.name}-{inputs}"
    with locked(home, wait=True):
        manifest = FORMAT.current(home / "shards", inputs)
        if manifest is None:
            manifest = {"inputs": inputs}
            with FORMAT.write(home / "shards", manifest) as draft:
                manifest |= write_all(str(draft), clips, spec, given, writer or write_here)
    return _opened(home / "shards", spec, manifest)


def publish_records(
    folder: str, dataset: Dataset, spec: FeatureSpec, given: Given, writer: Writer
) -> Records:
    """Writes records to any place that tf.io.gfile knows. The manifest comes last, and seals them.

    No video is read here but by `writer`, so a rerun cannot tell that nothing has changed.
    """
    gfile = tf.io.gfile
    if gfile.exists(f"{folder}/{MANIFEST}"):
        raise CutlineError(f"{folder}: holds finished records; remove them or name another folder")
    gfile.makedirs(folder)
    clips = [clip for clip in dataset.clips if given.covers(spec, clip)]
    manifest = write_all(folder, clips, spec, given, writer)
    sizes = {n: gfile.stat(f"{folder}/{n}").length for n in manifest["shards"]}
    manifest |= {"weights": weights_digests(spec), "sizes": sizes}
    with tempfile.TemporaryDirectory() as scratch:
        FORMAT.write_file(Path(scratch, MANIFEST), {**manifest, "inputs": fingerprint(manifest)})
        gfile.copy(f"{scratch}/{MANIFEST}", f"{folder}/{MANIFEST}")
    return open_records(folder, dataset, spec)


def open_records(folder: str, dataset: Dataset, spec: FeatureSpec) -> Records:
    """What `publish_records` wrote, if it is whole and of these clips and features."""
    gfile = tf.io.gfile
    if not gfile.exists(f"{folder}/{MANIFEST}"):
        raise CutlineError(
            f"{folder}: no finished records here; cutline preprocess --output makes them"
        )
    with tempfile.TemporaryDirectory() as scratch:
        gfile.copy(f"{folder}/{MANIFEST}", f"{scratch}/{MANIFEST}")
        manifest = FORMAT.read_file(Path(scratch, MANIFEST))
    theirs = FeatureSpec.from_stored(manifest["features"]), manifest.get("weights")
    if theirs != (spec, weights_digests(spec)):
        raise CutlineError(f"{folder}: made with other features or weights than this recipe's")
    for split, ids in manifest["clips"].items():
        if unknown := set(ids) - dataset.references(split).keys():
            raise CutlineError(f"{folder}: {min(unknown)} is no {split} clip of {dataset.name}")
    for name, size in manifest["sizes"].items():
        if not gfile.exists(f"{folder}/{name}") or gfile.stat(f"{folder}/{name}").length != size:
            raise CorruptError(f"{folder}/{name}: missing or cut short; preprocess again")
    return _opened(folder, spec, manifest)


def _opened(folder: Path | str, spec: FeatureSpec, manifest: dict[str, Any]) -> Records:
    for failure in manifest["failures"]:
        log.warning("warning: left out %s", failure)
    return Records(folder, spec, manifest["inputs"], manifest["clips"], manifest["failures"])


def write_all(
    folder: str, clips: list[Clip], spec: FeatureSpec, given: Given, writer: Writer
) -> dict[str, Any]:
    """Writes every shard, and returns what the manifest says of them."""
    by_split = {split: [clip for clip in clips if clip.split == split] for split in SPLITS}
    shards = {
        f"{split}-{start // CLIPS_PER_SHARD:05d}.tfrecord": own[start : start + CLIPS_PER_SHARD]
        for split, own in by_split.items()
        for start in range(0, len(own), CLIPS_PER_SHARD)
    }
    failed = writer(folder, shards, spec, given)
    return {
        "features": spec.stored(),
        "shards": list(shards),
        "clips": {s: [c.id for c in own if c.id not in failed] for s, own in by_split.items()},
        "failures": [failed[clip.id] for clip in clips if clip.id in failed],
    }


def write_here(folder: str, shards: Shards, spec: FeatureSpec, given: Given) -> dict[str, str]:
    """The Writer that works in this process."""
    failed = {}
    work = iter(track(range(sum(map(len, shards.values()))), "Extracting features", "clips"))

    def examples(clips: list[Clip]) -> Iterator[bytes]:
        for clip, _ in zip(clips, work, strict=False):
            try:
                yield example(clip, spec, given)
            except VideoError as error:
                failed[clip.id] = one_line(error)

    for name, clips in shards.items():
        write_shard(f"{folder}/{name}", examples(clips))
    next(work, None)
    return failed


def write_shard(path: str, examples: Iterable[bytes]) -> None:
    with tf.io.TFRecordWriter(path) as writer:
        for serialized in examples:
            writer.write(serialized)


def _contents(clip: Clip, given: Given) -> list[str | None]:
    try:
        return [video_digest(clip.video) if clip.video else None, *given.digests(clip.id)]
    except VideoError:
        return [None]  # Extraction meets the same error, and lists it.
