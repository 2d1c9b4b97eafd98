import numpy as np
import pytest

from preprocessing.text.vocabulary import END
from trainer.config import Training
from trainer.mixture import phrases
from trainer.training.batches import Batches, Share, for_captioning


@pytest.mark.parametrize("buckets", [False, True])
def test_an_epoch_shows_each_caption_once_in_batches_of_about_the_size_asked(buckets):
    rng = np.random.default_rng(0)
    counts = rng.integers(18, 67, 200)
    numbers = np.split(np.arange(1, counts.sum() + 1), np.cumsum(counts)[:-1])
    tokens = [np.stack([own, np.full_like(own, clip + 1)], 1) for clip, own in enumerate(numbers)]
    training = Training(1, batch=128, captions_per_video=16, buckets=buckets)
    steps = Batches(tokens, training, rng.integers(8, 99, 200)).epoch([0], Share())
    shown = np.concatenate([step.tokens[..., 0].ravel() for step in steps])
    assert sorted(shown[shown > 0]) == list(range(1, counts.sum() + 1))
    assert all((step.tokens[:, 0, 1] == step.clips + 1).all() for step in steps)
    assert 118 < counts.sum() / len(steps) <= 128


def test_clips_are_captioned_with_their_like_and_a_huge_one_alone():
    sizes = np.array([900, 1, 50, 50, 1, 50, 50]) << 20
    assert [list(batch) for batch in for_captioning(sizes)] == [[1, 4, 2], [3, 5, 6], [0]]
    assert for_captioning(sizes[:0]) == []


def test_with_chances_an_epoch_is_as_long_and_shows_the_captions_that_a_clip_agrees_on():
    usual, odd = [5, 6, 7, END, 0], [8, 9, END, 0, 0]
    tokens = [np.array([usual, usual, usual, odd]), np.array([[10, 11, END, 0, 0]] * 4)]
    rarity = phrases.phrase_rarity(tokens)
    chances = [phrases.chances(own, rarity, power=2) for own in tokens]
    batches = Batches(tokens, Training(1, batch=8), None, chances)
    first_words = [step.tokens[..., 0] for n in range(100) for step in batches.epoch([n], Share())]
    counts = np.bincount(np.ravel(first_words))
    assert counts[10] == counts[5] + counts[8] == 400
    assert 0 < counts[8] < 30  # Evenly, it would be 100.
