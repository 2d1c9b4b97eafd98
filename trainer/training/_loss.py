"""The loss of both papers (the boundary paper's Eq. 13, GRU-EVE's Eq. 1), and its gradient."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from preprocessing.text.vocabulary import PAD
from trainer.config import Training
from trainer.models.captioner import Captioner
from trainer.training._likelihood import log_likelihoods
from trainer.training.data import Batch

SAMPLED, THRESHOLDED = "boundary_rate_sampled", "boundary_rate_thresholded"
LOGIT_SIZE = "boundary_logit_size"


class CaptionLoss(keras.Model):
    """The negative log likelihood of a batch's captions, for each word.

    A batch is a captioner's inputs with `tokens` [videos, captions, length]: each video is encoded
    once for all its captions, and a row of padding counts for nothing. It may also hold:

    - `advantages` [videos, captions], which weigh the captions in self-critical training
    - `divisor` [videos], to divide the summed loss by in place of the batch's own words
    - `spliced` frames with their true `cuts`, for a supervised loss on the boundary detector

    An encoder may give a `price` [videos], which is added for each of a video's words.

    With `training.per_sentence` the loss keeps its value, but has the gradient of the loss for each
    sentence, which is several times as large.
    """

    def __init__(self, model: Captioner, training: Training) -> None:
        super().__init__()
        self.model = model
        self._sentences = training.batch if training.per_sentence else None
        self.built = True
        self.autocast = False  # Counts and divisors must not pass through half precision.

    def call(self, batch: dict[str, Any], training: bool = False) -> dict[str, Any]:
        encoder = self.model.encoder
        encoding, targets = encoder(batch, training=training), batch["tokens"]
        weights = ops.cast(targets != PAD, "float32")
        divisor = ops.max(batch["divisor"]) if "divisor" in batch else ops.sum(weights)
        price = ops.sum(encoding["price"][:, None, None] * weights) if "price" in encoding else 0
        if "advantages" in batch:
            weights = weights * ops.cast(batch["advantages"], "float32")[..., None]
        log_p = log_likelihoods(self.model.decoder, encoding, targets, training)
        loss = (price - ops.sum(log_p * weights)) / divisor
        if self._sentences:
            value = ops.stop_gradient(loss)
            loss = value + (loss - value) * divisor / self._sentences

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
        """Both rates, since a probability under 0.5 fires in training and never at test.

        With them comes the mean size of the logits. Beyond about 5 the detector has no gradient.
        """
        if "boundaries" not in found:
            return {}
        chances = ops.cast(ops.maximum(ops.sum(batch["appearance_count"] - 1), 1), "float32")
        probability = ops.cast(found["boundary_probability"], "float32")  # 0 where none can fire.
        odds = ops.maximum(probability, 1e-7) / ops.maximum(1 - probability, 1e-7)
        by_frame = {
            SAMPLED: found["boundaries"],
            THRESHOLDED: probability > 0.5,
            LOGIT_SIZE: ops.where(probability > 0, ops.abs(ops.log(odds)), 0),
        }
        return {name: ops.sum(ops.cast(x, "float32")) / chances for name, x in by_frame.items()}
