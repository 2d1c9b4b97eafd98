import numpy as np
import pytest

from trainer.config import Training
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
