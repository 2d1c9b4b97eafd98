"""From a network's output to a stream, for extraction and for the exported graph alike."""

import functools
from typing import Any

import numpy as np
from keras import ops

from preprocessing.backbones import C3D_LAYER
from preprocessing.specification import FeatureSpec
from preprocessing.streams import Stream

_SIGLIP_SCALE = 117.3  # The checkpoint's own: exp(logit_scale).


def head(spec: FeatureSpec, stream: Stream, seen: Any, count: Any) -> Any:
    """`seen` [batch, time, any], from the network of the stream's input, to the stream."""
    if stream.backbone == "differences":
        return differences(seen, count)
    if stream.name == "actions" and stream.backbone == "siglip":
        cosines = ops.matmul(ops.normalize(seen), _verb_vectors(spec.action_labels).T)
        return ops.softmax(_SIGLIP_SCALE * cosines)
    if stream.input == "motion_frames":
        start = C3D_LAYER * ("c3d-fc6", "c3d-fc7", "c3d").index(stream.backbone)
        return seen[..., start : start + stream.width]
    return seen


def differences(activations: Any, count: Any) -> Any:
    """How each step differs from the one before or after: the nearer, so as not to span a cut."""
    step = ops.arange(ops.shape(activations)[1], dtype="int32")[None, :, None]
    change, last = activations[:, 1:] - activations[:, :-1], count[:, None, None] - 1
    before, after = (ops.pad(change, [[0, 0], sides, [0, 0]]) for sides in ([1, 0], [0, 1]))
    nearer = ops.sum(before * before, -1, True) < ops.sum(after * after, -1, True)
    return ops.where((step > 0) & nearer | (step >= last), before, after)


@functools.cache
def _verb_vectors(verbs: tuple[str, ...]) -> np.ndarray:
    from preprocessing.sentences import embed_sentences

    return embed_sentences([f"a photo of {verb}" for verb in verbs])
