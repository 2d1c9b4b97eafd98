"""The plain style: its lexicon, the tables that the packaged model carries, and what it says."""

import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from safetensors.numpy import load_file

import cutline
from pipeline.errors import CutlineError
from preprocessing.features.contract import padded
from trainer import storage
from trainer.export.styles import BENCHMARK, PLAIN, signature_for, style_of, styled
from trainer.plain.captioner import MAX_WORDS
from trainer.plain.evidence import calibration_tables
from trainer.plain.lexicon import ONE, SEVERAL, TREES, body, make_tables, read_claims, read_lexicon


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


def test_a_plus_gives_slots_to_the_claims_that_lack_such_words(tmp_path):
    path = tmp_path / "pets.txt"
    path.write_text("+ {where} {when}\na dog {behaves}\na dog in a boat\n+\na bone\n")
    assert [claim.wordings for claim in read_claims([path])] == [
        ["a dog {behaves} {where} {when}"],
        ["a dog in a boat {when}"],
        ["a bone"],
    ]


def test_every_sentence_that_can_be_made_is_whole_and_has_no_topic():
    longest = {tree: max(len(body(one, False)) for one in wordings(tree)) for tree in TREES}
    for wording in wordings("claims"):
        slots = re.findall(r"{(\w+)}", wording.replace(SEVERAL, ONE))
        assert sum(longest[slot] for slot in slots) + len(body(wording, False)) <= MAX_WORDS
        for is_plural in (False, True):
            text = " ".join(body(wording, is_plural))
            assert re.fullmatch(r"[a-z0-9' -]*", text), wording
            assert not re.search(r"\babout\b|\ba [aeio]|\ban [^aeiouh]|\b(is|are)\b.* is ", text)
        if wording.startswith(ONE):
            assert "is" not in body(wording, True), wording
        if {"does", "behaves", "drives"} & {*slots}:  # Those bring a verb, in the singular.
            assert re.fullmatch(r"({who}|an? ((?! is ).)*) {.*", wording), wording


def test_the_packaged_tables_were_made_from_this_lexicon():
    """If not, run `python -m trainer.package packaged`."""
    folder, manifest = storage.locate(None)
    made, words = make_tables(lambda texts: np.ones((len(texts), 768)))
    made, kept = made | calibration_tables(), load_file(folder / storage.LEXICON)
    assert words == manifest["lexicon"]["words"] and made.keys() == kept.keys()
    for name, table in made.items():
        assert table.shape == kept[name].shape
        assert name == "probes" or np.array_equal(table, kept[name]), name


def test_the_packaged_model_is_under_25_megabytes():
    assert sum(path.stat().st_size for path in storage.PACKAGED.iterdir()) < 25e6


def test_a_model_without_a_lexicon_has_one_style():
    manifest = storage.locate(None)[1]
    assert [style_of(manifest, s) for s in (None, PLAIN, BENCHMARK)] == [PLAIN, PLAIN, BENCHMARK]
    del manifest["lexicon"]
    assert style_of(manifest, None) == BENCHMARK
    with pytest.raises(CutlineError, match="has no plain style"):
        style_of(manifest, PLAIN)


def test_an_export_with_one_style_refuses_the_plain_one():
    assert signature_for("serving_default", None, "{}") == "serving_default"
    assert signature_for("serving_default", BENCHMARK, "{}") == "serving_default"
    with pytest.raises(CutlineError, match="has no plain style"):
        signature_for("serving_default", PLAIN, "{}")


@pytest.mark.parametrize("colour", ["black", "white", "teal"])
def test_a_blank_picture_is_called_that(said, colour):
    caption = said(Image.new("RGB", (320, 240), colour))
    assert caption in ("a blank screen", f"a {colour} screen") and not caption.is_unsure


def test_a_small_thing_that_crosses_an_empty_view_is_seen(plain, tmp_path):
    for n in range(8):
        belt = Image.new("RGB", (640, 360), (60, 60, 60))
        if n == 4:
            draw = ImageDraw.Draw(belt)
            draw.regular_polygon((300, 180, 21), 6, fill="silver")
            draw.rectangle((300, 172, 370, 188), "silver")
        belt.save(tmp_path / f"{n}.png")
    assert "screen" in plain.caption(tmp_path / "0.png")
    assert "screen" not in plain.caption(tmp_path)


