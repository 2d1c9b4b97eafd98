import keras
import numpy as np
import pytest
from keras import ops

from preprocessing.runtime import lite
from preprocessing.runtime.conversion import convert
from preprocessing.runtime.onnx_graph import in_8_bits

WEIGHTS = np.random.default_rng(0).normal(size=(48, 64)).astype(np.float32)


def test_neighbouring_levels_cannot_overflow_16_bits():
    weights = np.concatenate([WEIGHTS, np.ones((1, 64)), np.zeros((1, 64))])
    levels, scale = in_8_bits(weights)
    assert 255 * abs(levels.reshape(-1, 2).sum(1)).max() < 2**15
    assert (abs(levels * scale[:, None] - weights).max(1) <= scale * 0.501).all()


def test_a_huge_token_does_not_spoil_the_others(tmp_path):
    weights = keras.Variable(WEIGHTS)

    def layer(x):
        return ops.matmul(x, ops.transpose(weights)) + WEIGHTS[:, 0]

    path = tmp_path / "network.onnx"
    path.write_bytes(convert(layer, [((None, 64), "float32")], [weights], True, to_onnx=True))
    x = np.stack([WEIGHTS[0] * 1e4, WEIGHTS[1], abs(WEIGHTS[2]), -abs(WEIGHTS[3]), 0 * WEIGHTS[4]])
    exact = x @ WEIGHTS.T + WEIGHTS[:, 0]
    errors = np.linalg.norm(lite._Session(path, 1)(x) - exact, axis=1)
    assert (errors < 0.02 * np.linalg.norm(exact, axis=1)).all()


def test_an_operation_without_a_translation_is_named():
    with pytest.raises(NotImplementedError, match="TANH has no translation"):
        convert(ops.tanh, [((1, 4), "float32")], [], True, to_onnx=True)
