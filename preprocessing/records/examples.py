"""One clip as a `tf.train.Example`, and a batch of those as a model's inputs."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from pipeline.cache import Arrays
from preprocessing.datasets import Clip
from preprocessing.features.codes import CODES, code, code_width
from preprocessing.features.sources import FeatureSource
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import streams
from preprocessing.records.cloud_storage import at_hand
from preprocessing.runtime.graphs import compiled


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
