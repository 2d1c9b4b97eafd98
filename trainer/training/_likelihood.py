"""How likely a decoder finds each word of some captions, given the words before it."""

from typing import Any

from keras import ops

from preprocessing.text.vocabulary import PAD, START
from trainer.layers.decoder import Decoder
from trainer.models import LanguageModel
from trainer.tuning.packing import Packing
from trainer.tuning.rows import shapes_may_vary


def log_likelihoods(
    decoder: LanguageModel, encoding: dict[str, Any], tokens: Any, training: bool
) -> Any:
    """For `tokens` [videos, captions, length], in its shape. Those of padding mean nothing.

    On TensorFlow our own decoder reads no padding, and reads a video's captions together for as
    long as they begin alike, as in "a man is".
    """
    captions, length = ops.shape(tokens)[1:]
    context, states = decoder.start(encoding, captions)
    targets = ops.reshape(tokens, (-1, length))
    previous = ops.pad(targets[:, :-1], [[0, 0], [1, 0]], constant_values=START)
    if not shapes_may_vary() or type(decoder) is not Decoder:
        outputs = decoder.read(context, previous, states, training)[0]
        sentences = ops.arange(ops.size(targets), dtype="int32") // length
        logits = decoder.logits(context, ops.reshape(outputs, (-1, decoder.units)), sentences)
        losses = ops.sparse_categorical_crossentropy(ops.ravel(targets), logits, from_logits=True)
        return -ops.reshape(losses, ops.shape(tokens))
    import tensorflow as tf

    packing = _packing(targets, captions, decoder.is_exact(training))
    outputs = decoder.read(context, previous, states, training, packing=packing)[0]
    log_p = ops.log_softmax(decoder.logits(context, packing.pack(outputs), packing.sequences))
    places = ops.stack([ops.maximum(packing.rows, 0), targets], -1)
    return ops.reshape(tf.gather_nd(log_p, places), ops.shape(tokens))


def _packing(targets: Any, captions: Any, may_share: bool) -> Packing:
    sentence = ops.arange(ops.shape(targets)[0], dtype="int32")
    # One step is always read, since a replica's share of a batch can be all padding.
    count = ops.maximum(ops.sum(ops.cast(targets != PAD, "int32"), 1), 1 - ops.sign(sentence))
    return Packing(targets, count, _twins(targets, count, captions) if may_share else None)


def _twins(targets: Any, count: Any, captions: Any) -> Any:
    """For each step, its video's first caption that has that step, and the same words before."""
    length = ops.shape(targets)[1]
    words = ops.reshape(targets, (-1, captions, length))
    differs = ops.cast(words[:, :, None] != words[:, None], "int32")
    alike = ops.cumsum(differs, -1) == differs  # [videos, captions, others, length]
    reaches = ops.arange(length, dtype="int32") < ops.reshape(count, (-1, 1, captions, 1))
    first = ops.reshape(ops.argmax(ops.cast(alike & reaches, "int32"), 2), (-1, length))
    return first + ops.arange(ops.shape(targets)[0], dtype="int32")[:, None] // captions * captions
