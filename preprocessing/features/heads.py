"""From a network's output to a stream, for extraction and for the exported graph alike."""

from collections.abc import Callable
from typing import Any

from keras import ops

from preprocessing.backbones import C3D_LAYER
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import Stream
from preprocessing.text.sentences import embed_sentences

_SIGLIP_SCALE = 117.3  # The first SigLIP's own: exp(logit_scale).


Head = Callable[[Any, Any], Any]
"""From what a network saw, [batch, time, any], and its count, to a stream."""


def head(spec: FeatureSpec, stream: Stream) -> Head:
    if stream.backbone == "differences":
        return differences
    if stream.name == "actions" and stream.backbone == "siglip":
        prompts = [f"a photo of {verb}" for verb in spec.action_labels]
        verbs = _SIGLIP_SCALE * embed_sentences(prompts, spec.backbone).T
        return lambda seen, _: ops.softmax(ops.matmul(ops.normalize(seen), verbs))
    if stream.input == "motion_frames":
        start = C3D_LAYER * ("c3d-fc6", "c3d-fc7", "c3d").index(stream.backbone)
        return lambda seen, _: seen[..., start : start + stream.width]
    return lambda seen, _: seen


def differences(activations: Any, count: Any) -> Any:
    """How each step differs from the one before or after: the nearer, so as not to span a cut."""
    step = ops.arange(ops.shape(activations)[1], dtype="int32")[None, :, None]
    change, last = activations[:, 1:] - activations[:, :-1], count[:, None, None] - 1
    before, after = (ops.pad(change, [[0, 0], sides, [0, 0]]) for sides in ([1, 0], [0, 1]))
    nearer = ops.sum(before * before, -1, True) < ops.sum(after * after, -1, True)
    return ops.where((step > 0) & nearer | (step >= last), before, after)
