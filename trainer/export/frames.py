"""JPEG bytes to activations, inside the graph."""

from typing import Any

import tensorflow as tf

from preprocessing.features import FeatureSpec
from preprocessing.video.container import MAX_PIXELS
from trainer.inference.contract import MAX_FRAMES


def checked_count(count: tf.Tensor, padded: tf.Tensor, name: str) -> tf.Tensor:
    """`count`, once it is known to give each row of `padded` from 1 to MAX_FRAMES steps."""
    rows, steps = tf.shape(padded)[0], tf.shape(padded)[1]
    fits = (tf.size(count) == rows) & (rows > 0) & (steps <= MAX_FRAMES)
    fits &= tf.reduce_all((count >= 1) & (count <= steps))
    message = f"{name} must be from 1 to the padded length for each video, at most {MAX_FRAMES}"
    with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
        return tf.identity(count)


def frame_activations(backbone: Any, spec: FeatureSpec, frames: tf.Tensor, count: tf.Tensor) -> Any:
    """[batch, time] of JPEGs to [batch, time, width]. Padding is not decoded, and gives zeros.

    A server's batch limit counts videos, so the frames go through the backbone a few at a time.
    """
    places = tf.where(tf.sequence_mask(count, tf.shape(frames)[1]))
    jpegs, chunk, size = tf.gather_nd(frames, places), spec.frames_at_once, spec.sampling.size
    chunks = (tf.size(jpegs) + chunk - 1) // chunk

    def one_chunk(n: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        pixels = tf.map_fn(
            lambda jpeg: _pixels(jpeg, size),
            jpegs[n * chunk : (n + 1) * chunk],
            fn_output_signature=tf.TensorSpec((size, size, 3)),
            parallel_iterations=2,
        )
        return n + 1, done.write(n, backbone(pixels))

    empty = tf.TensorArray(tf.float32, chunks, infer_shape=False, element_shape=(None, spec.width))
    _, done = tf.while_loop(lambda n, _: n < chunks, one_chunk, (0, empty), parallel_iterations=1)
    shape = tf.concat([tf.shape(frames, tf.int64), [spec.width]], 0)
    return tf.ensure_shape(tf.scatter_nd(places, done.concat(), shape), (None, None, spec.width))


def _pixels(jpeg: tf.Tensor, size: int) -> tf.Tensor:
    """A frame of the model's size is untouched; any other is resized as the client would."""
    shape = tf.io.extract_jpeg_shape(jpeg, tf.int64)
    small = tf.debugging.Assert(
        shape[0] * shape[1] <= MAX_PIXELS, [f"a frame is over the limit of {MAX_PIXELS} pixels"]
    )
    with tf.control_dependencies([small]):
        image = tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE")
    return tf.cond(
        tf.reduce_all(shape[:2] == size),
        lambda: tf.cast(image, tf.float32),
        lambda: tf.clip_by_value(
            tf.image.resize(image, (size, size), "bicubic", antialias=True), 0, 255
        ),
    )
