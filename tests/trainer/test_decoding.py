import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops
from scipy.special import log_softmax

from preprocessing.text.vocabulary import END, START, UNKNOWN
from trainer import decoding
from trainer.config import Decoding
from trainer.decoding import agreement, beam_search, sample

WORDS = 7


def trigram_model(table):
    """`table[a, b]` holds the logits after the words a, b. The state is the word before last."""

    def step(tokens, states):
        return ops.take(table.reshape(-1, WORDS), states[0] * WORDS + tokens, 0), [tokens]

    return step


def random_table(seed):
    return np.random.default_rng(seed).normal(0, 2, (WORDS,) * 3).astype(np.float32)


def search(table, options):
    found, scores = beam_search(trigram_model(table), [ops.zeros(options.beam, "int32")], options)
    return [tuple(int(w) for w in row if w) for row in np.asarray(found[0])], np.asarray(scores[0])


def log_probability(table, sentence):
    path = [0, START, *sentence, END]
    return sum(
        log_softmax(table[tuple(path[n : n + 2])])[path[n + 2]] for n in range(len(path) - 2)
    )


def echoes(sentence):
    return re.search(r"(.+)\1", "".join(map(str, sentence)))


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([0.0, 0.7, 1.0]))
def test_a_wide_beam_is_exhaustive_search(seed, penalty):
    table = random_table(seed)
    every = [
        s for n in range(1, 5) for s in itertools.product((4, 5, 6), repeat=n) if not echoes(s)
    ]
    exact = {s: log_probability(table, s) / (len(s) + 1) ** penalty for s in every}
    sentences, scores = search(table, Decoding(64, 4, penalty))
    assert sentences == sorted(every, key=exact.get, reverse=True) + [()] * (64 - len(every))
    np.testing.assert_allclose(scores[: len(every)], sorted(exact.values())[::-1], atol=1e-4)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 999))
def test_a_beam_of_one_is_greedy(seed):
    table, path = random_table(seed), [0, START]
    while len(path) < 8:
        choices = [4, 5, 6] + [END] * (len(path) > 2)
        if (word := max(choices, key=table[path[-2], path[-1]].__getitem__)) == END:
            break
        path.append(word)
    assert search(table, Decoding(1, 6, longest_echo=0))[0] == [tuple(path[2:])]


@pytest.mark.parametrize("favourite", [END, UNKNOWN, 4])
def test_a_stubborn_model_still_gives_a_clean_sentence(favourite):
    table = random_table(0)
    table[..., END] -= 30
    table[..., favourite] += 60
    options, uniform = Decoding(3, 9), np.random.default_rng(0).random((20, 9), np.float32)
    drawn = np.asarray(sample(trigram_model(table), [ops.zeros(20, "int32")], uniform, options))
    for sentence in [*search(table, options)[0], *(row[row > 0] for row in drawn)]:
        assert len(sentence) and min(sentence) > UNKNOWN and not echoes(sentence)


def test_samples_follow_the_model():
    table, uniform = random_table(1), np.random.default_rng(0).random((4000, 1), np.float32)
    drawn = sample(trigram_model(table), [ops.zeros(4000, "int32")], uniform, Decoding(max_words=1))
    shares = np.bincount(np.ravel(drawn), minlength=WORDS)[4:] / 4000
    np.testing.assert_allclose(shares, np.exp(log_softmax(table[0, START, 4:])), atol=0.03)


def test_a_large_vocabulary_is_sampled_at_its_quantiles():
    rng = np.random.default_rng(0)
    logits, uniform = rng.normal(0, 2, 300).astype(np.float32), rng.random((500, 1), np.float32)
    every = ops.tile(logits[None], (500, 1))
    drawn = sample(lambda _, s: (every, s), [ops.zeros(500)], uniform, Decoding(max_words=1))
    running = np.cumsum(np.exp(log_softmax(logits[4:])))
    np.testing.assert_array_equal(drawn, 4 + np.searchsorted(running, uniform))


@pytest.mark.parametrize("words", [700, 701, 704])
def test_the_best_words_are_found_by_blocks(words):
    scores = np.random.default_rng(0).normal(-9, 1, (30, words)).astype(np.float32)
    scores[0, -3:] += 9
    found, places = decoding.top_k(ops.convert_to_tensor(scores), 5)
    np.testing.assert_array_equal(places, np.argsort(-scores)[:, :5])
    np.testing.assert_array_equal(found, -np.sort(-scores)[:, :5])


def test_agreement_is_one_for_the_same_and_counts_rare_words_most():
    candidates = np.array([[[0, 4, 5, 6, 7], [0, 0, 0, 0, 4], [0, 0, 0, 0, 7], [0, 0, 0, 9, 8]]])
    rarity = np.array([9, 0, 0, 0, 0.1, 1, 1, 5, 1, 1], np.float32)
    same, common, rare, unrelated = np.ravel(agreement(candidates, candidates[:, :1], rarity))
    assert same == pytest.approx(1) and same > rare > common > unrelated == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_sparing_the_finished_rows_changes_nothing_else(seed):
    tables, given_rows = np.stack([random_table(seed + n) for n in range(4)]), []

    def step(tokens, states):
        given_rows.append(len(tokens))
        videos, before = map(np.asarray, states)
        return ops.convert_to_tensor(tables[videos, before, tokens]), [states[0], tokens]

    options, uniform = Decoding(3, 8), np.random.default_rng(seed).random((12, 8), np.float32)
    states = [ops.arange(12, dtype="int32") // 3, ops.zeros(12, "int32")]
    for decode, arguments in (beam_search, [options]), (sample, [uniform, options]):
        given_rows.clear()
        whole = decode(step, states, *arguments)
        assert set(given_rows) == {12}
        for spared, one in zip(decode(step, states, *arguments, any_rows=True), whole, strict=True):
            np.testing.assert_allclose(spared, one, atol=1e-5)
        assert min(given_rows) < 12
