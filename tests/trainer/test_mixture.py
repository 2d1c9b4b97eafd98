"""The packaged model's training path, on drawn clips and a made-up text tower."""

import json
import zlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import cutline as api
from cutline import cli
from preprocessing.backbones.picture_text import PICTURE_TEXT, PictureText
from preprocessing.datasets import load_dataset
from preprocessing.features.contract import padded
from preprocessing.features.extraction import FeatureSpec, activations, extract
from preprocessing.runtime.graphs import compiled
from preprocessing.text.vocabulary import Vocabulary
from trainer import storage
from trainer.layers.nearest_clips import Phrasebook
from trainer.metrics.cider import Cider
from trainer.mixture import memories
from trainer.mixture.examples import Example, with_sentences, with_word_meanings
from trainer.mixture.maps import Maps
from trainer.mixture.memories import blank_frames
from trainer.package import package

SPEC = FeatureSpec("statistics", max_frames=4)
COLOURS = ("red", "green", "blue", "yellow")


class WordSums(PictureText):
    def sentences(self, texts):
        def word(text):
            return np.random.default_rng(zlib.crc32(text.encode())).normal(size=SPEC.width)

        return np.array([sum(map(word, text.split())) for text in texts], np.float32)

    def begin(self, jpegs, runtime=None):
        return iter(activations(SPEC, list(jpegs)))


@pytest.fixture(scope="module", autouse=True)
def text_tower():
    weights = SimpleNamespace(digest=lambda: "made up")
    towers = WordSums("statistics", weights, "", 0, "", False)
    with (
        mock.patch.dict(PICTURE_TEXT, statistics=towers),
        mock.patch("trainer.metrics.coco.has_java", return_value=False),
    ):
        yield


@pytest.fixture(scope="module")
def mixed(tiny_shapes, tmp_path_factory):
    """Videos, a folder dataset whose videos are missing, and a file of sentences; then packaged."""
    home = tmp_path_factory.mktemp("mixture")
    (home / "lost/videos").mkdir(parents=True)
    (home / "lost/captions.csv").write_text("id,caption,split\na,a red zeppelin drifts,train\n")
    (home / "more.txt").write_text("a green quokka naps\n")
    flags = f"--data-dir={tiny_shapes} --job-dir={home}/job --backbone=statistics --max-frames=4"
    also = f"--also=folder={home}/lost --also=sentences={home}/more.txt"
    command = f"train --dataset=shapes {flags} {also} --units=48 --epochs=3 --no-export"
    assert cli.main(command.split()) == 0
    package(home / "job", home / "packed")
    return home


@pytest.fixture(scope="module")
def model(mixed):
    return storage.load_model(*storage.locate(mixed / "packed"))


@pytest.mark.slow
def test_every_source_teaches_and_is_remembered(model):
    assert {"zeppelin", "quokka", "red"} <= {*model.vocabulary.words}
    assert model.architecture.memories == 202
    assert np.allclose(np.linalg.norm(model.encoder.nearest.vectors.numpy(), axis=1), 1, atol=1e-2)


@pytest.mark.slow
def test_it_reads_the_pictures(mixed, tiny_shapes):
    references = load_dataset("shapes", tiny_shapes).references("test")
    said = json.loads((mixed / "job/predictions.json").read_text())
    colours = [[w for w in entry["caption"].split() if w in COLOURS] for entry in said]
    right = [own[0] in references[e["image_id"]][0] for own, e in zip(colours, said, strict=True)]
    assert np.mean(right) > 0.8


@pytest.mark.slow
def test_packaging_keeps_no_sentence(mixed):
    assert "history" not in json.loads((mixed / "packed/manifest.json").read_text())
    assert sorted(path.name for path in (mixed / "packed").iterdir()) == [
        "manifest.json",
        "weights.safetensors",
    ]


@pytest.mark.slow
def test_a_blank_video_has_no_confidence(model, clips):
    black = activations(SPEC, blank_frames(SPEC.sampling, 20)[:1])
    caption = compiled(lambda inputs: model.caption(inputs, model.decoding))
    blank, *real = caption(padded([black, *(extract(SPEC, clip) for clip in clips)]))[2]
    assert blank < 0.01 < max(real) <= 1


