import io

import numpy as np
import pytest
from PIL import Image

from preprocessing.features.key_frames import _thumbnails, nearest_key_frames
from preprocessing.video.sampling import Sampling


def frame(shot, shift=0):
    """Each shot has its own colours and texture, and the camera pans by `shift` pixels."""
    rng = np.random.default_rng(shot)
    patches = rng.integers(0, 256, (3, 3))[rng.integers(0, 3, (6, 6))].astype(np.uint8)
    picture = np.roll(patches.repeat(38, 0).repeat(38, 1), shift, 1)[:224, :224]
    Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", subsampling=0)
    return jpeg.getvalue()


def test_each_shot_keeps_a_frame_of_its_own_even_when_it_returns():
    shots = np.array([0, 0, 0, 1, 2, 2, 0, 2])
    keys = nearest_key_frames([frame(shot, n % 2) for n, shot in enumerate(shots)])
    assert shots[keys].tolist() == shots.tolist() and len(set(keys)) == 3


@pytest.mark.parametrize("count", [1, 8, 11])
def test_frames_that_all_differ_are_all_seen(count):
    assert nearest_key_frames([frame(n) for n in range(count)]).tolist() == list(range(count))


def test_a_still_picture_is_seen_once_in_each_eight_frames():
    assert nearest_key_frames([frame(0)] * 11).tolist() == [0] * 8 + [8] * 3


def test_plain_pictures_are_told_apart_by_their_colours():
    def plain(colour):
        Image.new("RGB", (224, 224), colour).save(jpeg := io.BytesIO(), "JPEG")
        return jpeg.getvalue()

    assert (
        nearest_key_frames([plain("red")] * 6 + [plain("blue")] * 2).tolist() == [0] * 6 + [6] * 2
    )


def test_in_an_empty_view_a_small_thing_gets_a_frame_and_noise_does_not():
    belt = np.random.default_rng(0).normal(60, 2, (8, 224, 224)).astype(np.uint8)
    belt[4, 100:108, 100:112] = 200
    jpegs = [Sampling(224, 8).jpeg_of(Image.fromarray(one).convert("RGB")) for one in belt]
    keys = nearest_key_frames(jpegs)
    assert keys[4] == 4 and len(set(keys)) == 2


@pytest.mark.parametrize("size", [16, 64, 224, 512])
def test_thumbnails_are_pillows(size):
    picture = np.random.default_rng(0).integers(0, 256, (size, size, 3), np.uint8)
    expected = Image.fromarray(picture).resize((64, 64), Image.Resampling.BOX)
    found = _thumbnails(np, picture[None].astype(np.float32))[0].transpose(1, 2, 0)
    np.testing.assert_array_equal(found, expected)
