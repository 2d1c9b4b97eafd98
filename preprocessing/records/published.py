"""Records outside the cache, at any place that tf.io.gfile knows."""

import json
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

from pipeline.errors import CorruptError, CutlineError, naming_a_full_disk
from pipeline.manifest import MANIFEST, fingerprint
from preprocessing.datasets import SPLITS, Dataset
from preprocessing.features.sources import FeatureSource
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import network_identities
from preprocessing.records.shards import FORMAT, Records, Shards, Writer, opened, write_all

FAILURES = "failures.jsonl"
_BEGUN = ".unfinished-records-v1.json"  # Lists the files that a run is about to write.
_RESERVED = re.compile(rf"({'|'.join(SPLITS)})-.*record|{re.escape(FAILURES)}")
_DRAFT = re.compile(r"\.partial-[0-9a-f]{32}")


def publish_records(
    folder: str, dataset: Dataset, spec: FeatureSpec, given: FeatureSource, writer: Writer
) -> Records:
    """Writes the shards and then the manifest, which seals them.

    No video is read here but by `writer`, so a rerun cannot tell that nothing has changed.
    """
    gfile = tf.io.gfile

    def announced(folder: str, shards: Shards, spec: FeatureSpec, given: FeatureSource) -> Any:
        _write_whole(f"{folder}/{_BEGUN}", json.dumps([*shards, FAILURES]).encode())
        return writer(folder, shards, spec, given)

    with _naming(folder), naming_a_full_disk(folder):
        _make_room(folder)
        clips = [clip for clip in dataset.clips if given.covers(spec, clip)]
        manifest = write_all(folder, clips, spec, given, announced)
        sizes = {n: gfile.stat(f"{folder}/{n}").length for n in manifest["shards"]}
        manifest |= {"weights": network_identities(spec), "sizes": sizes}
        with tempfile.TemporaryDirectory() as scratch:
            sealed = Path(scratch, MANIFEST)
            FORMAT.write_file(sealed, {**manifest, "inputs": fingerprint(manifest)})
            _write_whole(f"{folder}/{MANIFEST}", sealed.read_bytes())
        gfile.remove(f"{folder}/{_BEGUN}")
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


def _make_room(folder: str) -> None:
    """Removes what an unfinished run left. Refuses any other file with a name that records use."""
    gfile, begun = tf.io.gfile, set()
    gfile.makedirs(folder)
    names = set(gfile.listdir(folder))
    if MANIFEST in names:
        raise CutlineError(
            f"{folder}: holds finished records, or some other {MANIFEST}; name another folder"
        )
    if _BEGUN in names:
        with gfile.GFile(f"{folder}/{_BEGUN}") as file:
            begun = {*json.load(file), *filter(_DRAFT.fullmatch, names)}
    if foreign := sorted(filter(_RESERVED.fullmatch, names - begun)):
        raise CutlineError(
            f"{folder}/{foreign[0]}: not written by an unfinished run of Cutline's, and records "
            "would replace it or be mixed with it; name another folder"
        )
    for name in names & begun:
        gfile.remove(f"{folder}/{name}")


def _write_whole(path: str, content: bytes) -> None:
    draft = f"{path.rpartition('/')[0]}/.partial-{uuid.uuid4().hex}"
    with tf.io.gfile.GFile(draft, "wb") as file:
        file.write(content)
    tf.io.gfile.rename(draft, path, overwrite=True)


@contextmanager
def _naming(folder: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise CutlineError(f"{folder}: cannot write records there ({error.message})") from error
