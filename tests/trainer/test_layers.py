from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import pdist

from tests.trainer import equations
from trainer.layers.alignment import Alignment
from trainer.layers.boundary_cell import BoundaryLstm
from trainer.layers.change import Change
from trainer.layers.decoder import Decoder
from trainer.layers.gru import Gru
from trainer.layers.lstm import Lstm, SegmentLstm
from trainer.layers.nearest_clips import NearestClips
from trainer.layers.projection import FixedProjection
from trainer.layers.standardise import Standardise
from trainer.layers.step import step
from trainer.layers.tuning import times_constant

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3, 9, 5)).astype(np.float32)
COUNT = np.array([9, 1, 6], np.int32)
Z = RNG.random((3, 9), np.float32)


def scramble(layer):
    rng = np.random.default_rng(1)
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(0, 0.7, weight.shape))


def arrays(*weights):
    return [weight.numpy().astype(np.float64) for weight in weights]


@pytest.fixture
def encoder():
    frames, segments = BoundaryLstm(4), SegmentLstm(4)

    def run(**options):
        cut = frames(X, COUNT, **options)
        return segments(cut["hidden"], cut["ends"], training="z" in options), cut

    run()
    scramble(frames)
    scramble(segments)
    cell = frames.loop.cell
    detector = [frames.detector.kernel, cell.detector, frames.detector.bias, cell.vote]
    weights = (
        arrays(frames.gates.kernel, cell.recurrent, frames.gates.bias),
        [w.squeeze() for w in arrays(*detector)],
        arrays(segments.gates.kernel, segments.loop.cell.recurrent, segments.gates.bias),
    )
    return run, weights, [*detector, cell.recurrent]


@pytest.mark.parametrize("training", [False, True])
def test_the_boundary_encoder_follows_the_paper(encoder, training):
    """Catches a late reset, a second LSTM that steps on each frame, and a lost last segment."""
    run, weights, _ = encoder
    video, cut = run(z=Z, training=True) if training else run()
    assert 2 < np.sum(cut["boundaries"]) < 12
    for n, count in enumerate(COUNT):
        z = Z[n] if training else [0.5] * 9
        expected, boundaries = equations.boundary_encoder(X[n, :count], z, *weights)
        np.testing.assert_allclose(video[n], expected, atol=1e-5)
        assert list(cut["boundaries"][n]) == boundaries + [0] * (9 - count)


def test_the_steps_gradient_is_the_sigmoids():
    logit = tf.Variable([-2.0, 0.3, 1.0])
    with tf.GradientTape() as tape:
        fired = step(tf.identity(logit), tf.constant([0.05, 0.9, 0.5]))
        loss = tf.reduce_sum(fired * [1, 2, 3])
    p = equations.sigmoid(logit.numpy())
    assert list(fired) == [1, 0, 1]
    np.testing.assert_allclose(tape.gradient(loss, logit), p * (1 - p) * [1, 2, 3], rtol=1e-5)


@pytest.mark.slow
def test_the_detectors_gradient_matches_finite_differences(encoder):
    run, weights, variables = encoder

    @tf.function
    def gradients():
        with tf.GradientTape() as tape:
            video, cut = run(z=Z, training=True)
            loss = tf.reduce_sum(video[2])
        return tape.gradient(loss, variables), cut["boundaries"][2]

    found, fired = gradients()
    arguments = X[2, :6], fired.numpy().astype(float), *weights
    anchors = equations.relaxed_boundary_encoder(*arguments)[1]
    for gradient, weight in zip(found, [*weights[1], weights[0][1]], strict=True):
        losses = []
        for change in 1e-5, -2e-5:
            weight.flat[1] += change
            losses.append(equations.relaxed_boundary_encoder(*arguments, anchors)[0].sum())
        weight.flat[1] += 1e-5
        expected = (losses[0] - losses[1]) / 2e-5
        assert abs(expected) > 1e-6
        assert gradient.numpy().flat[1] == pytest.approx(expected, rel=2e-2)


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [(Gru(5), (X, X[:, 0])), (Lstm(4), (X, Z.round())), (SegmentLstm(4), (X, Z.round()))],
    ids=lambda value: type(value).__name__,
)
def test_gradients_taken_after_the_loop_are_those_taken_inside_it(layer, inputs):
    layer(*inputs)
    scramble(layer)
    found, x = [], tf.constant(inputs[0])
    for training in True, False:
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x, *inputs[1:], training=training) ** 2)
        found.append(tape.gradient(loss, [x, *layer.trainable_weights]))
    for deferred, plain in zip(*found, strict=True):
        np.testing.assert_allclose(deferred, plain, atol=1e-4)


def test_an_lstm_that_is_told_the_cells_boundaries_gives_its_states():
    cell, told = BoundaryLstm(4), Lstm(4)
    cell(X, COUNT)
    scramble(cell)
    cut = cell(X, COUNT)
    told(X, cut["boundaries"])
    told.gates.set_weights(cell.gates.get_weights())
    told.loop.cell.recurrent.assign(cell.loop.cell.recurrent)
    np.testing.assert_allclose(told(X, cut["boundaries"]), cut["hidden"], atol=1e-6)


def test_z_is_drawn_for_each_example_and_step():
    layer, x = BoundaryLstm(4), np.zeros((200, 30, 2), np.float32)
    fired = np.asarray(layer(x, np.full(200, 30), training=True)["boundaries"])[:, 1:]
    assert 0.45 < fired.mean() < 0.55
    assert fired.std(0).min() > 0.4 and fired.std(1).min() > 0.3


