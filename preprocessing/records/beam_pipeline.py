"""Preprocessing as an Apache Beam pipeline, over the same function for each clip."""

import argparse
import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.combiners import ToList

from pipeline.errors import CutlineError, VideoError, one_line
from preprocessing.datasets import Clip
from preprocessing.features.sources import FeatureSource
from preprocessing.features.specification import FeatureSpec
from preprocessing.records.published import FAILURES
from preprocessing.records.shards import Shards, example, write_shard
from preprocessing.runtime.gpu import has_gpu

_FAILED = "failed"


class BeamWriter:
    """A Writer of records. `arguments` are Beam's own, such as --runner=DataflowRunner."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._options = PipelineOptions(list(arguments))
        # Only Beam's own parser knows a flag's other spellings, such as --worker_machine_type.
        parsers: list[argparse.ArgumentParser] = []
        PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
        if unknown := parsers[0].parse_known_args(arguments)[1]:
            raise CutlineError(f"{unknown[0]} is an option of neither Cutline nor Beam")

    def __call__(
        self, folder: str, shards: Shards, spec: FeatureSpec, given: FeatureSource
    ) -> dict[str, str]:
        work = [(name, n, clip) for name, clips in shards.items() for n, clip in enumerate(clips)]
        failures = f"{folder}/{FAILURES}"
        try:
            pipeline = beam.Pipeline(options=self._options)
        except ValueError as error:
            raise CutlineError(f"Beam: {error}") from error
        with pipeline:
            made = (
                pipeline
                | "Clips" >> beam.Create(work)
                | "Extract"
                >> beam.FlatMap(_extract, spec, given).with_outputs(_FAILED, main="examples")
            )
            _ = made.examples | beam.GroupByKey() | "Write" >> beam.Map(_write, folder)
            _ = made[_FAILED] | ToList() | "Report" >> beam.Map(_report, failures)
        for name in shards:  # One whose clips all failed.
            if not tf.io.gfile.exists(f"{folder}/{name}"):
                write_shard(f"{folder}/{name}", [])
        with tf.io.gfile.GFile(failures) as lines:
            return {entry["clip"]: entry["error"] for entry in map(json.loads, lines)}


def _extract(work: tuple[str, int, Clip], spec: FeatureSpec, given: FeatureSource) -> Iterator[Any]:
    shard, place, clip = work
    has_gpu()  # A worker is a process of its own, and prepares its own.
    try:
        yield shard, (place, example(clip, spec, given))
    except VideoError as error:
        yield beam.pvalue.TaggedOutput(_FAILED, {"clip": clip.id, "error": one_line(error)})


def _write(group: tuple[str, Iterable[tuple[int, bytes]]], folder: str) -> None:
    shard, examples = group
    # A runner may start one piece of work twice, so each attempt writes under its own name.
    draft = f"{folder}/.partial-{uuid.uuid4().hex}"
    write_shard(draft, (serialized for _, serialized in sorted(examples)))
    tf.io.gfile.rename(draft, f"{folder}/{shard}", overwrite=True)


def _report(failures: list[dict[str, str]], path: str) -> None:
    with tf.io.gfile.GFile(path, "w") as file:
        file.write("".join(sorted(json.dumps(failure) + "\n" for failure in failures)))
