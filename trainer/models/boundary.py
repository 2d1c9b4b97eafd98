"""The boundary-aware encoder and its decoder (Baraldi, Grana and Cucchiara 2017)."""

from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import streams
from trainer.config import WIDEST_TO_ANALYSE, Architecture
from trainer.layers.boundary_cell import BoundaryLstm
from trainer.layers.change import ChangePrior, cosine_distances
from trainer.layers.decoder import Decoder
from trainer.layers.lstm import SegmentLstm
from trainer.layers.sequences import is_real, resampled, without_padding
from trainer.layers.standardise import Standardise

Inputs = dict[str, Any]
_EMBEDDING_PACE = 0.05  # How fast the frame embedding learns after a head start, beside the rest.
_BRIDGED_PACE = 0.02  # The same, where it starts from a map that was fitted on thousands of clips.
_LONG_MEMORY = (-2.0, 6.0, 0.0, 3.0)  # Biases of the input, forget, candidate and output gates.
_FREE_BOUNDARIES = 2  # In a video. The paper finds fewer than three in most.
_FRAMES_FOR_A_FREE_BOUNDARY = 4  # With fewer frames, two boundaries would cut at nearly all.
_PRICE = 0.05  # Of each further boundary, in the loss of each word.


class SequenceEncoder(keras.Layer):
    """What the paper's encoders share: the streams side by side, standardised and embedded."""

    def __init__(self, sizes: Architecture, features: FeatureSpec) -> None:
        super().__init__()
        read = [stream for stream in streams(features) if stream.name != "cuts"]
        self.others, widths = tuple(s.name for s in read[1:]), [s.width for s in read]
        self.standardise = Standardise(sum(widths), widths)
        self.embedding = keras.layers.Dense(sizes.embedding, kernel_initializer="glorot_normal")
        self.dropout = keras.layers.Dropout(sizes.dropout)
        self._drops_outputs = "input-dropout" not in sizes.parts

    def build(self, shapes: Any) -> None:
        self.embedding.build((sum(self.standardise.parts),))

    def adapt(self, batches: Iterable[Inputs]) -> None:
        self.standardise.adapt(self._real_steps(batches))

    def take_head_start(self, batches: Iterable[Inputs], bridge: np.ndarray | None = None) -> None:
        """After `adapt`: embeds frames by their principal components, and lets that change slowly.

        An embedding that is learned freely from some hundreds of videos learns them by heart.

        Args:
            bridge: A map [width, any] from frames to what captions say of them. The components are
                then those of its outputs, which leave out what no caption mentions. Each has unit
                variance, since the small ones are what tells an onion from a carrot.
        """
        width, units = self.embedding.kernel.shape
        if width > WIDEST_TO_ANALYSE:
            return
        mean, scale = self.standardise.mean.numpy(), self.standardise.scale.numpy()
        steps = ((frames - mean) * scale for frames in self._real_steps(batches))
        if bridge is None:
            kernel, pace = principal_embedding(steps, width, units), _EMBEDDING_PACE
        else:
            bridge = bridge / scale[:, None]  # It reads frames that are not standardised.
            meanings = (x @ bridge for x in steps)
            kernel = bridge @ principal_embedding(meanings, len(bridge.T), units, whitened=True)
            pace = _BRIDGED_PACE
        # Adam's steps have one size, so they matter less to a larger kernel on smaller inputs.
        self.embedding.kernel.assign(kernel / pace)
        self.standardise.scale.assign(scale * pace)

    def embedded(self, inputs: Inputs, training: bool) -> Any:
        """embedding(standardise(joined)), by streams: no copy is made of the wide steps."""
        frames, count = inputs["appearance"], inputs["appearance_count"]
        kernel = self.standardise.scale[:, None] * self.embedding.kernel
        x = self.embedding.bias - ops.matmul(self.standardise.mean[None], kernel)
        cuts = np.cumsum(self.standardise.parts)[:-1].tolist()
        kernels = ops.split(kernel, cuts) if cuts else [kernel]
        x = x + ops.matmul(frames, kernels[0])
        for name, part in zip(self.others, kernels[1:], strict=True):
            x = x + resampled(
                ops.matmul(inputs[name], part), inputs[f"{name}_count"], frames, count
            )
        return self.dropout(without_padding(x, count), training=training)

    def dropped(self, states: Any, training: bool) -> Any:
        """Dropout on an LSTM's outputs, which the part "input-dropout" leaves out."""
        return self.dropout(states, training=training) if self._drops_outputs else states

    def _real_steps(self, batches: Iterable[Inputs]) -> Iterator[np.ndarray]:
        """For each batch, [steps, width] without the padding."""
        for batch in batches:
            joined = self._joined(batch)
            real = np.asarray(is_real(joined, batch["appearance_count"]), bool)
            yield np.asarray(joined)[real]

    def _joined(self, inputs: Inputs) -> Any:
        frames, count = inputs["appearance"], inputs["appearance_count"]
        others = (resampled(inputs[n], inputs[f"{n}_count"], frames, count) for n in self.others)
        return ops.concatenate([frames, *others], -1) if self.others else frames


