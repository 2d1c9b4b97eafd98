"""What makes the papers' recipes learn, and what a run says of itself."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from benchmarks.papers import extrapolated
from preprocessing.datasets import Clip, Dataset, load_dataset
from preprocessing.features.contract import padded
from preprocessing.features.extraction import extract_streams
from preprocessing.features.specification import FeatureSpec
from preprocessing.text.vocabulary import SPECIALS, Vocabulary
from trainer import storage
from trainer.config import Architecture, Decoding, Training
from trainer.job import estimate, settings
from trainer.job.plan import plan
from trainer.job.request import Request
from trainer.layers.change import ChangePrior
from trainer.models.boundary import BoundaryEncoder
from trainer.models.captioner import Captioner
from trainer.recipes import RECIPES
from trainer.recipes.departures import departures
from trainer.training.objective import CaptionLoss, Objective

SPEC = FeatureSpec(ready_made=(("appearance", 6),))
WORDS = Vocabulary([*SPECIALS, *"abcd"])


def encoder(*parts):
    keras.utils.set_random_seed(0)
    return BoundaryEncoder(Architecture("boundary", embedding=4, units=16, parts=parts), SPEC)


def learner(training):
    """Returns a tiny model's objective, and a batch of two sentences of four tokens."""
    keras.utils.set_random_seed(0)
    model = Captioner(Architecture("gru-mp", embedding=3, units=4), SPEC, WORDS, Decoding(1, 4))
    tokens = WORDS.encode(["a b c", "d c b"], 4)[:, None]
    return Objective(model, training), {**padded([*np.eye(6)[:2, None]]), "tokens": tokens}


def test_damping_divides_the_logit_by_the_root_of_the_units():
    inputs = padded([np.random.default_rng(0).normal(size=(2, 6))])
    plain, damped = (encoder(*parts)(inputs)["boundary_logit"] for parts in ((), ("damped",)))
    np.testing.assert_allclose(plain, 4 * damped, rtol=1e-4)


def test_a_detector_that_reads_change_starts_with_a_boundary_at_each_cut():
    rng = np.random.default_rng(0)
    shots = [[0, 0, 1, 1, 1], [2, 2, 2], [3, 4, 4, 5]]
    inputs = padded([np.eye(6)[own] + 0.01 * rng.random((len(own), 6)) for own in shots])
    model = encoder("damped", "change")
    model.adapt(iter([inputs]))
    assert 0.9 < float(model.change.threshold) < 1
    model.change.threshold.assign(0.5)
    fired = [np.flatnonzero(own).tolist() for own in model(inputs)["boundaries"]]
    assert fired == [[2], [], [1, 3]]


def test_a_sparing_model_pays_in_training_for_each_boundary_beyond_the_second():
    sizes = Architecture("boundary", 4, 16, dropout=0, parts=("damped", "change", "sparing"))
    model = Captioner(sizes, SPEC, WORDS, Decoding(1, 4))
    model.encoder.change.slope.assign(100)  # Every change of picture fires, and nothing else.
    loss, tokens = CaptionLoss(model, Training(1)), WORDS.encode(["a b c"], 4)[:, None]

    def price(pictures):
        batch = {**padded([np.eye(6)[pictures]]), "tokens": tokens}
        return float(loss(batch, training=True)["loss"] - loss(batch)["loss"])

    assert price([0, 0, 1, 1, 2, 2]) == pytest.approx(0, abs=1e-5)
    assert price([0, 1, 2, 3, 4, 5]) == pytest.approx(3 * 0.05, abs=1e-5)
    assert not model.encoder.change.trainable_weights


def test_a_sparing_encoder_starts_by_remembering_the_first_of_eight_frames():
    frames = np.random.default_rng(0).normal(size=(8, 6))
    inputs = padded([frames, np.vstack([-frames[:1], frames[1:]])])

    def remembered(*parts):
        model = encoder("damped", "change", *parts)
        model(inputs)
        model.take_head_start([inputs])
        model.change.bias.assign(-100)
        hidden = np.asarray(model(inputs)["hidden"])
        at_first, at_last = (np.linalg.norm(hidden[0, t] - hidden[1, t]) for t in (0, 7))
        return at_last / at_first

    assert remembered() < 0.2 and remembered("sparing") > 0.5


