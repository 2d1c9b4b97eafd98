import functools
import os
from dataclasses import replace
from unittest import mock

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocessing.features.contract import padded
from preprocessing.features.fourier import fourier_code
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import streams
from preprocessing.runtime.graphs import compiled
from preprocessing.text.vocabulary import SPECIALS, Vocabulary
from tests.processes import python
from trainer.config import Architecture, Decoding
from trainer.layers.decoder import Decoder
from trainer.models import MODELS, build_parts
from trainer.models.captioner import Captioner
from trainer.recipes import RECIPES
from trainer.training.objective import Objective

WORDS = Vocabulary([*SPECIALS, *"abcdefgh"])


def small_recipe(name):
    """The grounded model has no recipe for shapes, whose backbones read no text."""
    recipe = RECIPES[f"shapes/{'hybrid' if name == 'grounded' else name}"]
    return replace(recipe, architecture=replace(recipe.architecture, model=name))


@functools.cache
def untrained(name):
    keras.utils.set_random_seed(0)
    recipe = small_recipe(name)
    sizes = replace(recipe.architecture, memories=5 * (name in ("hybrid", "grounded")))
    model = Captioner(
        sizes, recipe.features, WORDS, Decoding(3, 6, consensus=4 * (name == "hybrid"))
    )
    return model, compiled(
        lambda x: (*model.search(x, model.decoding), model.boundary_probability(x))
    )


def video(model, steps, rng):
    """Random activations for each of the model's streams."""
    return {s.name: 2 * rng.random((steps, s.width)) - 1 for s in streams(model.features)}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=6)
@given(st.lists(st.integers(1, 9), min_size=2, max_size=4))
def test_padding_and_neighbours_change_nothing(name, counts):
    rng, (model, run) = np.random.default_rng(0), untrained(name)
    videos = [video(model, count, rng) for count in counts]
    batch = padded([*videos, video(model, 11, rng)])
    for stream in videos[0]:
        for row, count in zip(batch[stream], counts, strict=False):
            row[count:] = np.nan
    sentences, scores, boundaries = run(batch)
    for n, count in enumerate(counts):
        alone = run(padded(videos[n : n + 1]))
        np.testing.assert_array_equal(sentences[n], alone[0][0])
        np.testing.assert_allclose(scores[n], alone[1][0], atol=1e-4)
        np.testing.assert_allclose(boundaries[n], np.pad(alone[2][0], (0, 11 - count)), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_step_by_step_decoding_scores_as_training_does(name):
    model = untrained(name)[0]
    inputs = padded([video(model, 5, np.random.default_rng(0))])
    unjudged = mock.Mock(side_effect=lambda encoding, sentences, scores, repeats: (scores, scores))
    with mock.patch("trainer.models.grounded.GroundedEncoder.rerank", unjudged):
        sentences, scores = model.search(inputs, Decoding(2, 6, length_penalty=0))
    tokens = WORDS.encode([WORDS.decode(np.asarray(sentences[0, 0]))], 6)
    objective = Objective(model, small_recipe(name).training)
    loss = objective({**inputs, "tokens": np.stack([tokens, 0 * tokens], 1)})["loss"]
    assert float(loss) * (tokens > 0).sum() == pytest.approx(-float(scores[0, 0]), rel=1e-4)


def test_equal_chunks_are_as_many_as_the_teachers_segments():
    encoder, rng = untrained("boundary-chunks")[0].encoder, np.random.default_rng(0)
    inputs = padded([9 * rng.normal(size=(steps, 24)) for steps in (12, 12, 7, 1)])
    segments = np.sum(encoder.teacher(inputs)["ends"], 1)
    assert segments.max() > 2 and not encoder.teacher.trainable_weights
    found = np.asarray(encoder.boundaries(inputs))
    for begins, count, wanted in zip(found, inputs["appearance_count"], segments, strict=True):
        lengths = np.diff([0, *np.flatnonzero(begins), count])
        assert len(lengths) == wanted and np.ptp(lengths) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paper/boundary", "paper/gru-eve-1024"])
def test_a_papers_recipe_takes_steps_at_full_size(name):
    labels = {"object_labels": ("dog", ""), "action_labels": ("", "golf")}
    recipe = replace(RECIPES[name], features=replace(RECIPES[name].features, **labels))
    model = Captioner(recipe.architecture, recipe.features, WORDS, recipe.decoding)
    objective = Objective(model, recipe.training)
    batch = padded([video(model, 3, np.random.default_rng(0))])
    batch["tokens"] = WORDS.encode(["a b"], 2)[None]
    before = float(objective(batch)["loss"])
    for _ in range(2):
        objective.step(batch, recipe.training.learning_rate)
    assert float(objective(batch)["loss"]) < before


def test_jax_trains_and_decodes_without_tensorflow(job, clips):
    import cutline

    code = """
import sys
sys.modules["tensorflow"] = None
import cutline, numpy
from preprocessing.features.contract import padded
from trainer.recipes import RECIPES
from trainer.training.objective import Objective
captioner = cutline.load(sys.argv[1])
print(captioner.caption(sys.argv[2]))
tokens = captioner.model.vocabulary.encode(["a red circle"], 4)[None]
batch = {**padded([numpy.ones((4, 24))]), "tokens": tokens}
objective = Objective(captioner.model, RECIPES["shapes/boundary"].training)
losses = [objective.step(batch, 1e-3)["loss"] for _ in range(5)]
assert losses[-1] < losses[0]
"""
    said = python(code, job(), clips[0], env={**os.environ, "KERAS_BACKEND": "jax"})
    assert said.strip() == cutline.load(job()).caption(clips[0])


def on_features(model, width, steps, *bridge):
    spec = FeatureSpec(ready_made=(("appearance", width),))
    encoder, _ = build_parts(Architecture(model, embedding=4, units=8), spec, words=9)
    batch = {"appearance": np.float32(steps), "appearance_count": np.full(len(steps), 8, "int32")}
    encoder.adapt([batch])
    encoder(batch)
    encoder.take_head_start([batch], *bridge)
    return encoder, batch


def test_a_bridged_head_start_embeds_what_the_bridge_reads_and_not_what_varies_most():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    said, unsaid = rng.normal(size=(50, 8, 4)), 5 * rng.normal(size=(50, 8, 8))
    steps = np.concatenate([said, unsaid], -1) @ axes.T
    encoder, batch = on_features("boundary", 12, steps, np.float32(axes[:, :4]))
    embedded = np.reshape(encoder.embedded(batch, training=False), (-1, 4))
    unexplained = np.linalg.lstsq(embedded, (said - said.mean((0, 1))).reshape(-1, 4))[1]
    assert unexplained.max() < 0.01


def test_a_head_start_embeds_frames_by_what_varies_in_them_and_not_by_noise():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(50, 8, 4))
    steps = causes @ rng.normal(size=(4, 100)) + rng.normal(size=(50, 8, 100))
    encoder, batch = on_features("boundary", 100, steps)
    embedded = np.reshape(encoder.embedded(batch, training=False), (-1, 4))
    unexplained = np.linalg.lstsq(embedded, causes.reshape(-1, 4))[1] / len(embedded)
    assert unexplained.max() < 0.05 and embedded.var() == pytest.approx(1, rel=0.05)