class BoundaryEncoder(SequenceEncoder):
    """The paper's encoder. Three of the architecture's `parts` change its detector.

    - "damped" divides Eq. 1's logit by the root of the units, as attention does its scores. The
      logit is otherwise a product of two trained factors over a thousand terms each, which a few
      steps drive to where the sigmoid has no gradient.
    - "change" adds a ChangePrior to the logit.
    - "sparing" has a video pay, in training, for the boundaries that it expects beyond a few.
      A small model otherwise learns to cut at every frame, so that its second LSTM sees them all.
      The ChangePrior is then not trained, or it would flatten to one chance for all frames.
    """

    def __init__(self, sizes: Architecture, features: FeatureSpec) -> None:
        super().__init__(sizes, features)
        self.frames = BoundaryLstm(sizes.units, sizes.units**-0.5 if "damped" in sizes.parts else 1)
        self.segments = SegmentLstm(sizes.units)
        self.change = ChangePrior() if "change" in sizes.parts else None
        self._is_sparing = "sparing" in sizes.parts
        self._free_boundaries = min(
            _FREE_BOUNDARIES, features.max_frames / _FRAMES_FOR_A_FREE_BOUNDARY
        )
        if self._is_sparing and self.change:
            self.change.trainable = False

    def take_head_start(self, batches: Iterable[Inputs], bridge: np.ndarray | None = None) -> None:
        """Long segments need a long memory, so with "sparing" both LSTMs start as running sums."""
        super().take_head_start(batches, bridge)
        if self._is_sparing:
            for lstm in self.frames, self.segments:
                lstm.gates.bias.assign(np.repeat(_LONG_MEMORY, lstm.units))

    def adapt(self, batches: Iterable[Inputs]) -> None:
        distances: list[np.ndarray] = []

        def measured(batch: Inputs) -> Inputs:
            """`batches` can be read only once, and may not fit in memory."""
            each = np.asarray(cosine_distances(batch["appearance"]))
            distances.extend(
                video[1:n] for video, n in zip(each, batch["appearance_count"], strict=True)
            )
            return batch

        super().adapt(map(measured, batches) if self.change else batches)
        if self.change:
            self.change.adapt(distances)

    def call(self, inputs: Inputs, training: bool = False) -> dict[str, Any]:
        x, count = self.embedded(inputs, training), inputs["appearance_count"]
        prior = self.change(inputs["appearance"]) if self.change else None
        cut = self.frames(x, count, training=training, packed=True, prior=prior)
        if self._is_sparing and training:
            expected = ops.sum(ops.cast(cut["boundary_probability"], "float32"), 1)
            cut["price"] = _PRICE * ops.relu(expected - self._free_boundaries)
        summaries = self.dropped(cut["hidden"], training)
        video = self.segments(summaries, cut["ends"], training=training)
        return {**cut, "video": self.dropped(video, training)}


def decoder(sizes: Architecture, words: int) -> Decoder:
    return Decoder(words, sizes.embedding, sizes.units, sizes.layers, video_as_input=True)


def build(sizes: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Decoder]:
    language_model = decoder(sizes, words)
    return BoundaryEncoder(sizes, features), language_model


def principal_embedding(
    steps: Iterable[np.ndarray], width: int, units: int, whitened: bool = False
) -> np.ndarray:
    """A matrix [width, units] for centred `steps`, each [rows, width]. It gives unit variance.

    The components are mixed at random, so that dropout never takes the whole of an important one.
    If they are `whitened`, the small ones count as much as the large.
    """
    rows, scatter = 0, np.zeros((width, width), np.float32)
    for some in steps:
        rows += len(some)
        scatter += some.T @ some
    variances, axes = np.linalg.eigh(scatter / rows)
    kept = min(width, units)
    if whitened:  # The floor keeps directions that a few clips barely span from being blown up.
        floored = np.maximum(variances, 1e-3 * variances[-1] + 1e-12)
        variances, axes = variances / floored, axes / np.sqrt(floored)
    mixing = np.linalg.qr(np.random.standard_normal((units, kept)))[0].T
    deviation = np.sqrt(max(variances[-kept:].sum() / units, 1))
    embedding: np.ndarray = axes[:, -kept:] @ mixing / deviation
    return embedding
