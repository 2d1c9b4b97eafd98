"""What an export does with a request before its model sees it: checks it, and decodes its JPEGs."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from keras import ops

from preprocessing.features.contract import BAD_VIDEO, MAX_FRAMES
from preprocessing.features.extraction import steps_at_once
from preprocessing.features.key_frames import GROUP, nearest_in_group
from preprocessing.features.streams import INPUTS, Sampler
from preprocessing.video.container import MAX_PIXELS
from preprocessing.video.sampling import Sampling

Tensors = dict[str, tf.Tensor]
OnBatch = Callable[[Tensors], Tensors]


def failing_alone(function: OnBatch, check: Callable[[Tensors], Any]) -> OnBatch:
    """Returns `function` with an output `error` [batch], so that a bad video fails no other.

    TensorFlow Serving joins strangers' requests into a batch, and a failed operation fails all of
    it. So `check` is first run on each video by itself. Those for which it fails are left out, and
    get a message and blank outputs. If that leaves none, the call fails as `function` does.
    """

    def passing_rows(inputs: Tensors, batch: tf.Tensor) -> tf.Tensor:
        def checked(row: tf.Tensor) -> tf.Tensor:
            video = {name: value[row : row + 1] for name, value in inputs.items()}
            with tf.control_dependencies(tf.nest.flatten(check(video))):
                return tf.identity(row)

        # This is the only way in which a graph can catch an error.
        passed = tf.data.Dataset.range(batch).map(checked).ignore_errors()
        rows = tf.range(batch)
        is_good = passed.reduce(rows < 0, lambda found, row: found | (rows == row))
        return tf.where(is_good | ~tf.reduce_any(is_good))[:, 0]

    def run(inputs: Tensors) -> Tensors:
        sizes = tf.stack([tf.shape(value, tf.int64)[0] for value in inputs.values()])
        same = tf.debugging.Assert(tf.reduce_all(sizes == sizes[0]), ["batch sizes must be equal"])
        with tf.control_dependencies([same]):
            batch = tf.identity(sizes[0])
        rows = tf.cond(batch > 1, lambda: passing_rows(inputs, batch), lambda: tf.range(batch))
        outputs = function({name: tf.gather(value, rows) for name, value in inputs.items()})
        # Each video's place among the outputs, after a blank row for those that were left out.
        places = tf.scatter_nd(rows[:, None], tf.range(tf.size(rows)) + 1, [batch])
        spread = {
            name: tf.gather(tf.concat([tf.zeros_like(value[:1]), value], 0), places)
            for name, value in outputs.items()
        }
        return {**spread, "error": tf.where(places > 0, "", BAD_VIDEO)}

    return run


def check_sampled(samplers: Mapping[str, Sampler], inputs: Tensors) -> list[tf.Tensor]:
    """Returns tensors that can be computed only if the counts fit and the frames can be decoded."""
    checks = []
    for name, sampler in samplers.items():
        items, count = inputs[name], INPUTS[name].count
        counts = checked_count(inputs[count], items, count, sampler.group)
        real = tf.boolean_mask(items, tf.sequence_mask(counts, tf.shape(items)[1]))
        if isinstance(sampler, Sampling):
            checks.append(tf.map_fn(lambda jpeg: tf.reduce_max(_image(jpeg)), real, tf.uint8, 1))
        else:
            checks.append(_if_finite(real, real, name))
    return checks


def checked_features(inputs: Tensors) -> Tensors:
    """Returns the inputs of `from_features`, once their counts fit and their values are finite."""
    checked = {}
    for name in (name for name in inputs if not name.endswith("_count")):
        steps, count = inputs[name], f"{name}_count"
        checked[count] = checked_count(inputs[count], steps, count)
        real = tf.boolean_mask(steps, tf.sequence_mask(checked[count], tf.shape(steps)[1]))
        checked[name] = _if_finite(real, steps, name)
    return checked


def checked_count(count: tf.Tensor, padded: tf.Tensor, name: str, group: int = 1) -> tf.Tensor:
    """Returns `count`, once it gives each row of `padded` from 1 to MAX_FRAMES whole steps."""
    most = MAX_FRAMES * group
    fits = (count >= 1) & (count <= tf.minimum(tf.shape(padded)[1], most)) & (count % group == 0)
    message = f"{name} must be from 1 to the padded length for each video, at most {most}"
    message += f", and a multiple of {group}" if group > 1 else ""
    checked = tf.debugging.Assert(tf.reduce_all(fits) & (tf.size(count) > 0), [message])
    with tf.control_dependencies([checked]):
        return tf.identity(count)


def on_key_frames(encode: OnBatch, sampling: Sampling, inputs: Tensors) -> Tensors:
    """As `encode`, but only for the key frames, whose vectors stand for the other frames'."""
    frames = inputs["frames"]
    count = checked_count(inputs["frame_count"], frames, "frame_count")
    batch, time = tf.shape(frames)[0], tf.shape(frames)[1]
    places = tf.cast(tf.where(tf.sequence_mask(count, time)), tf.int32)
    real = tf.gather_nd(frames, places)
    starts = tf.cast(tf.where(places[:, 1] % GROUP == 0)[:, 0], tf.int32)
    edges = tf.concat([starts, [tf.size(real)]], 0)

    def choose(n: tf.Tensor, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        group = _decoded(real[edges[n] : edges[n + 1]], sampling)
        return n + 1, tf.concat([done, edges[n] + nearest_in_group(ops, group)], 0)

    shapes = tf.TensorShape(()), tf.TensorShape((None,))
    _, nearest = tf.while_loop(lambda n, _: n < tf.size(starts), choose, (0, starts[:0]), shapes, 1)
    keys, key_of_frame = tf.unique(nearest)
    encoded = encode({"frames": tf.gather(real, keys)[:, None], "frame_count": tf.ones_like(keys)})
    vectors = tf.gather(encoded["appearance"][:, 0], key_of_frame)
    appearance = tf.scatter_nd(places, vectors, [batch, time, vectors.shape[-1]])
    return {"appearance": appearance, "appearance_count": count}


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
        encoded = network(_decoded(real[n * chunk : (n + 1) * chunk], sampler))
        widths.append(encoded.shape[-1])
        return n + 1, done.write(n, encoded)

    empty = tf.TensorArray(tf.float32, chunks, infer_shape=False, element_shape=(None, None))
    _, done = tf.while_loop(lambda n, _: n < chunks, one_chunk, (0, empty), parallel_iterations=1)
    encoded = tf.scatter_nd(places, done.concat(), tf.cast([batch, time, widths[0]], tf.int64))
    return tf.ensure_shape(encoded, (None, None, widths[0]))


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
    image = _image(jpeg)
    return tf.cond(
        tf.reduce_all(tf.shape(image)[:2] == size),
        lambda: tf.cast(image, tf.float32),
        lambda: tf.clip_by_value(
            tf.image.resize(image, (size, size), "bicubic", antialias=True), 0, 255
        ),
    )


def _image(jpeg: tf.Tensor) -> tf.Tensor:
    shape = tf.io.extract_jpeg_shape(jpeg, tf.int64)
    small = tf.debugging.Assert(
        shape[0] * shape[1] <= MAX_PIXELS, [f"a frame is over the limit of {MAX_PIXELS} pixels"]
    )
    with tf.control_dependencies([small]):
        return tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE")


def _if_finite(values: tf.Tensor, result: tf.Tensor, name: str) -> tf.Tensor:
    finite = tf.reduce_all(tf.math.is_finite(values))
    with tf.control_dependencies([tf.debugging.Assert(finite, [f"{name} is not finite"])]):
        return tf.identity(result)