def test_the_loss_per_sentence_changes_the_gradient_and_not_the_figure():
    found = []
    for per_sentence in False, True:
        objective, batch = learner(Training(1, batch=2, per_sentence=per_sentence))
        figures, gradients, _ = objective.gradients(batch)
        found.append((float(figures["loss"]), np.asarray(gradients[0])))
    assert found[0][0] == found[1][0] and found[0][1].any()
    np.testing.assert_allclose(found[1][1], 4 * found[0][1], rtol=1e-4, atol=1e-7)


def test_rmsprop_takes_whole_steps_on_gradients_as_small_as_the_full_models():
    training = RECIPES["paper/gru-eve"].training
    objective, _ = learner(training)
    weights = objective.trainable_weights
    before = weights[0].numpy()
    objective.update([np.full(weight.shape, 1e-6, np.float32) for weight in weights], weights)
    assert (before - weights[0].numpy()).min() > 2 * training.learning_rate


def test_the_average_is_lent_and_training_goes_on_from_its_own_weights():
    objective, batch = learner(Training(1, averaging=0.75))
    bias, seen = objective.model.decoder.word_bias, []
    for _ in range(2):
        objective.update(*objective.gradients(batch)[1:])
        seen.append(bias.numpy())
    with objective.averaged():
        np.testing.assert_allclose(bias.numpy(), 0.75 * seen[0] + 0.25 * seen[1], atol=1e-7)
    np.testing.assert_array_equal(bias.numpy(), seen[1])


def test_departures_name_the_limit_on_frames_and_only_a_head_start_that_is_taken():
    recipe = Request("msvd", recipe="paper/boundary", max_frames=10).resolved()
    assert "frames: one in 5, at most 10, where the paper has one in 5" in departures(recipe)
    assert "principal components" in str(departures(recipe))
    assert "common words likely" not in str(departures(recipe, inherited=True))
    wide = replace(recipe.features, ready_made=(("appearance", 9000),))
    assert "principal components" not in str(departures(replace(recipe, features=wide)))


def test_a_papers_job_from_before_its_recipe_was_mended_goes_on_as_it_began(tiny_shapes, tmp_path):
    request = Request("shapes", tiny_shapes, tmp_path, recipe="paper/gru-eve-resnet50")
    request = replace(request, backbone="statistics")
    today = plan(request)
    assert today.recipe.training.epochs == 50 and today.recipe.training.averaging
    old = today.settings | {"training.monitor": "CIDEr", "training.patience": 50}
    old["training.head_start"] = False
    old |= {"decoding.beam": 1, "decoding.length_penalty": 0.7, "decoding.consensus": 0}
    for name in "per_sentence", "epsilon", "averaging":
        del old[f"training.{name}"]
    (tmp_path / storage.CHECKPOINTS / "00001").mkdir(parents=True)
    settings.FORMAT.write_file(tmp_path / "job.json", {"settings": old})
    recipe = plan(request).recipe
    assert recipe.decoding.beam == 1 < today.recipe.decoding.beam
    training = recipe.training
    assert (training.epsilon, training.averaging, training.patience) == (1e-7, None, 50)


def test_the_estimate_counts_real_words_and_no_cached_features(tiny_shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path))
    monkeypatch.setattr(estimate, "_gflops", lambda: 100)
    recipe, video = RECIPES["shapes/boundary"], load_dataset("shapes", tiny_shapes).clips[0].video

    def minutes(recipe, words):
        return estimate.minutes(Dataset("one", (Clip("a", "train", (words,), video),)), 0, recipe)

    before = minutes(recipe, "a")[0]
    extract_streams(recipe.features, video)
    assert minutes(recipe, "a")[0] < before
    large = replace(recipe, architecture=RECIPES["paper/gru-eve"].architecture)
    assert minutes(large, "a " * 15)[1] == pytest.approx(2 * minutes(large, "a " * 7)[1], rel=0.02)


def test_a_learning_curve_is_extended_along_the_log_of_the_videos():
    assert extrapolated({75: {"a": 10}, 150: {"a": 20}, 300: {"a": 30}}) == pytest.approx([50])


def test_with_few_frames_most_changes_stay_under_the_threshold():
    distances = np.random.default_rng(0).uniform(0.1, 1, (70, 3))
    prior = ChangePrior()
    prior.adapt(list(distances))
    assert np.mean(distances > float(prior.threshold.numpy())) == pytest.approx(1 / 7, abs=0.01)
