"""The boundary paper's baselines (section 5): plain LSTMs, and boundaries that are not learned."""

from typing import Any

from keras import ops

from preprocessing.features.specification import FeatureSpec
from trainer.config import Architecture
from trainer.layers.decoder import Decoder
from trainer.layers.lstm import Lstm, SegmentLstm
from trainer.layers.sequences import is_real, last, segment_ends, steps
from trainer.models import KINDS
from trainer.models.boundary import BoundaryEncoder, Inputs, SequenceEncoder, decoder


class LstmEncoder(SequenceEncoder):
    """One or two layers, whose last state is the video vector."""

    def __init__(self, sizes: Architecture, features: FeatureSpec) -> None:
        super().__init__(sizes, features)
        self.lstms = [Lstm(sizes.units) for _ in range(1 + (sizes.model == "double-lstm"))]

    def call(self, inputs: Inputs, training: bool = False) -> dict[str, Any]:
        x = self.embedded(inputs, training)
        for lstm in self.lstms:
            x = lstm(x, ops.zeros_like(x[..., 0]), training=training)
            x = self.dropped(x, training)
        return {"video": last(x, inputs["appearance_count"])}


class PresetBoundaryEncoder(SequenceEncoder):
    """The two-level encoder, cut at a shot detector's `cuts` or into equal chunks.

    There are as many chunks as `teacher`, a trained boundary encoder, finds segments in that video.
    """

    def __init__(self, sizes: Architecture, features: FeatureSpec) -> None:
        super().__init__(sizes, features)
        self.frames, self.segments = Lstm(sizes.units), SegmentLstm(sizes.units)
        self.teacher = None
        if KINDS[sizes.model].has_teacher:
            self.teacher = BoundaryEncoder(sizes, features)
            self.teacher.trainable = False

    def call(self, inputs: Inputs, training: bool = False) -> dict[str, Any]:
        x, count = self.embedded(inputs, training), inputs["appearance_count"]
        boundaries = ops.cast(self.boundaries(inputs), x.dtype)
        summaries = self.dropped(self.frames(x, boundaries, training=training), training)
        video = self.segments(summaries, segment_ends(boundaries, count), training=training)
        return {"video": self.dropped(video, training)}

    def boundaries(self, inputs: Inputs) -> Any:
        """[batch, time]: 1 where a segment begins, but for the first."""
        frames, count = inputs["appearance"], inputs["appearance_count"]
        if self.teacher:
            ends = self.teacher(inputs, training=False)["ends"]
            chunks = ops.sum(ops.cast(ends > 0.5, "int32"), 1, keepdims=True)
            chunk, before = (t * chunks // count[:, None] for t in (steps(ends), steps(ends) - 1))
            begins = chunk != before
        else:
            padded = ops.concatenate([inputs["cuts"][..., 0], ops.zeros_like(frames[..., 0])], 1)
            begins = ops.take(padded, steps(frames)[0], axis=1) > 0.5
        return ops.cast(begins & (steps(frames) > 0), frames.dtype) * is_real(frames, count)


def build(sizes: Architecture, features: FeatureSpec, words: int) -> tuple[Any, Decoder]:
    encoder = LstmEncoder if sizes.model in ("lstm", "double-lstm") else PresetBoundaryEncoder
    return encoder(sizes, features), decoder(sizes, words)
