"""The signatures of an export."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.numpy
import tensorflow as tf

from preprocessing.backbones import load_backbone
from preprocessing.features.contract import Contract
from preprocessing.features.heads import Head, head
from preprocessing.features.streams import INPUTS, networks
from preprocessing.records.examples import parse
from preprocessing.text.vocabulary import END
from trainer import storage
from trainer.config import Decoding
from trainer.export._styles import BENCHMARK_SIGNATURES, PLAIN, STYLES, styled
from trainer.export.frames import checked_count, step_activations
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


def ranked_outputs(texts: tf.Tensor, scores: tf.Tensor, confidence: tf.Tensor) -> Tensors:
    """A captioning signature's outputs. `texts` and `scores` are [batch, beam], best first."""
    return {
        "caption": texts[:, 0],
        "score": scores[:, 0],
        "confidence": confidence,
        "alternatives": texts,
        "alternative_scores": scores,
    }