@pytest.mark.slow
def test_fine_tuning_learns_new_words_and_says_what_it_gained(cutline, mixed, clips, tmp_path):
    (tmp_path / "videos").symlink_to(clips[0].parent)
    rows = [f"train-{n:04d},a wombat waltzes,{'train' if n < 20 else 'test'}" for n in range(24)]
    (tmp_path / "captions.csv").write_text("\n".join(["id,caption,split", *rows]))
    flags = f"--data-dir={tmp_path}", f"--job-dir={tmp_path}/job", f"--init-from={mixed}/packed"
    result = cutline("train", "--dataset=folder", *flags, "--epochs=2", "--no-export")
    assert result.status == 0 and "before fine-tuning" in result.out
    assert "Validating on 5 of the training clips" in result.err
    manifest = storage.locate(tmp_path / "job")[1]
    assert "wombat" in manifest["vocabulary"] and manifest["architecture"]["memories"] == 217
    first, last = (epoch["val_loss"] for epoch in manifest["history"])
    assert last < first


def test_another_backbone_is_not_given_the_packaged_models_maps(cutline, tmp_path):
    (tmp_path / "s.txt").write_text("a cat naps\n")
    flags = f"--captions-only={tmp_path}/s.txt", f"--job-dir={tmp_path}/job"
    cutline("train", *flags, "--backbone=statistics").refused("too few", "statistics")
    cutline("train", *flags, "--backbone=regions").refused("regions reads no text")


def test_a_model_of_the_papers_refuses_a_mixture_that_it_cannot_use(tiny_shapes, tmp_path):
    with pytest.raises(api.CutlineError, match="--model=grounded"):
        also = (("shapes", tiny_shapes),)
        api.train(dataset="shapes", data_dir=tiny_shapes, job_dir=tmp_path, model="lstm", also=also)


def test_the_phrasebook_expects_the_cider_that_a_clips_own_captions_give():
    clips = [
        ["a dog runs on grass", "a dog runs after cats", "the dog is on grass"],
        ["a man cuts an onion", "a man cooks on stoves"],
        ["the cat is on beds", "a cat sleeps all day"],
    ]
    candidates = ["a dog runs on beds", "the dog is the dog", "a man cuts an onion"]
    vocabulary = Vocabulary().grown(caption for clip in clips for caption in clip)
    ids = [vocabulary.encode(clip, 6) for clip in clips]
    rarity = memories.phrase_rarity(ids)
    rarity[1:] -= np.log(4 / 3)  # Less its smoothing.
    book = Phrasebook(3)
    book.rarity.assign(rarity)
    slots, shares = zip(*(memories.phrases(own, rarity) for own in ids), strict=True)
    book.slots.assign(np.array(slots))
    book.shares.assign(np.array(shares))
    found = book(vocabulary.encode(candidates, 6)[None], np.int32([[0]]), np.ones((1, 1)))[0]
    cider = Cider([[caption.split() for caption in clip] for clip in clips])
    expected = [cider.score(0, candidate.split()) for candidate in candidates]
    assert expected[0] > expected[1] > expected[2]
    np.testing.assert_allclose(1000 * np.asarray(found), expected, rtol=1e-3, atol=1e-2)


def test_imagined_pictures_lie_among_the_real_ones():
    rng = np.random.default_rng(0)
    sentences = rng.normal(size=(400, 1, 8))
    turn = np.linalg.qr(np.eye(8) + 0.3 * rng.normal(size=(8, 8)))[0]
    frames = 5 + sentences @ (turn * np.sign(np.diag(turn))) + 0.3 * rng.normal(size=(400, 2, 8))
    maps = Maps.measured([Example([], f, s) for f, s in zip(frames, sentences, strict=True)], 8)
    meanings = np.stack([maps.of_sentences(own) for own in sentences])
    imagined = maps.imagined(rng, meanings, 2)
    assert np.abs(imagined.mean((0, 1)) - frames.mean((0, 1))).max() < 0.3
    for pictures in frames, imagined:
        found = np.stack([maps.of_frames(own) for own in pictures])
        assert (found * meanings).sum(1).mean() > 0.7


def test_the_text_tower_reads_only_the_clips_whose_words_have_no_vectors():
    vocabulary = Vocabulary().grown(["a dog runs cat"])
    word_meanings = np.eye(len(vocabulary), dtype=np.float32)
    known, foreign = Example(["a dog runs", "a dog"]), Example(["ein Hund rennt", "a dog"])
    filmed = Example(["a cat"], frames=np.ones((1, SPEC.width)))
    examples = with_word_meanings([known, foreign, filmed], vocabulary, word_meanings)
    known, foreign, filmed = with_sentences(examples, "statistics", every=False)
    meaning = dict(zip(vocabulary.words, known.meaning, strict=True))
    assert meaning["dog"] > meaning["runs"] > meaning["cat"] == 0 and known.sentences is None
    assert foreign.meaning is None and len(foreign.sentences) == 1
    assert filmed.meaning is None and filmed.sentences is None
