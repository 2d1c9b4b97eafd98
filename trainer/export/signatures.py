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

from preprocessing.backbones import NETWORKS, load_backbone
from preprocessing.features.contract import Contract, padded, padded_frames
from preprocessing.features.heads import Head, head
from preprocessing.features.streams import INPUTS, Sampler, networks
from preprocessing.records.shards import parse
from preprocessing.text.vocabulary import END
from preprocessing.video.sampling import Sampling, jpeg
from trainer import storage
from trainer.config import Decoding
from trainer.export.inputs import (
    OnBatch,
    Tensors,
    check_sampled,
    checked_count,
    checked_features,
    failing_alone,
    on_key_frames,
    step_activations,
)
from trainer.export.styles import BENCHMARK_SIGNATURES, PLAIN, STYLES, styled
from trainer.models import contract_of, uses_key_frames
from trainer.models.captioner import Captioner

Specs = dict[str, tf.TensorSpec]
Signature = tuple[Callable[..., Tensors], list[Any]]


def signatures(model: Captioner, manifest: dict[str, Any]) -> dict[str, Signature]:
    """Returns each signature's function and inputs. A model of ready-made features takes no frames.

    `manifest` is the stored model's. If it has the plain style, captions are in that, and two
    more signatures give the benchmark style.
    """
    styled_model = styled(model, manifest, PLAIN)
    contract = contract_of(model.architecture, model.features, model.decoding)
    features = _specs(*((s.name, f"{s.name}_count", tf.float32, s.width) for s in contract.streams))
    description = _description(model, contract, manifest if styled_model is not model else None)
    # Functions of their own, so that the signatures share one copy of each graph.
    caption = tf.function(
        lambda x: _caption(styled_model, model.decoding, x), [features], autograph=False
    )

    def parsed(inputs: Tensors) -> Tensors:
        return parse(inputs["examples"], model.features, codes=False)

    def describe(dummy: tf.Tensor) -> Tensors:
        return {"description": tf.fill(tf.shape(dummy), description)}

    from_examples = failing_alone(
        lambda x: caption(parsed(x)), lambda x: checked_features(parsed(x))
    )
    examples = tf.TensorSpec((None,), tf.string, "examples")
    found: dict[str, Signature] = {
        "from_features": (failing_alone(caption, checked_features), [features]),
        "from_examples": (lambda examples: from_examples({"examples": examples}), [examples]),
        "describe": (describe, [tf.TensorSpec((None,), tf.int32, "dummy")]),
    }
    if contract.ready_made:
        return {"serving_default": found["from_features"], **found}

    kinds = {name: tf.string if INPUTS[name].is_jpeg else tf.float32 for name in contract.samplers}
    raw = _specs(*((name, INPUTS[name].count, kind, None) for name, kind in kinds.items()))
    backbones = {name: load_backbone(network) for name, network in networks(model.features).items()}
    heads = {stream.name: head(model.features, stream) for stream in contract.streams}
    encode = encode_to_caption = tf.function(
        lambda x: _encode(contract, backbones, heads, x), [raw], autograph=False
    )
    if uses_key_frames(model.architecture, model.features):
        encode_to_caption = tf.function(
            lambda x: on_key_frames(encode, contract.sampling, x), [raw], autograph=False
        )

    def on_frames(function: OnBatch) -> Signature:
        return failing_alone(function, lambda x: check_sampled(contract.samplers, x)), [raw]

    def boundaries(encoded: Tensors) -> Tensors:
        return {"boundary_probability": model.boundary_probability(encoded)}

    def segment(inputs: Tensors) -> Tensors:
        encoded = encode(inputs)
        return {**encoded, **boundaries(encoded)}

    if styled_model is not model:
        benchmark = tf.function(
            lambda x: _caption(model, model.decoding, x), [features], autograph=False
        )
        names = BENCHMARK_SIGNATURES
        found[names["from_features"]] = failing_alone(benchmark, checked_features), [features]
        found[names["serving_default"]] = on_frames(lambda x: benchmark(encode_to_caption(x)))
    return {
        "serving_default": on_frames(lambda x: caption(encode_to_caption(x))),
        "segment": on_frames(segment),
        "boundaries": (boundaries, [features]),
        **found,
    }


def _description(model: Captioner, contract: Contract, styled_by: dict[str, Any] | None) -> str:
    """Returns the answer of `describe`. `styled_by` is the manifest of a model with a lexicon."""
    backbone = NETWORKS.get(contract.backbone)
    described = {
        **json.loads(contract.to_json()),
        # By this digest, a client that remembers captions tells two models of one version apart.
        "weights": hashlib.sha256(safetensors.numpy.save(storage.get_weights(model))).hexdigest(),
        "backbone_weights": backbone.identity() if backbone and not contract.ready_made else None,
        "key_frames": uses_key_frames(model.architecture, model.features),
    }
    if styled_by:
        described |= {"styles": STYLES, "lexicon": storage.identity(styled_by)}
    return json.dumps(described)


def _specs(*sequences: tuple[str, str, tf.DType, int | None]) -> Specs:
    specs = {}
    for name, count, dtype, width in sequences:
        specs[name] = tf.TensorSpec((None, None, width) if width else (None, None), dtype, name)
        specs[count] = tf.TensorSpec((None,), tf.int32, count)
    return specs


def _encode(
    contract: Contract, backbones: dict[str, Any], heads: dict[str, Head], inputs: Tensors
) -> Tensors:
    encoded, steps = {}, {}
    for name, sampler in contract.samplers.items():
        items, count, group = inputs[name], INPUTS[name].count, sampler.group
        steps[name] = checked_count(inputs[count], items, count, group) // group
        if name in backbones:
            encoded[name] = step_activations(backbones[name], sampler, items, steps[name])
        else:
            encoded[name] = items[..., None]
    outputs = {}
    for stream in contract.streams:
        assert stream.input is not None
        count = outputs[f"{stream.name}_count"] = steps[stream.input]
        vectors = heads[stream.name](encoded[stream.input], count)
        outputs[stream.name] = tf.ensure_shape(vectors, (None, None, stream.width))
    return outputs


def _caption(styled_model: Any, options: Decoding, inputs: Tensors) -> Tensors:
    ids, scores, confidence = styled_model.caption(checked_features(inputs), options)
    spaced = [
        "" if n <= END else f" {word}" for n, word in enumerate(styled_model.vocabulary.words)
    ]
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
