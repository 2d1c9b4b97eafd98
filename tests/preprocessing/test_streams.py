import numpy as np
import pytest
from PIL import Image

from pipeline.errors import CutlineError
from preprocessing.datasets import load_dataset, shapes
from preprocessing.datasets.shapes import read_story
from preprocessing.features.codes import action_code, object_code
from preprocessing.features.extraction import FeatureSpec, extract_streams
from preprocessing.features.heads import differences
from preprocessing.features.labels import in_dictionary, verbs, with_labels
from preprocessing.video import open_video
from preprocessing.video.sampling import Cuts, Sampling, Sound, Windows, pixels
from tests.filming import number_of, write_video

ONE = np.ones(1, np.int32)


def numbers(windows, video):
    frames = pixels(windows.sample(video))
    assert frames.shape[1:] == (112, 112, 3)
    return np.reshape([number_of(frame) for frame in frames], (-1, 16)).tolist()


def test_windows_are_each_papers(tmp_path):
    video = write_video(tmp_path / "a.mp4", 35, options={"crf": "4"})
    overlapping = numbers(Windows(112, 512, 8, aligned=False), video)
    assert overlapping == [list(range(start, start + 16)) for start in (0, 8, 16)]
    aligned = numbers(Windows(112, 512, 5), video)
    assert aligned == [list(np.clip(range(n - 8, n + 8), 0, 34)) for n in range(0, 35, 5)]
    assert len(aligned) == len(Sampling(112, 512, 5).times(open_video(video)))
    assert len(numbers(Windows(112, 2, 8, aligned=False), video)) == 2


def test_a_window_is_cropped_where_the_mean_is(tmp_path):
    picture = np.zeros((128, 171, 3), np.uint8)
    picture[8:120, 29:141] = 255
    Image.fromarray(picture).save(tmp_path / "a.png")
    assert pixels(Windows(112, 1).sample(tmp_path / "a.png")).min() == 255


@pytest.mark.parametrize("frames", [1, 5])
def test_a_video_shorter_than_a_window_fills_one(tmp_path, frames):
    video = write_video(tmp_path / "a.mp4", frames, options={"crf": "4"})
    (window,) = numbers(Windows(112, 512, 8, aligned=False), video)
    assert sorted(set(window)) == list(range(frames))


@pytest.mark.slow
def test_sound_decides_one_word_and_silence_is_zeros(tmp_path):
    shapes.generate(tmp_path, {"train": 12}, sound=True)
    peaks = {}
    for clip in load_dataset("shapes-sound", tmp_path).clips:
        bands = extract_streams(FeatureSpec(appearance=False, audio=True), clip.video)["audio"]
        assert bands.shape == (46, 64)
        peaks.setdefault(clip.captions[0].split()[-1], []).append(
            bands.mean(0).argmax() + bands.any()
        )
    assert max(peaks["silently"]) == 0 < min(peaks["humming"])
    assert max(peaks["humming"]) < min(peaks["whistling"])
    assert Sound(max_steps=5).sample(clip.video).shape == (5 * 1024,)
    with pytest.raises(CutlineError, match="other kind of shapes"):
        load_dataset("shapes", tmp_path)


def test_the_shot_detector_finds_the_cuts_of_shapes(tiny_shapes):
    clips = load_dataset("shapes", tiny_shapes).split("train")[:20]
    found = [set(np.flatnonzero(Cuts(12).sample(clip.video)) / 4) for clip in clips]
    assert sum(own == set(clip.cuts) for own, clip in zip(found, clips, strict=True)) >= 8


def test_the_object_code_follows_the_paper():
    dog = [
        [0.9, 2, 0.8, 0.5],
        [0.95, 1, 0.6, 0.6],
        [0, 0, 0, 0],
        [0.7, 1, 0.3, 0.5],
        [0.7, 1, 0.2, 0.5],
    ]
    crowd, unnamed = np.tile([0.5, 14, 0.5, 0.5], (5, 1)), np.ones((5, 4))
    detections = np.float32(np.hstack([dog, unnamed, crowd]))[None]
    code = object_code(detections, 5 * ONE, ("dog", "", "person"))
    expected = [0.95, 0.2, -0.2, 0.1, 0, 0, 0, 0, -0.1, 0, 0.5, 1, *[0] * 8]
    np.testing.assert_allclose(code[0], expected, atol=1e-6)
    detections[:, 1:] = np.nan  # Padding.
    np.testing.assert_allclose(
        object_code(detections, ONE, ("dog", "", "")), [[0.9, 0.2, *[0] * 8]]
    )


def test_an_action_is_flagged_only_if_it_is_the_networks_prediction():
    probabilities = np.float32([[[0.3, 0.6, 0.1], [0.1, 0.2, 0.7], [1, 0, 0]]])
    code = action_code(probabilities, 2 * ONE, ("golf", "", "judo"))
    np.testing.assert_allclose(code, [[0, 0.3, 1, 0.7]])


def test_differences_do_not_span_a_cut_or_reach_into_padding():
    signal = np.float32([0, 1, 2, 50, 48, 46, np.nan])[None, :, None]
    assert list(differences(signal, 6 * ONE)[0, :6, 0]) == [1, 1, 1, -2, -2, -2]
    assert differences(signal, ONE)[0, 0, 0] == 0


def test_labels_meet_the_dictionary_by_their_last_word_plural_or_everyday_name():
    labels = ("person", "sports ball", "dog", "bus", "zebra")
    assert in_dictionary(labels, {"man", "ball", "dogs", "buses"}) == (*labels[:4], "")
    said = ["a man is cutting a string", "men are cutting", "it is being cut", "it is raining"]
    assert verbs(caption.split() for caption in said) == ("cutting", "raining")
    with pytest.raises(CutlineError, match="--objects=none"):
        with_labels(FeatureSpec(objects="drawn"), said)


def test_detections_on_shapes_come_out_of_the_pixels(tiny_shapes):
    clips = [clip for clip in load_dataset("shapes", tiny_shapes).clips if not clip.cuts][:20]
    spec = FeatureSpec(appearance=False, objects="drawn")
    spec = with_labels(spec, [clip.captions[0] for clip in clips])
    for clip in clips:
        (shot,) = read_story(clip.captions[0])
        seen = extract_streams(spec, clip.video)["objects"][None]
        code = np.reshape(object_code(seen, 5 * ONE, spec.object_labels), (3, 10))
        own = code[spec.object_labels.index(shot.shape)]
        assert round(10 * own[1]) == shot.count
        heading = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}[shot.direction]
        assert own[2:].reshape(4, 2).sum(0) @ heading > 0.2
