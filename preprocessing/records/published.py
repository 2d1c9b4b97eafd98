"""Records outside the cache, at any place that tf.io.gfile knows."""

import tempfile
from pathlib import Path

import tensorflow as tf

from pipeline.errors import CorruptError, CutlineError
from pipeline.manifest import MANIFEST, fingerprint
from preprocessing.datasets import Dataset
from preprocessing.features.sources import FeatureSources
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import network_identities
from preprocessing.records.shards import FORMAT, Records, Writer, opened, write_all


def publish_records(
    folder: str, dataset: Dataset, spec: FeatureSpec, given: FeatureSources, writer: Writer
) -> Records:
    """Writes the shards and then the manifest, which seals them.

    No video is read here but by `writer`, so a rerun cannot tell that nothing has changed.
    """
    gfile = tf.io.gfile
    if gfile.exists(f"{folder}/{MANIFEST}"):
        raise CutlineError(f"{folder}: holds finished records; remove them or name another folder")
    gfile.makedirs(folder)
    clips = [clip for clip in dataset.clips if given.covers(spec, clip)]
    manifest = write_all(folder, clips, spec, given, writer)
    sizes = {n: gfile.stat(f"{folder}/{n}").length for n in manifest["shards"]}
    manifest |= {"weights": network_identities(spec), "sizes": sizes}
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
    if theirs != (spec, network_identities(spec)):
        raise CutlineError(f"{folder}: made with other features or weights than this recipe's")
    for split, ids in manifest["clips"].items():
        if unknown := set(ids) - dataset.references(split).keys():
            raise CutlineError(f"{folder}: {min(unknown)} is no {split} clip of {dataset.name}")
    for name, size in manifest["sizes"].items():
        if not gfile.exists(f"{folder}/{name}") or gfile.stat(f"{folder}/{name}").length != size:
            raise CorruptError(f"{folder}/{name}: missing or cut short; preprocess again")
    return opened(folder, spec, manifest)