def test_noise_is_called_that(said):
    noise = np.random.default_rng(5).integers(0, 256, (240, 320, 3), np.uint8)
    assert "noise" in said(Image.fromarray(noise))


def slide_about(title):
    slide = Image.new("RGB", (640, 360), "white")
    draw = ImageDraw.Draw(slide)
    draw.text((40, 30), title, "navy", ImageFont.load_default(44))
    bullets = "- A short history\n- What we know today\n- Questions"
    draw.text((60, 130), bullets, "black", ImageFont.load_default(28), spacing=24)
    return slide


@pytest.mark.parametrize("title", ["Riding a bicycle", "Dogs and cats", "The Avengers"])
def test_a_slide_is_text_whatever_it_is_about(said, title):
    assert re.match("a slide|text ", said(slide_about(title)))


@pytest.mark.slow
def test_a_fine_tuned_model_says_the_users_words_and_is_unchanged_elsewhere(
    plain, no_java, tmp_path
):
    videos, rows = tmp_path / "videos", ["video,caption"]
    videos.mkdir()
    names = ["a flange passes the gate", "a shim passes the gate"]
    for n in range(18):
        belt = Image.new("RGB", (320, 240), "darkgreen")
        corners, colour = [(12, "silver"), (3, "orange")][n % 2]
        ImageDraw.Draw(belt).regular_polygon((70 + 10 * n, 120, 45), corners, 7 * n, colour)
        belt.save((videos if n < 16 else tmp_path) / f"{n}.png")
        rows += [f"{n}.png,{names[n % 2]}"] * (n < 16)
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    slide_about("Our quarterly figures").save(slide := tmp_path / "slide.png")
    job = tmp_path / "job"
    cutline.train(
        dataset="folder", data_dir=tmp_path, job_dir=job, init_from="packaged", export=False
    )
    tuned = cutline.load(job)
    assert [tuned.caption(tmp_path / f"{n}.png") for n in (16, 17)] == names
    assert tuned.caption(slide) == plain.caption(slide)


def test_keras_says_of_a_padded_batch_what_litert_says_of_each_video(plain):
    stored = storage.locate(None)
    centre = storage.packaged_weights()["encoder.bridge.picture_centre"].astype(np.float32)
    probes = load_file(stored[0] / storage.LEXICON)["probes"].astype(np.float32)
    frames = centre + 0.3 * probes / np.linalg.norm(probes, axis=1, keepdims=True)
    videos = [{"appearance": frames[first : first + n]} for first, n in [(2, 1), (40, 3), (500, 9)]]
    speaker = styled(plain.model, stored[1], PLAIN)
    ids, _, confidences = speaker.caption(padded(videos), plain.model.decoding)
    alone = plain.from_features(videos)
    assert [speaker.vocabulary.decode(own[0]) for own in np.asarray(ids)] == alone
    assert len(set(alone)) == 3
    assert np.asarray(confidences) == pytest.approx([one.confidence for one in alone], abs=1e-3)


def test_alternatives_differ_and_no_sentence_names_a_thing_twice(plain):
    centre = storage.packaged_weights()["encoder.bridge.picture_centre"].astype(np.float32)
    probes = load_file(storage.PACKAGED / storage.LEXICON)["probes"].astype(np.float32)
    frames = centre + 0.3 * probes / np.linalg.norm(probes, axis=1, keepdims=True)
    places = [place.split()[-1] for place in wordings("where")]
    captions = plain.from_features([{"appearance": frame[None]} for frame in frames[:2000:25]])
    assert any(caption.split()[-1] in places for caption in captions)
    for caption in captions:
        assert len(set(caption.alternatives)) == len(caption.alternatives) > 1
        assert all(one.split().count(one.split()[-1]) == 1 for one in caption.alternatives), caption
