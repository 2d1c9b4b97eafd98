import functools
import os
from dataclasses import replace

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocessing.backend import compiled
from preprocessing.vocabulary import SPECIALS, Vocabulary
from tests.processes import python
from trainer.config import Decoding
from trainer.inference.engine import padded
from trainer.models import MODELS
from trainer.models.captioner import Captioner
from trainer.recipes import RECIPES
from trainer.training.objective import Objective

WORDS = Vocabulary([*SPECIALS, *"abcdefgh"])


@functools.cache
def untrained(name):
    keras.utils.set_random_seed(0)
    recipe = RECIPES[f"shapes/{name}"]
    sizes = replace(recipe.architecture, memories=5 * (name == "hybrid"))
    model = Captioner(
        sizes, recipe.features, WORDS, Decoding(3, 6, consensus=4 * (name == "hybrid"))
    )
    return model, compiled(
        lambda x: (*model.search(x, model.decoding), model.boundary_probability(x))
    )


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=6)
@given(st.lists(st.integers(1, 9), min_size=2, max_size=4))
def test_padding_and_neighbours_change_nothing(name, counts):
    rng, run = np.random.default_rng(0), untrained(name)[1]
    videos = [rng.normal(size=(count, 24)) for count in counts]
    batch = padded([*videos, np.ones((11, 24))])
    for row, count in zip(batch["appearance"], counts, strict=False):
        row[count:] = np.nan
    sentences, scores, boundaries = run(batch)
    for n, video in enumerate(videos):
        alone = run(padded([video]))
        np.testing.assert_array_equal(sentences[n], alone[0][0])
        np.testing.assert_allclose(scores[n], alone[1][0], atol=1e-4)
        np.testing.assert_allclose(
            boundaries[n], np.pad(alone[2][0], (0, 11 - len(video))), atol=1e-5
        )


@pytest.mark.parametrize("name", MODELS)
def test_step_by_step_decoding_scores_as_training_does(name):
    model = untrained(name)[0]
    inputs = padded([np.random.default_rng(0).normal(size=(5, 24))])
    sentences, scores = model.search(inputs, Decoding(2, 6, length_penalty=0))
    tokens = WORDS.encode([WORDS.decode(np.asarray(sentences[0, 0]))], 6)
    objective = Objective(model, RECIPES[f"shapes/{name}"].training)
    loss = objective({**inputs, "tokens": np.stack([tokens, 0 * tokens], 1)})["loss"]
    assert float(loss) * (tokens > 0).sum() == pytest.approx(-float(scores[0, 0]), rel=1e-4)


@pytest.mark.parametrize("name", [name for name in RECIPES if name.startswith("paper/")])
def test_a_papers_recipe_takes_steps_at_full_size(name):
    recipe = RECIPES[name]
    model = Captioner(recipe.architecture, recipe.features, WORDS, recipe.decoding)
    objective = Objective(model, recipe.training)
    batch = {**padded([np.ones((3, 2048))]), "tokens": WORDS.encode(["a b"], 2)[None]}
    before = float(objective(batch)["loss"])
    for _ in range(2):
        objective.train_on_batch(batch)
    assert float(objective(batch)["loss"]) < before


def test_jax_trains_and_decodes_without_tensorflow(job, clips):
    import cutline

    code = """
import sys
sys.modules["tensorflow"] = None
import cutline, numpy
from trainer.inference.engine import padded
from trainer.recipes import RECIPES
from trainer.training.objective import Objective
captioner = cutline.load(sys.argv[1])
print(captioner.caption(sys.argv[2]))
tokens = captioner.model.vocabulary.encode(["a red circle"], 4)[None]
batch = {**padded([numpy.ones((4, 24))]), "tokens": tokens}
objective = Objective(captioner.model, RECIPES["shapes/boundary"].training)
losses = [objective.train_on_batch(batch, return_dict=True)["loss"] for _ in range(5)]
assert losses[-1] < losses[0]
"""
    said = python(code, job(), clips[0], env={**os.environ, "KERAS_BACKEND": "jax"})
    assert said.strip() == cutline.load(job()).caption(clips[0])
