"""The boundary detector's step function and its straight-through gradient."""

from typing import Any

from keras import ops


def _step(logit: Any, z: Any) -> tuple[Any, Any]:
    probability = ops.sigmoid(logit)

    def gradient(*args: Any, upstream: Any = None) -> tuple[Any, Any]:
        upstream = args[0] if upstream is None else upstream  # Backends pass it differently.
        return upstream * probability * (1 - probability), ops.zeros_like(z)  # Eq. 12

    return ops.cast(probability > z, logit.dtype), gradient  # Eq. 11


def step(logit: Any, z: Any) -> Any:
    """1 where sigmoid(logit) > z, else 0, with the sigmoid's gradient.

    On TensorFlow, `ops.custom_gradient` is `tf.custom_gradient`.
    """
    return ops.custom_gradient(_step)(logit, z)
