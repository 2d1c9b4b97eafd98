import json
import random
import shutil

import pytest

from pipeline.errors import CutlineError
from preprocessing.datasets import load_dataset, msvd, shapes
from preprocessing.datasets.shapes import captions, draw_story, read_story
from preprocessing.text.vocabulary import normalise


def folder(path, text, videos=()):
    (path / "videos").mkdir()
    (path / "captions.csv").write_text(text)
    for name in videos:
        (path / "videos" / name).touch()
    return load_dataset("folder", path)


@pytest.mark.slow
def test_inspect_counts_msvd(cutline, shared):
    result = cutline("inspect", "--dataset=msvd", "--data-dir", shared / "msvd", "--json")
    assert json.loads(result.out)["splits"] == {
        "train": {"clips": 1200, "captions": 48774, "videos": 54},
        "val": {"clips": 100, "captions": 4290, "videos": 6},
        "test": {"clips": 670, "captions": 27763, "videos": 30},
    }
    assert "1880 of 1970 clips have no video" in result.out


def test_the_split_needs_no_mapping(shared):
    for number, clip in msvd.clip_names(shared / "msvd").items():
        assert msvd.standard_split(clip) == msvd.standard_split(number)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "clips"),
    [
        ("json-by-clip", 1970),
        ("wide-csv", 1970),
        ("msr-corpus", 100),
        ("mlds-json", 100),
        ("videodatainfo", 100),
    ],
)
def test_every_form_of_msvd_agrees(shared, tmp_path, form, clips):
    for path in [*(shared / "formats" / form).iterdir(), shared / "msvd" / msvd.MAPPING]:
        shutil.copyfile(path, tmp_path / path.name)
    truth = {clip.id: clip for clip in load_dataset("msvd", shared / "msvd").clips}
    found = load_dataset("msvd", tmp_path).clips
    assert len(found) == clips and all(clip.split == truth[clip.id].split for clip in found)

    def letters(clip):
        return [normalise(caption).replace(" ", "") for caption in clip.captions]

    known = [text in letters(truth[clip.id]) for clip in found[:200] for text in letters(clip)]
    assert sum(known) / len(known) > 0.98  # The sents_ files cut some captions at a comma.


def test_microsofts_corpus_reports_what_it_leaves_out(tmp_path):
    (tmp_path / "corpus.csv").write_text(
        "VideoID,Start,End,WorkerID,Source,AnnotationTime,Language,Description\n"
        "Zz,1,5,7,clean,9,English,A dog runs.\nZz,1,5,7,clean,9,German,Ein Hund.\n"
        "Zz,1,5,7,clean,9,English,\nzz,2,3,7,clean,9,English,A cat.\n"
    )
    (tmp_path / "Zz_1_5.avi").touch()
    dataset = load_dataset("msvd", tmp_path)
    assert dataset.references("train") == {"Zz_1_5": ("A dog runs.",)}
    for words in "1 captions in other languages", "1 empty captions", "1 of 2 clips have no video":
        assert words in " ".join(dataset.problems)


@pytest.mark.slow
def test_msrvtt(shared):
    splits = load_dataset("msrvtt", shared / "msrvtt").summary()["splits"]
    assert [split["clips"] for split in splits.values()] == [6513, 497, 2990]
    assert splits["test"] == {"clips": 2990, "captions": 59800, "videos": 10}


def test_ids_find_their_videos(tmp_path):
    text = "file,text\n7,a\nB.mp4,b\nvideos/c.1.mov,c\n-d,d\n"
    dataset = folder(tmp_path, text, ["007.MP4", "b.mp4", "b.jpg", "c.1.mov", "-d.webm"])
    assert {c.video.name: c.captions[0] for c in dataset.clips} == {
        "007.MP4": "a", "b.mp4": "b", "c.1.mov": "c", "-d.webm": "d"
    }  # fmt: skip


def test_an_ambiguous_id_is_refused(tmp_path):
    with pytest.raises(CutlineError, match="'7' could be"):
        folder(tmp_path, "id,caption\n7,a\n", ["07.mp4", "007.mp4"])


def test_a_clip_in_two_splits_is_reported_and_left_out(tmp_path):
    dataset = folder(tmp_path, "id,caption,split\na,x,train\na,y,Test\nb,z,Validation\n")
    assert [(clip.id, clip.split) for clip in dataset.clips] == [("b", "val")]
    assert "line 2" in dataset.problems[0] and "line 3" in dataset.problems[0]


def test_hashed_splits_are_about_eight_one_one(tmp_path):
    dataset = folder(tmp_path, "".join(f"clip{n},words\n" for n in range(1000)))
    assert 70 < len(dataset.split("val")) < 130 and 70 < len(dataset.split("test")) < 130


def test_shapes_repeats_from_its_seed(tmp_path, tiny_shapes):
    shapes.generate(tmp_path, {"test": 3})
    for video in (tmp_path / "videos").iterdir():
        assert video.read_bytes() == (tiny_shapes / "videos" / video.name).read_bytes()


def test_every_test_story_has_a_shot_that_training_lacks():
    rng = random.Random(0)
    seen = {shot for _ in range(3000) for shot in draw_story(rng, test=False)}
    assert len(seen) == 120
    for story in (draw_story(rng, test=True) for _ in range(200)):
        assert set(story) - seen
        assert {read_story(caption) for caption in captions(story)} == {story}
    assert read_story("two red circle move left") is None