def test_a_head_start_keeps_small_fourier_coefficients_small():
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(50, 1, 3)) + 0.01 * rng.normal(size=(50, 8, 3))
    encoder, batch = on_features("gru-eve", 3, steps)
    code = fourier_code(batch["appearance"], batch["appearance_count"], 4)
    deviations = np.reshape(encoder.standardise(code), (50, -1, 4)).std(0)
    assert deviations[:, 1:].max() < 0.01 * deviations[:, 0].min()


class OwnDecoder(Decoder):
    """As a user writes one: it has only what LanguageModel asks, and so reads the padding too."""

    def read(self, context, tokens, states, training=False, parents=None):
        return super().read(context, tokens, states, training, parents)


def without_chance(name, decoder):
    recipe = small_recipe(name)
    sizes = replace(recipe.architecture, dropout=0.0, memories=5 * (name in ("hybrid", "grounded")))
    sizes = replace(sizes, parts=()) if name == "grounded" else sizes
    keras.utils.set_random_seed(0)
    model = Captioner(sizes, recipe.features, WORDS, recipe.decoding)
    object.__setattr__(model.decoder, "__class__", decoder)
    return Objective(model, recipe.training)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["boundary", "gru-eve", "hybrid", "grounded"])
def test_captions_that_begin_alike_teach_what_they_would_one_by_one(name):
    packed, plain = (without_chance(name, decoder) for decoder in (Decoder, OwnDecoder))
    rng = np.random.default_rng(0)
    batch = padded([video(packed.model, steps, rng) for steps in (3, 5)])
    tokens = WORDS.encode(["a b", "a b c d", "a b", "e b c", "a b c", "a", "a b c e", "h"], 5)
    tokens[-1] = 0
    batch |= {"tokens": tokens.reshape(2, 4, -1), "advantages": rng.random((2, 4), np.float32)}
    (figures, gradients, _), (wanted, expected, _) = packed.gradients(batch), plain.gradients(batch)
    assert float(figures["loss"]) == pytest.approx(float(wanted["loss"]), rel=1e-5)
    for gradient, one_by_one in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(gradient, one_by_one, atol=1e-5)


def test_a_share_of_a_batch_that_is_all_padding_teaches_nothing():
    objective = without_chance("boundary", Decoder)
    batch = padded([video(objective.model, 3, np.random.default_rng(0))])
    batch |= {"tokens": np.zeros((1, 2, 3), "int32"), "divisor": np.float32([9])}
    figures, gradients, _ = objective.gradients(batch)
    assert float(figures["loss"]) == 0 and not any(np.any(gradient) for gradient in gradients)
