from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from preprocessing.datasets import Clip, Dataset
from preprocessing.features import extraction as features
from preprocessing.features.extraction import FeatureSpec, extract
from preprocessing.features.fourier import fourier_code
from preprocessing.records import shards as records
from preprocessing.text.vocabulary import END, PAD, UNKNOWN, Vocabulary
from tests.filming import write_video

SPEC = FeatureSpec("statistics", max_frames=6)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "cache"))
    videos = [write_video(tmp_path / f"{n}.mp4", n + 2) for n in range(5)]
    return Dataset("mine", tuple(Clip(v.stem, "train", ("un café", "b"), v) for v in videos))


def test_a_record_holds_a_clip_once_with_all_its_captions(dataset, monkeypatch):
    monkeypatch.setattr(records, "CLIPS_PER_SHARD", 2)
    made = records.build_records(dataset, SPEC)
    assert len(list(made.folder.glob("train-*"))) == 3
    serialized = list(made.serialized("train").as_numpy_iterator())
    field = tf.train.Example.FromString(serialized[1]).features.feature
    assert field["id"].bytes_list.value == [b"1"]
    assert field["captions"].bytes_list.value == ["un café".encode(), b"b"]
    batch = records.parse(serialized, SPEC)
    assert list(batch["appearance_count"]) == [2, 3, 4, 5, 6]
    expected = fourier_code(batch["appearance"], batch["appearance_count"], SPEC.coefficients)
    np.testing.assert_allclose(batch["fourier"], expected, atol=1e-6)


def test_a_damaged_shard_is_named_and_rebuilt_from_the_cache(dataset, monkeypatch, caplog):
    shard = next(records.build_records(dataset, SPEC).folder.glob("train-*"))
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-9])
    monkeypatch.setattr(features, "activations", None)
    records.build_records(dataset, SPEC)
    assert shard.read_bytes() == whole and shard.name in caplog.text


def test_a_changed_video_or_setting_never_reuses_features(dataset):
    video, before = dataset.clips[4].video, records.build_records(dataset, SPEC)
    assert len(extract(replace(SPEC, max_frames=3), video)) == 3
    write_video(video, 1)
    assert len(extract(SPEC, video)) == 1
    assert records.build_records(dataset, SPEC).folder != before.folder


def test_one_bad_video_is_listed_and_the_rest_go_on(dataset):
    dataset.clips[0].video.write_bytes(b"")
    made = records.build_records(dataset, SPEC)
    assert made.clips["train"] == ["1", "2", "3", "4"]
    assert len(made.failures) == 1 and "0.mp4" in made.failures[0]


def test_a_vocabulary_grows_without_moving_a_word():
    old = Vocabulary().grown(["A dog, a cat.", "a dog"], min_count=2)
    new = old.grown(["नमस्ते café"])
    assert new.words == [*old.words, "café", "नमस्ते"] and old.words[4:] == ["a", "dog"]
    assert new.encode(["a cat", "a a a a"], 3).tolist() == [[4, UNKNOWN, END, PAD], [4, 4, 4, END]]
