"""The five signatures of an export."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from preprocessing.records import parse
from preprocessing.vocabulary import END
from trainer.export.frames import checked_count, frame_activations
from trainer.inference.local import contract_of
from trainer.models.captioner import Captioner

Tensors = dict[str, tf.Tensor]
Signature = tuple[Callable[..., Tensors], list[tf.TensorSpec]]


def signatures(model: Captioner, backbone: Any) -> dict[str, Signature]:
    spec = model.features
    jpegs = [
        tf.TensorSpec((None, None), tf.string, "frames"),
        tf.TensorSpec((None,), tf.int32, "frame_count"),
    ]
    features = [
        tf.TensorSpec((None, None, spec.width), tf.float32, "appearance"),
        tf.TensorSpec((None,), tf.int32, "appearance_count"),
    ]

    # Functions of their own, so that the signatures share one copy of each graph.
    @tf.function(input_signature=jpegs, autograph=False)
    def see(frames: tf.Tensor, frame_count: tf.Tensor) -> Tensors:
        count = checked_count(frame_count, frames, "frame_count")
        seen = frame_activations(backbone, spec, frames, count)
        return {"appearance": seen, "appearance_count": count}

    @tf.function(input_signature=features, autograph=False)
    def say(appearance: tf.Tensor, appearance_count: tf.Tensor) -> Tensors:
        count = checked_count(appearance_count, appearance, "appearance_count")
        real = tf.boolean_mask(appearance, tf.sequence_mask(count, tf.shape(appearance)[1]))
        finite = tf.reduce_all(tf.math.is_finite(real))
        with tf.control_dependencies([tf.debugging.Assert(finite, ["appearance is not finite"])]):
            inputs = {"appearance": tf.identity(appearance), "appearance_count": count}
        ids, scores = model.search(inputs, model.decoding)
        spaced = ["" if n <= END else f" {word}" for n, word in enumerate(model.vocabulary.words)]
        texts = tf.strings.strip(tf.strings.reduce_join(tf.gather(spaced, ids), -1))
        texts, scores = (tf.ensure_shape(x, (None, model.decoding.beam)) for x in (texts, scores))
        return {
            "caption": texts[:, 0],
            "score": scores[:, 0],
            "alternatives": texts,
            "alternative_scores": scores,
        }

    def serving_default(frames: tf.Tensor, frame_count: tf.Tensor) -> Tensors:
        return dict(say(**see(frames, frame_count)))

    def segment(frames: tf.Tensor, frame_count: tf.Tensor) -> Tensors:
        seen = see(frames, frame_count)
        return {**seen, "boundary_probability": model.boundary_probability(seen)}

    def from_features(appearance: tf.Tensor, appearance_count: tf.Tensor) -> Tensors:
        return dict(say(appearance, appearance_count))

    def from_examples(examples: tf.Tensor) -> Tensors:
        record = parse(examples, spec)
        return dict(say(record["appearance"], record["appearance_count"]))

    def describe(dummy: tf.Tensor) -> Tensors:
        contract = contract_of(model.architecture, spec, model.decoding)
        return {"description": tf.fill(tf.shape(dummy), contract.to_json())}

    return {
        "serving_default": (serving_default, jpegs),
        "segment": (segment, jpegs),
        "from_features": (from_features, features),
        "from_examples": (from_examples, [tf.TensorSpec((None,), tf.string, "examples")]),
        "describe": (describe, [tf.TensorSpec((None,), tf.int32, "dummy")]),
    }
