from types import SimpleNamespace

import keras
import numpy as np
import pytest
from scipy.special import log_softmax

from preprocessing.features.specification import FeatureSpec
from preprocessing.text.vocabulary import PAD, SPECIALS, START, Vocabulary
from trainer.config import Architecture, Decoding, Training
from trainer.models.captioner import Captioner
from trainer.training.objective import Objective
from trainer.training.self_critical import SelfCritic


@pytest.fixture(scope="module")
def drawn():
    """A tiny model, its critic, and one batch of the model's own sentences."""
    keras.utils.set_random_seed(0)
    words, spec = Vocabulary([*SPECIALS, *"abcd"]), FeatureSpec(ready_made=(("appearance", 3),))
    model = Captioner(Architecture("gru-mp", embedding=3, units=4), spec, words, Decoding(1, 4))
    batch = {
        "appearance": np.random.default_rng(0).normal(size=(2, 2, 3)).astype(np.float32),
        "appearance_count": np.int32([2, 2]),
        "clip": np.int32([0, 1]),
    }
    data = SimpleNamespace(references=[["a b", "a"], ["c d", "d"]], epoch=lambda seed: [batch])
    critic = SelfCritic(model, data)
    return model, critic, next(critic.epoch([0]))


def test_a_sample_is_weighed_against_the_mean_of_the_others(drawn):
    model, critic, batch = drawn
    for clip, (samples, found) in enumerate(zip(batch["tokens"], batch["advantages"], strict=True)):
        rewards = [critic.reward(clip, model.vocabulary.decode(ids)) for ids in samples]
        expected = [reward - np.delete(rewards, n).mean() for n, reward in enumerate(rewards)]
        assert np.ptp(rewards) > 0.1 and found == pytest.approx(expected, abs=1e-5)


def test_the_gradient_is_that_of_the_weighed_log_probabilities(drawn):
    model, _, batch = drawn
    tokens = batch["tokens"].reshape(-1, batch["tokens"].shape[-1])
    inputs = {name: batch[name].repeat(5, 0) for name in ("appearance", "appearance_count")}
    previous = np.pad(tokens[:, :-1], [[0, 0], [1, 0]], constant_values=START)

    def loss():
        logits = log_softmax(np.asarray(model(inputs, previous), np.float64), -1)
        each = np.take_along_axis(logits, tokens[..., None], -1)[..., 0] * (tokens != PAD)
        return -batch["advantages"].ravel() @ each.sum(1) / np.sum(tokens != PAD)

    _, gradients, weights = Objective(model, Training(1)).gradients(batch)
    assert len(weights) == len(model.trainable_weights)
    for gradient, weight in zip(map(np.asarray, gradients), weights, strict=True):
        start, size, losses = weight.numpy(), np.linalg.norm(gradient), []
        for step in 0.02, -0.02:
            weight.assign(start + step * gradient / size)
            losses.append(loss())
        weight.assign(start)
        assert (losses[0] - losses[1]) / 0.04 == pytest.approx(size, rel=0.02), weight.path
