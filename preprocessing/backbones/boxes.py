"""Turns a detector's boxes into a row of fixed width for each frame."""

from typing import Any

from keras import ops


def summarise(probabilities: Any, labels: Any, centres: Any, classes: int, threshold: float) -> Any:
    """Detections to [frames, classes * 4]: each label's top probability, count, mean x and mean y.

    `probabilities` and `labels` are [frames, boxes]; `centres` is [frames, boxes, 2], in 0..1 from
    the top left. Only boxes above `threshold` count, and a label with none of them is all zeros.
    """
    confident = ops.expand_dims(probabilities > threshold, -1)
    named = ops.equal(ops.expand_dims(ops.cast(labels, "int32"), -1), ops.arange(classes))
    members = ops.cast(ops.logical_and(confident, named), "float32")  # [frames, boxes, classes]
    top = ops.max(members * ops.expand_dims(probabilities, -1), axis=1)
    count = ops.sum(members, axis=1)
    x, y = (ops.sum(members * centres[..., n : n + 1], 1) / ops.maximum(count, 1) for n in (0, 1))
    return ops.reshape(ops.stack([top, count, x, y], axis=-1), (-1, classes * 4))


def without_duplicates(probabilities: Any, labels: Any, boxes: Any) -> Any:
    """`probabilities` with 0 for a box that is part of a likelier one of its label, or holds one.

    `boxes` is [frames, boxes, 4]: centre, then size. DETR was trained to need no such step, but on
    small, soft frames it often finds one dog twice, or a person and again their arm.
    """
    low, high = (boxes[..., :2] + sign * boxes[..., 2:] / 2 for sign in (-1, 1))
    sides = ops.minimum(high[:, None], high[:, :, None]) - ops.maximum(
        low[:, None], low[:, :, None]
    )
    shared, area = ops.prod(ops.relu(sides), -1), ops.prod(boxes[..., 2:], -1)
    overlaps = shared > 0.8 * ops.minimum(area[:, None], area[:, :, None])
    likelier = probabilities[:, None] > probabilities[:, :, None]
    beaten = ops.any(overlaps & likelier & (labels[:, None] == labels[:, :, None]), -1)
    return ops.where(beaten, 0.0, probabilities)
