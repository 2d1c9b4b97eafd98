"""The loss of both papers (the boundary paper's Eq. 13, GRU-EVE's Eq. 1), and its gradient."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from preprocessing.text.vocabulary import PAD, START
from trainer.models import LanguageModel
from trainer.models.captioner import Captioner
from trainer.training.data import Batch
from trainer.tuning.rows import only

SAMPLED, THRESHOLDED = "boundary_rate_sampled", "boundary_rate_thresholded"


class CaptionLoss(keras.Model):
    """The negative log likelihood of a batch's captions, for each word.

    A batch is a captioner's inputs with `tokens` [videos, captions, length]: each video is encoded
    once for all its captions, and a row of padding counts for nothing. It may also hold:

    - `advantages` [videos, captions], which weigh the captions in self-critical training
    - `divisor` [videos], to divide the summed loss by in place of the batch's own words
    - `spliced` frames with their true `cuts`, for a supervised loss on the boundary detector
    """

    def __init__(self, model: Captioner) -> None:
        super().__init__()
        self.model = model
        self.built = True
        self.autocast = False  # Counts and divisors must not pass through half precision.

    def call(self, batch: dict[str, Any], training: bool = False) -> dict[str, Any]:
        encoder = self.model.encoder
        decoder: LanguageModel = self.model.decoder
        encoding = encoder(batch, training=training)
        captions, length = ops.shape(batch["tokens"])[1:]
        targets = ops.reshape(batch["tokens"], (-1, length))
        context, states = decoder.start(encoding, captions)
        advantages = ops.reshape(batch.get("advantages", ops.ones_like(targets[:, 0])), (-1, 1))
        rows = (targets, advantages, context, states)
        targets, advantages, context, states = only(targets[:, 0] != PAD, rows)
        previous = ops.pad(targets[:, :-1], [[0, 0], [1, 0]], constant_values=START)
        outputs, _ = decoder.read(context, previous, states, training)

        real = ops.cast(targets != PAD, "float32")
        weights = ops.reshape(real * ops.cast(advantages, "float32"), (-1,))
        outputs, targets = ops.reshape(outputs, (-1, decoder.units)), ops.reshape(targets, (-1,))
        kept = ops.arange(ops.shape(targets)[0], dtype="int32")
        outputs, targets, weights, kept = only(targets != PAD, (outputs, targets, weights, kept))
        logits = decoder.logits(context, outputs, kept // length)
        losses = ops.sparse_categorical_crossentropy(targets, logits, from_logits=True)
        divisor = ops.max(batch["divisor"]) if "divisor" in batch else ops.sum(real)
        loss = ops.sum(losses * weights) / divisor

        if "spliced" in batch:
            count = ops.sum(ops.ones_like(batch["cuts"], "int32"), 1)
            logit = encoder.cut(batch["spliced"], count, training)["boundary_logit"]
            loss += ops.mean(ops.binary_crossentropy(batch["cuts"], logit, True)[:, 1:])
        return {**encoding, "loss": loss}

    def differentiated(
        self, batch: Batch, scale: Callable[[Any], Any]
    ) -> tuple[dict[str, Any], dict[int, Any]]:
        """On TensorFlow: the batch's figures, and the gradients of `scale(loss)`.

        Each is filed under its place in `trainable_weights`.
        """
        import tensorflow as tf

        with tf.GradientTape() as tape:
            found = self(batch, training=True)
            loss = scale(found["loss"])
        gradients = enumerate(tape.gradient(loss, self.trainable_weights))
        # On videos, the hybrid model's parts that only stand-ins teach are meant to rest.
        used = {n: tf.convert_to_tensor(g) for n, g in gradients if g is not None}
        return {"loss": found["loss"], **self.boundary_rates(batch, found)}, used

    def boundary_rates(self, batch: dict[str, Any], found: dict[str, Any]) -> dict[str, Any]:
        """Both rates, since a probability under 0.5 fires in training and never at test."""
        if "boundaries" not in found:
            return {}
        chances = ops.cast(ops.maximum(ops.sum(batch["appearance_count"] - 1), 1), "float32")
        fired = {
            SAMPLED: found["boundaries"],
            THRESHOLDED: found["boundary_probability"] > 0.5,
        }
        return {name: ops.sum(ops.cast(x, "float32")) / chances for name, x in fired.items()}
