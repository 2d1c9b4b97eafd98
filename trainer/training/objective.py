"""The loss of both papers (the boundary paper's Eq. 13, GRU-EVE's Eq. 1), and the training step."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
from keras import ops

from preprocessing.runtime.graphs import compiled
from preprocessing.text.vocabulary import PAD, START
from trainer.config import Training
from trainer.layers.decoder import Decoder
from trainer.layers.tuning import Packing, shapes_may_vary
from trainer.models import LanguageModel
from trainer.models.captioner import Captioner
from trainer.training.batches import Batch

_WORTH_FUSING = 10_000_000  # Weights. A smaller model's update is quicker than XLA's compiler.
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


def _optimizer(training: Training) -> keras.optimizers.Optimizer:
    kind, options = {
        "adadelta": (keras.optimizers.Adadelta, {"rho": 0.95, "epsilon": 1e-6}),
        "rmsprop": (keras.optimizers.RMSprop, {"epsilon": training.epsilon}),
        "adamw": (
            keras.optimizers.AdamW,
            {"weight_decay": 0.05, "beta_2": 0.98, "global_clipnorm": 1.0},
        ),
    }[training.optimizer]
    if training.averaging:
        options |= {"use_ema": True, "ema_momentum": training.averaging}
    return kind(training.learning_rate, **options)


class Objective(CaptionLoss):
    """A model's loss with the optimiser that lowers it. CaptionLoss says what a batch holds.

    On TensorFlow every step ends in `update`, on one device or many. Other backends take Keras's
    own step on the same loss.
    """

    def __init__(self, model: Captioner, training: Training) -> None:
        super().__init__(model, training)
        self.sampled, self.thresholded = (keras.metrics.Mean(n) for n in (SAMPLED, THRESHOLDED))
        self._logit_size = keras.metrics.Mean(LOGIT_SIZE)
        self._averages = bool(training.averaging)
        self.compile(_optimizer(training), jit_compile=keras.backend.backend() == "jax")
        self.optimizer.build(self.trainable_variables)

    def state(self) -> list[Any]:
        """Weights, random generators and the optimiser's moments."""
        return [*self.model.variables, *self.optimizer.variables]

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside it the model has the moving average of its weights, if the recipe keeps one."""
        weights = self.trainable_variables if self._averages else []
        trained = [weight.numpy() for weight in weights]
        self.optimizer.finalize_variable_values(weights)
        yield
        for weight, value in zip(weights, trained, strict=True):
            weight.assign(value)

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
        figures, gradients = self.differentiated(batch, self.optimizer.scale_loss)
        return figures, list(gradients.values()), [self.trainable_weights[n] for n in gradients]

    def update(self, gradients: list[Any], weights: list[Any]) -> None:
        """On TensorFlow: clips the gradients and applies them."""
        import tensorflow as tf

        def apply(gradients: list[Any]) -> None:
            self.optimizer.apply(gradients, weights)

        # XLA makes one pass over each weight of the optimiser's dozen. It loses on the rest.
        fuse = sum(math.prod(weight.shape) for weight in weights) > _WORTH_FUSING
        (tf.function(apply, jit_compile=True, autograph=False) if fuse else apply)(gradients)

    @functools.cached_property
    def _graph_step(self) -> Callable[[Batch], Any]:
        def step(batch: Batch) -> dict[str, Any]:
            figures, gradients, weights = self.gradients(batch)
            self.update(gradients, weights)
            return figures

        return compiled(step)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *args: Any, **kwargs: Any) -> Any:
        return y_pred["loss"]

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if rates := self.boundary_rates(x, y_pred):
            for metric in self.sampled, self.thresholded, self._logit_size:
                metric.update_state(rates[metric.name])
        return self.get_metrics_result()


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
    return Packing(targets, count, _same_prefix(targets, count, captions) if may_share else None)


def _same_prefix(targets: Any, count: Any, captions: Any) -> Any:
    """For each step, its video's first caption that has that step, and the same words before."""
    length = ops.shape(targets)[1]
    words = ops.reshape(targets, (-1, captions, length))
    differs = ops.cast(words[:, :, None] != words[:, None], "int32")
    alike = ops.cumsum(differs, -1) == differs  # [videos, captions, others, length]
    reaches = ops.arange(length, dtype="int32") < ops.reshape(count, (-1, 1, captions, 1))
    first = ops.reshape(ops.argmax(ops.cast(alike & reaches, "int32"), 2), (-1, length))
    return first + ops.arange(ops.shape(targets)[0], dtype="int32")[:, None] // captions * captions
