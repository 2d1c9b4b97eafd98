"""The plain style: its lexicon, the tables that the packaged model carries, and what it says."""

import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from safetensors.numpy import load_file

import cutline
from preprocessing.features.contract import padded
from trainer import storage
from trainer.export.styles import BENCHMARK, LEXICON, PLAIN, style_of, styled
from trainer.plain.captioner import MAX_WORDS
from trainer.plain.lexicon import ONE, SEVERAL, WHERE, body, make_tables, read_claims, read_lexicon


def wordings(tree):
    return [wording for claim in read_lexicon()[tree] for wording in claim.wordings]


@pytest.fixture(scope="module")
def plain(siglip):
    return cutline.load()


@pytest.fixture
def said(plain, tmp_path):
    def caption(picture):
        picture.save(tmp_path / "picture.png")
        return plain.caption(tmp_path / "picture.png")

    return caption


def test_a_claim_covers_the_lines_that_are_indented_under_it(tmp_path):
    path = tmp_path / "pets.txt"
    path.write_text("# Pets\na pet {where}\n  a [dog, cat]\n  ~ a gerbil\n{who} is out | gone\n")
    assert [(c.probe, c.wordings, c.end) for c in read_claims([path])] == [
        ("a pet", ["a pet {where}"], 4),
        ("a dog", ["a dog"], 2),
        ("a cat", ["a cat"], 3),
        ("a gerbil", [], 4),
        ("a person is out", ["{who} is out", "gone"], 5),
    ]


def test_no_probe_stands_twice_to_share_its_evidence():
    for tree in read_lexicon().values():
        probes = [claim.probe for claim in tree]
        assert [probe for probe in probes if probes.count(probe) > 1] == []


def test_every_sentence_that_can_be_made_is_whole_and_has_no_topic():
    subject, place = (max(len(one.split()) for one in wordings(t)) for t in ("who", "where"))
    for wording in wordings("claims"):
        slots = subject * wording.startswith((ONE, SEVERAL)) + place * wording.endswith(WHERE)
        assert slots + len(body(wording, False)) <= MAX_WORDS, wording
        for is_plural in (False, True):
            text = " ".join(body(wording, is_plural))
            assert re.fullmatch(r"[a-z0-9 -]*", text), wording
            assert not re.search(r"\babout\b|\ba [aeio]|\ban [^aeiouh]|\b(is|are)\b.* is ", text)
        if wording.startswith(ONE):
            assert "is" not in body(wording, True), wording


def test_the_packaged_tables_were_made_from_this_lexicon():
    """If not, run `python -m trainer.package packaged`."""
    folder, manifest = storage.locate(None)
    made, words = make_tables(manifest["vocabulary"], lambda texts: np.ones((len(texts), 768)))
    kept = load_file(folder / LEXICON)
    assert words == manifest["lexicon"]["words"] and made.keys() == kept.keys()
    for name, table in made.items():
        assert table.shape == kept[name].shape
        assert name.endswith(".probes") or np.array_equal(table, kept[name]), name


def test_a_model_without_a_lexicon_has_one_style():
    manifest = storage.locate(None)[1]
    assert [style_of(manifest, style) for style in (PLAIN, BENCHMARK)] == [PLAIN, BENCHMARK]
    del manifest["lexicon"]
    assert style_of(manifest, PLAIN) == BENCHMARK


@pytest.mark.parametrize("colour", ["black", "white", "teal"])
def test_a_blank_picture_is_called_that(said, colour):
    caption = said(Image.new("RGB", (320, 240), colour))
    assert caption in ("a blank screen", f"a {colour} screen") and not caption.is_unsure


def test_noise_is_called_that(said):
    noise = np.random.default_rng(5).integers(0, 256, (240, 320, 3), np.uint8)
    assert "noise" in said(Image.fromarray(noise))


@pytest.mark.parametrize("title", ["Riding a bicycle", "Dogs and cats", "The Avengers"])
def test_a_slide_is_text_whatever_it_is_about(said, title):
    slide = Image.new("RGB", (640, 360), "white")
    draw = ImageDraw.Draw(slide)
    draw.text((40, 30), title, "navy", ImageFont.load_default(44))
    bullets = "- A short history\n- What we know today\n- Questions"
    draw.text((60, 130), bullets, "black", ImageFont.load_default(28), spacing=24)
    assert re.match("a slide|text ", said(slide))


def test_keras_says_of_a_padded_batch_what_litert_says_of_each_video(plain):
    stored = storage.locate(None)
    centre = storage.packaged_weights()["encoder.bridge.picture_centre"].astype(np.float32)
    probes = load_file(stored[0] / LEXICON)["claims.probes"].astype(np.float32)
    frames = centre + 0.3 * probes / np.linalg.norm(probes, axis=1, keepdims=True)
    videos = [{"appearance": frames[first : first + n]} for first, n in [(2, 1), (40, 3), (500, 9)]]
    speaker = styled(plain.model, stored, PLAIN)
    ids, _, confidences = speaker.caption(padded(videos), plain.model.decoding)
    alone = plain.from_features(videos)
    assert [speaker.vocabulary.decode(own[0]) for own in np.asarray(ids)] == alone
    assert len(set(alone)) == 3
    assert np.asarray(confidences) == pytest.approx([one.confidence for one in alone], abs=1e-3)
