"""The loss and the training step, for every backend."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from preprocessing.runtime.graphs import compiled
from preprocessing.text.vocabulary import PAD, START
from trainer.config import Training
from trainer.models.captioner import Captioner
from trainer.training.data import Batch
from trainer.tuning.rows import only

_OPTIMIZERS = {
    "adadelta": lambda rate: keras.optimizers.Adadelta(rate, rho=0.95, epsilon=1e-6),
    "rmsprop": lambda rate: keras.optimizers.RMSprop(rate),
    "adamw": lambda rate: keras.optimizers.AdamW(rate, 0.05, beta_2=0.98, global_clipnorm=1.0),
}
_WORTH_FUSING = 10_000_000  # Weights.


class Objective(keras.Model):
    """The negative log likelihood of a batch's captions, for each word.

    A batch is a captioner's inputs with `tokens` [videos, captions, length]: each video is encoded
    once for all its captions, and a row of padding counts for nothing. It may also hold:

    - `advantages` [videos, captions], which weigh the captions in self-critical training
    - `divisor` [videos], to divide the summed loss by in place of the batch's own words
    - `spliced` frames with their true `cuts`, for a supervised loss on the boundary detector
    """

    def __init__(self, model: Captioner, training: Training) -> None:
        super().__init__()
        self.model = model
        self.sampled = keras.metrics.Mean("boundary_rate_sampled")
        self.thresholded = keras.metrics.Mean("boundary_rate_thresholded")
        self.built = True
        self.autocast = False  # Counts and divisors must not pass through half precision.
        optimizer = _OPTIMIZERS[training.optimizer](training.learning_rate)
        self.compile(optimizer, jit_compile=keras.backend.backend() == "jax")
        self.optimizer.build(self.trainable_variables)

    def state(self) -> list[Any]:
        """Weights, random generators and the optimiser's moments."""
        return [*self.model.variables, *self.optimizer.variables]

    def step(self, batch: Batch, rate: float) -> dict[str, float]:
        """Updates the weights. Returns the loss before that, and any boundary rates."""
        self.optimizer.learning_rate.assign(rate)
        if keras.backend.backend() == "tensorflow":
            figures = self._graph_step(batch)
        else:
            self.reset_metrics()
            figures = self.train_on_batch(batch, return_dict=True)
        return {
            n: float(figures[n]) for n in (figures if self.model.finds_boundaries else ["loss"])
        }

    def gradients(self, batch: Batch) -> tuple[dict[str, Any], list[Any], list[Any]]:
        """On TensorFlow: the batch's figures, then gradients and the weights that they are of."""
        import tensorflow as tf

        with tf.GradientTape() as tape:
            found = self(batch, training=True)
            loss = self.optimizer.scale_loss(found["loss"])
        pairs = zip(
            tape.gradient(loss, self.trainable_weights), self.trainable_weights, strict=True
        )
        # On videos, the hybrid model's parts that only stand-ins teach are meant to rest.
        used = [(tf.convert_to_tensor(g), w) for g, w in pairs if g is not None]
        figures = {"loss": found["loss"], **self.boundary_rates(batch, found)}
        return figures, [g for g, _ in used], [w for _, w in used]

    @functools.cached_property
    def _graph_step(self) -> Callable[[Batch], Any]:
        import tensorflow as tf

        # XLA makes one pass over each weight of the optimiser's dozen. It loses on the rest.
        fuse = sum(int(ops.size(w)) for w in self.trainable_weights) > _WORTH_FUSING

        def step(batch: Batch) -> dict[str, Any]:
            figures, gradients, weights = self.gradients(batch)

            def update(gradients: list[Any]) -> None:
                self.optimizer.apply(gradients, weights)

            (tf.function(update, jit_compile=True, autograph=False) if fuse else update)(gradients)
            return figures

        return compiled(step)

    def call(self, batch: dict[str, Any], training: bool = False) -> dict[str, Any]:
        encoder, decoder = self.model.encoder, self.model.decoder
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

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *args: Any, **kwargs: Any) -> Any:
        return y_pred["loss"]

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if rates := self.boundary_rates(x, y_pred):
            for metric in self.sampled, self.thresholded:
                metric.update_state(rates[metric.name])
        return self.get_metrics_result()

    def boundary_rates(self, batch: dict[str, Any], found: dict[str, Any]) -> dict[str, Any]:
        """Both rates, since a probability under 0.5 fires in training and never at test."""
        if "boundaries" not in found:
            return {}
        chances = ops.cast(ops.maximum(ops.sum(batch["appearance_count"] - 1), 1), "float32")
        fired = {
            self.sampled.name: found["boundaries"],
            self.thresholded.name: found["boundary_probability"] > 0.5,
        }
        return {name: ops.sum(ops.cast(x, "float32")) / chances for name, x in fired.items()}
