"""The signatures of an export, from JPEG bytes to words, and the requests that warm them up."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

from preprocessing.backbones import load_backbone
from preprocessing.features.contract import MAX_FRAMES, Contract, padded, padded_frames
from preprocessing.features.extraction import steps_at_once
from preprocessing.features.heads import Head, head
from preprocessing.features.streams import INPUTS, Sampler, networks
from preprocessing.records.shards import parse
from preprocessing.text.vocabulary import END
from preprocessing.video.container import MAX_PIXELS
from preprocessing.video.sampling import Sampling, jpeg
from trainer import storage
from trainer.config import Decoding
from trainer.export.styles import BENCHMARK_SIGNATURES, PLAIN, STYLES, styled
from trainer.models import contract_of
from trainer.models.captioner import Captioner

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TensorSpec]
Signature = tuple[Callable[..., Tensors], list[Any]]


def signatures(
    model: Captioner, stored: tuple[Path, dict[str, Any]] | None = None
) -> dict[str, Signature]:
    """A model of ready-made features has no network to see with, and so takes no frames.

    `stored` is the model's folder and manifest. If it has a lexicon, captions are in the plain
    style, and two more signatures give the benchmark style.
    """
    speaker = styled(model, stored, PLAIN) if stored else model
    contract = contract_of(model.architecture, model.features, model.decoding)
    features = _specs(*((s.name, f"{s.name}_count", tf.float32, s.width) for s in contract.streams))
    # Functions of their own, so that the signatures share one copy of each graph.
    say = tf.function(lambda x: _say(speaker, model.decoding, x), [features], autograph=False)

    def from_examples(examples: tf.Tensor) -> Tensors:
        return dict(say(parse(examples, model.features, codes=False)))

    # By the digest, a client that remembers captions can tell two models of one version apart.
    digest = hashlib.sha256(safetensors.numpy.save(storage.get_weights(model))).hexdigest()
    described = {**json.loads(contract.to_json()), "weights": digest}
    if stored and speaker is not model:
        described |= {"styles": STYLES, "lexicon": storage.identity(stored[1])}
    description = json.dumps(described)

    def describe(dummy: tf.Tensor) -> Tensors:
        return {"description": tf.fill(tf.shape(dummy), description)}

    found: dict[str, Signature] = {
        "from_features": (lambda inputs: dict(say(inputs)), [features]),
        "from_examples": (from_examples, [tf.TensorSpec((None,), tf.string, "examples")]),
        "describe": (describe, [tf.TensorSpec((None,), tf.int32, "dummy")]),
    }
    if contract.ready_made:
        return {"serving_default": found["from_features"], **found}

    kinds = {name: tf.string if INPUTS[name].is_jpeg else tf.float32 for name in contract.samplers}
    raw = _specs(*((name, INPUTS[name].count, kind, None) for name, kind in kinds.items()))
    eyes = {name: load_backbone(network) for name, network in networks(model.features).items()}
    heads = {stream.name: head(model.features, stream) for stream in contract.streams}
    see = tf.function(
        lambda x: _see(contract, eyes, heads, x), input_signature=[raw], autograph=False
    )

    def boundaries(seen: Tensors) -> Tensors:
        return {"boundary_probability": model.boundary_probability(seen)}

    def segment(inputs: Tensors) -> Tensors:
        seen = see(inputs)
        return {**seen, **boundaries(seen)}

    if speaker is not model:
        guess = tf.function(lambda x: _say(model, model.decoding, x), [features], autograph=False)
        found[BENCHMARK_SIGNATURES["from_features"]] = (lambda x: dict(guess(x)), [features])
        found[BENCHMARK_SIGNATURES["serving_default"]] = (lambda x: dict(guess(see(x))), [raw])
    return {
        "serving_default": (lambda inputs: dict(say(see(inputs))), [raw]),
        "segment": (segment, [raw]),
        "boundaries": (boundaries, [features]),
        **found,
    }


def _specs(*sequences: tuple[str, str, tf.DType, int | None]) -> Specs:
    specs = {}
    for name, count, dtype, width in sequences:
        specs[name] = tf.TensorSpec((None, None, width) if width else (None, None), dtype, name)
        specs[count] = tf.TensorSpec((None,), tf.int32, count)
    return specs


def _see(
    contract: Contract, eyes: dict[str, Any], heads: dict[str, Head], inputs: Tensors
) -> Tensors:
    seen, steps = {}, {}
    for name, sampler in contract.samplers.items():
        items, count, group = inputs[name], INPUTS[name].count, sampler.group
        steps[name] = checked_count(inputs[count], items, count, group) // group
        if name in eyes:
            seen[name] = step_activations(eyes[name], sampler, items, steps[name])
        else:
            seen[name] = items[..., None]
    outputs = {}
    for stream in contract.streams:
        assert stream.input is not None
        count = outputs[f"{stream.name}_count"] = steps[stream.input]
        own = heads[stream.name](seen[stream.input], count)
        outputs[stream.name] = tf.ensure_shape(own, (None, None, stream.width))
    return outputs


def _say(speaker: Any, options: Decoding, inputs: Tensors) -> Tensors:
    checked = {}
    for name in (name for name in inputs if not name.endswith("_count")):
        steps, count = inputs[name], f"{name}_count"
        checked[count] = checked_count(inputs[count], steps, count)
        real = tf.boolean_mask(steps, tf.sequence_mask(checked[count], tf.shape(steps)[1]))
        finite = tf.reduce_all(tf.math.is_finite(real))
        with tf.control_dependencies([tf.debugging.Assert(finite, [f"{name} is not finite"])]):
            checked[name] = tf.identity(steps)
    ids, scores, confidence = speaker.caption(checked, options)
    spaced = ["" if n <= END else f" {word}" for n, word in enumerate(speaker.vocabulary.words)]
    texts = tf.strings.strip(tf.strings.reduce_join(tf.gather(spaced, ids), -1))
    texts, scores = (tf.ensure_shape(x, (None, options.beam)) for x in (texts, scores))
    return ranked_outputs(texts, scores, confidence)


def ranked_outputs(
    texts: tf.Tensor, scores: tf.Tensor, confidence: tf.Tensor | None = None
) -> Tensors:
    """A captioning signature's outputs. `texts` and `scores` are [batch, beam], best first."""
    return {
        "caption": texts[:, 0],
        "score": scores[:, 0],
        **({} if confidence is None else {"confidence": confidence}),
        "alternatives": texts,
        "alternative_scores": scores,
    }


