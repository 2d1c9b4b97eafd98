"""JPEG bytes and sound samples to activations, inside the graph."""

from typing import Any

import tensorflow as tf

from preprocessing.features.contract import MAX_FRAMES
from preprocessing.features.extraction import steps_at_once
from preprocessing.features.streams import Sampler
from preprocessing.video.container import MAX_PIXELS
from preprocessing.video.sampling import Sampling


def checked_count(count: tf.Tensor, padded: tf.Tensor, name: str, group: int = 1) -> tf.Tensor:
    """`count`, once it is known to give each row of `padded` from 1 to MAX_FRAMES whole steps."""
    rows, length, most = tf.shape(padded)[0], tf.shape(padded)[1], MAX_FRAMES * group
    fits = (tf.size(count) == rows) & (rows > 0) & (length <= most)
    fits &= tf.reduce_all((count >= 1) & (count <= length) & tf.equal(count % group, 0))
    message = f"{name} must be from 1 to the padded length for each video, at most {most}"
    message += f", and a multiple of {group}" if group > 1 else ""
    with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
        return tf.identity(count)


def step_activations(network: Any, sampler: Sampler, items: tf.Tensor, steps: tf.Tensor) -> Any:
    """[batch, time * group] to [batch, time, width]. Padding is not decoded, and gives zeros.

    A server's batch limit counts videos, so the steps go through the network a few at a time.
    """
    group, chunk = sampler.group, steps_at_once(sampler)
    batch, time = tf.shape(items)[0], tf.shape(items)[1] // group
    places = tf.where(tf.sequence_mask(steps, time))
    real = tf.gather_nd(tf.reshape(items[:, : time * group], (batch, time, group)), places)
    chunks = (tf.shape(real)[0] + chunk - 1) // chunk
    widths = []

    def one_chunk(n: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        seen = network(_decoded(real[n * chunk : (n + 1) * chunk], sampler))
        widths.append(seen.shape[-1])
        return n + 1, done.write(n, seen)

    empty = tf.TensorArray(tf.float32, chunks, infer_shape=False, element_shape=(None, None))
    _, done = tf.while_loop(lambda n, _: n < chunks, one_chunk, (0, empty), parallel_iterations=1)
    seen = tf.scatter_nd(places, done.concat(), tf.cast([batch, time, widths[0]], tf.int64))
    return tf.ensure_shape(seen, (None, None, widths[0]))


def _decoded(steps: tf.Tensor, sampler: Sampler) -> tf.Tensor:
    if not isinstance(sampler, Sampling):
        return tf.ensure_shape(steps, (None, sampler.group))
    size = sampler.size
    pixels = tf.map_fn(
        lambda jpeg: _pixels(jpeg, size),
        tf.reshape(steps, (-1,)),
        fn_output_signature=tf.TensorSpec((size, size, 3)),
        parallel_iterations=2,
    )
    return tf.reshape(pixels, (-1, sampler.group, size, size, 3)) if sampler.group > 1 else pixels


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