@pytest.mark.parametrize("paper", ["boundary", "gru-eve"])
def test_the_decoder_follows_the_paper(paper):
    eve = paper == "gru-eve"
    decoder = Decoder(11, 3, 5, 1 + eve, video_as_input=not eve, video_as_state=eve)
    tokens, encoding = RNG.integers(11, size=(3, 6)), {"video": X[:, 0]}
    decoder(encoding, tokens)
    scramble(decoder)
    logits = decoder(encoding, tokens)
    words, output, bias = arrays(decoder.embedding, decoder.output_words, decoder.word_bias)
    layers = [
        arrays(g.inputs.kernel, g.inputs.bias, g.loop.cell.gates, g.loop.cell.candidate)
        for g in decoder.grus
    ]
    for video, sentence, found in zip(X[:, 0], tokens, logits, strict=True):
        states = [video if eve else np.zeros(5)] * len(layers)
        extra = 0 if eve else video @ decoder.video.kernel.numpy()
        for t, token in enumerate(sentence):
            x = words[token]
            for n, layer in enumerate(layers):
                x = states[n] = equations.gru(x, states[n], *layer, extra)
            np.testing.assert_allclose(found[t], output @ x + bias, atol=1e-4)


def test_the_projection_is_a_fixed_matrix_and_tanh():
    layer = FixedProjection(4)
    found, matrix = layer(X[0]), np.zeros((4, 5))
    np.add.at(matrix, (np.arange(4)[:, None], layer.sources.numpy()), layer.signs.numpy())
    np.testing.assert_allclose(found, np.tanh(X[0] @ matrix.T), atol=1e-6)
    assert not layer.trainable_weights and np.any(matrix)


@pytest.mark.parametrize("density", [1.0, 0.002])
def test_the_projection_keeps_distances_as_well_as_a_dense_one(density):
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    x = (0.01 * rng.normal(size=(40, 8000)) * (rng.random((40, 8000)) < density)).astype("float32")

    def distortion(y):
        ratios = pdist(y) / pdist(x)
        return ratios.std() / ratios.mean()

    dense = distortion(x @ rng.normal(size=(8000, 256)))
    assert distortion(FixedProjection(256)(x)) < 1.25 * dense


def test_recall_averages_the_nearest_and_passes_over_its_own():
    layer = NearestClips(3, 3, words=8)
    keywords, shares = np.zeros((2, 3, 16))
    keywords[:, 0], shares[:, 0] = [5, 6, 7], 1
    layer.remember(0, vectors=np.eye(3), keywords=keywords, shares=shares)
    query = np.array([[0.9, 0.43, 0]], np.float32)
    assert layer(query)[1][0, 5] > 0.99
    assert layer(query, np.array([0], np.int32))[1][0, 6] > 0.99


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [
        (BoundaryLstm(4), (X, COUNT)),
        (SegmentLstm(4), (X, Z)),
        (Gru(5), (X, X[:, 0])),
        (Lstm(4), (X, Z)),
        (
            Decoder(7, 3, 5, 2, video_as_state=True, tied=True),
            ({"video": X[:, 0]}, COUNT[None].repeat(3, 0) % 7),
        ),
        (FixedProjection(4), (X[0],)),
        (Standardise(5), (X,)),
        (Alignment(5, 3), (X,)),
        (Change(4), (X, COUNT)),
        (NearestClips(6, 5, 9), (X[0],)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_layer_is_rebuilt_from_its_config_and_weights(layer, inputs):
    layer(*inputs)
    scramble(layer)
    twin = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    twin(*inputs)
    twin.set_weights(layer.get_weights())
    for ours, theirs in zip(
        *(keras.tree.flatten(one(*inputs)) for one in (layer, twin)), strict=True
    ):
        assert ours.dtype == tf.float32
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("units", [4, 256])  # The second has its recurrent matrix widened.
def test_skipping_the_padding_changes_no_real_step(units):
    x, count = np.concatenate([X, X[::-1]]), np.array([3, 9, 1, 6, 9, 2], np.int32)
    frames = BoundaryLstm(units)
    padded, packed = frames(x, count), frames(x, count, packed=True)
    real = np.arange(9) < count[:, None]
    assert 0 < np.asarray(padded["boundaries"]).sum() < real.sum() - len(x)
    for name in padded:
        np.testing.assert_allclose(packed[name][real], padded[name][real], atol=1e-5)
    assert not np.asarray(packed["hidden"])[~real].any()


@pytest.mark.parametrize("rows", [1, 6, 20])
def test_a_matrix_laid_out_afresh_gives_the_same_product_and_gradient(rows):
    matrix, x = (tf.constant(RNG.normal(size=(n, 1024)), tf.float32) for n in (1024, rows))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = times_constant(matrix, rows)(x)
    np.testing.assert_allclose(y, x @ matrix, atol=1e-3)
    np.testing.assert_allclose(tape.gradient(y, x, x), x @ tf.transpose(matrix), atol=1e-3)


def test_multiplying_each_word_once_changes_no_logit_and_no_gradient(monkeypatch):
    decoder = Decoder(words=9, embedding=4, units=6, layers=2, video_as_input=True)
    video = {"video": np.eye(3, 5, dtype="float32")}
    tokens = np.int32([[1, 5, 5], [1, 5, 0], [1, 7, 5]])

    def logits_and_gradients():
        with tf.GradientTape() as tape:
            logits = decoder(video, tokens, training=True)
            loss = tf.reduce_sum(logits**2)
        return logits, *map(tf.convert_to_tensor, tape.gradient(loss, decoder.trainable_weights))

    plain = logits_and_gradients()
    monkeypatch.setattr("trainer.layers.decoder._WORTH_SHARING", 0)
    with mock.patch("tensorflow.unique", side_effect=tf.unique) as unique:
        shared = logits_and_gradients()
    assert unique.call_count == 1
    for ours, theirs in zip(shared, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