def checked_count(count: tf.Tensor, padded: tf.Tensor, name: str, group: int = 1) -> tf.Tensor:
    """`count`, once it is known to give each row of `padded` from 1 to MAX_FRAMES whole steps."""
    rows, length, most = tf.shape(padded)[0], tf.shape(padded)[1], MAX_FRAMES * group
    fits = (tf.size(count) == rows) & (rows > 0) & (length <= most)
    fits &= tf.reduce_all((count >= 1) & (count <= length) & tf.equal(count % group, 0))
    message = f"{name} must be from 1 to the padded length for each video, at most {most}"
    message += f", and a multiple of {group}" if group > 1 else ""
    with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
        return tf.identity(count)


def step_activations(network: Any, sampler: Sampler, items: tf.Tensor, steps: tf.Tensor) -> Any:
    """[batch, time * group] to [batch, time, width]. Padding is not decoded, and gives zeros.

    A server's batch limit counts videos, so the steps go through the network a few at a time.
    """
    group, chunk = sampler.group, steps_at_once(sampler)
    batch, time = tf.shape(items)[0], tf.shape(items)[1] // group
    places = tf.where(tf.sequence_mask(steps, time))
    real = tf.gather_nd(tf.reshape(items[:, : time * group], (batch, time, group)), places)
    chunks = (tf.shape(real)[0] + chunk - 1) // chunk
    widths = []

    def one_chunk(n: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        seen = network(_decoded(real[n * chunk : (n + 1) * chunk], sampler))
        widths.append(seen.shape[-1])
        return n + 1, done.write(n, seen)

    empty = tf.TensorArray(tf.float32, chunks, infer_shape=False, element_shape=(None, None))
    _, done = tf.while_loop(lambda n, _: n < chunks, one_chunk, (0, empty), parallel_iterations=1)
    seen = tf.scatter_nd(places, done.concat(), tf.cast([batch, time, widths[0]], tf.int64))
    return tf.ensure_shape(seen, (None, None, widths[0]))


def _decoded(steps: tf.Tensor, sampler: Sampler) -> tf.Tensor:
    if not isinstance(sampler, Sampling):
        return tf.ensure_shape(steps, (None, sampler.group))
    size = sampler.size
    pixels = tf.map_fn(
        lambda jpeg: _pixels(jpeg, size),
        tf.reshape(steps, (-1,)),
        fn_output_signature=tf.TensorSpec((size, size, 3)),
        parallel_iterations=2,
    )
    return tf.reshape(pixels, (-1, sampler.group, size, size, 3)) if sampler.group > 1 else pixels


def _pixels(jpeg: tf.Tensor, size: int) -> tf.Tensor:
    """A frame of the model's size is untouched; any other is resized as the client would."""
    shape = tf.io.extract_jpeg_shape(jpeg, tf.int64)
    small = tf.debugging.Assert(
        shape[0] * shape[1] <= MAX_PIXELS, [f"a frame is over the limit of {MAX_PIXELS} pixels"]
    )
    with tf.control_dependencies([small]):
        image = tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE")
    return tf.cond(
        tf.reduce_all(shape[:2] == size),
        lambda: tf.cast(image, tf.float32),
        lambda: tf.clip_by_value(
            tf.image.resize(image, (size, size), "bicubic", antialias=True), 0, 255
        ),
    )


def write_warm_up(file: Path, contract: Contract) -> None:
    """Writes the requests that a server runs before it takes traffic."""
    features = {stream.name: np.ones((1, stream.width)) for stream in contract.streams}
    requests = {"from_features": padded([features]), "describe": {"dummy": np.ones(1, np.int32)}}
    if not contract.ready_made:
        video = {name: _one_step(sampler) for name, sampler in contract.samplers.items()}
        requests |= dict.fromkeys(("serving_default", "segment"), padded_frames([video]))
    if contract.describes:
        del requests["from_features"], requests["segment"]
    file.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(file)) as writer:
        for signature, inputs in requests.items():
            entry = prediction_log_pb2.PredictionLog()
            request = entry.predict_log.request
            request.model_spec.signature_name = signature
            for name, value in inputs.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(entry.SerializeToString(deterministic=True))


def _one_step(sampler: Sampler) -> list[bytes] | list[float]:
    if isinstance(sampler, Sampling):
        picture = Image.radial_gradient("L").resize((sampler.size,) * 2)
        return [jpeg(picture, sampler.jpeg_quality)] * sampler.group
    return [0.0] * sampler.group
