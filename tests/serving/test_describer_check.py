import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from preprocessing.video.sampling import jpeg
from serving.captioning.describer.check import Witness, supported
from serving.captioning.describer.details import without_wrong_details
from serving.captioning.describer.phrases import phrases_of, sentence_of, shorter_forms


def showing(*words):
    """Frames that a sentence fits better for each of `words` that it has."""
    return lambda texts: np.array([sum(word in text for word in words) for text in texts], float)


@pytest.mark.parametrize(
    ("caption", "shown", "expected"),
    [
        ("a red car on a street", ["red", "street"], "a red car on a street"),
        ("a red car on the street", ["blue", "beach"], "a car"),
        ("an orange cat and a dark blue owl", ["white", "cat"], "a cat and an owl"),
        ("a man in a red shirt and black shorts is running", ["suit"], "a man is running"),
        (
            "a man wearing a red shirt is running",
            ["shirt", "green"],
            "a man wearing a shirt is running",
        ),
        ("a man is wearing a hat", ["coat"], "a man is wearing a hat"),
        ("a dog is in a park", ["kitchen", "dog"], "a dog is in a park"),
        ("an orange is on a plate", ["blue"], "an orange is on a plate"),
        ("a black and white photo", ["blue"], "a black and white photo"),
        ("a woman in black walking", ["blue"], "a woman in black walking"),
        ("a pig stands in a field", ["rabbit"], "an animal stands in a field"),
        ("a rabbit stands in a field", ["rabbit"], "a rabbit stands in a field"),
        ("a polar bear and a fox", ["llama"], "two animals"),
        ("a caterer with a hot dog", ["rabbit"], "a caterer with a hot dog"),
        ("a iguana and a one-way sign", [], "an iguana and a one-way sign"),
        ('a sign says "red cross"', ["blue"], 'a sign says "red cross"'),
    ],
)
def test_a_detail_is_dropped_if_a_rival_fits_better_and_the_sentence_stands(
    caption, shown, expected
):
    assert without_wrong_details(caption, showing(*shown)) == expected


@pytest.mark.parametrize(
    ("caption", "shorter"),
    [
        ("a man is peeling an apple", ["a man with an apple", "a man"]),
        ("a dog runs across a field", ["a dog in a field", "a dog"]),
        ("a small stream meanders through a wood", ["a small stream in a wood", "a small stream"]),
        ("a man in a hat is singing", ["a man is singing", "a man in a hat"]),
        ("a wolf is looking at the camera", ["a wolf"]),
        ("a man is celebrating his birthday", ["a man"]),
        ("a man holding up a drawing", ["a man"]),
        ("a dog with a ball in its mouth", ["a dog", "a dog with a ball"]),
        ("a man with his hands in the air", ["a man", "a man"]),
        ("a man is gesturing with his hands", ["a man"]),
        ("a man in a suit and a woman in a dress", ["a man", "a man in a suit and a woman"]),
        ("a girl is red-haired", ["a girl"]),
        ("a man is singing, with a band", ["a man with a band", "a man"]),
        ("a boat with a sail on a lake", ["a boat on a lake", "a boat with a sail"]),
        ("a screen with letters in white", ["a screen", "a screen with letters"]),
        ('a sign that says "keep to the left"', []),
        ("a close up of a building", []),
    ],
)
def test_every_shorter_form_of_a_caption_is_whole(caption, shorter):
    phrases = phrases_of(caption)
    assert sentence_of(phrases) == caption
    forms = [form for n in range(1, len(phrases)) for form in shorter_forms(phrases, n)]
    assert [sentence_of(form) for form in forms] == shorter


def fitting(**gains):
    """Frames whose fit with a sentence is the sum of its words' gains."""
    return lambda texts: np.array([sum(gains.get(w, 0.0) for w in t.split()) for t in texts])


@pytest.mark.parametrize(
    ("doubts", "gains", "options", "expected"),
    [
        ({}, {}, {}, "a man walks through a wood at night"),
        ({"walks": 0.1}, {}, {}, "a man in a wood at night"),
        ({"walks": 0.1}, {"walks": 0.1}, {}, "a man walks through a wood at night"),
        ({"walks": 0.1}, {}, {"second": "a person walks"}, "a man walks through a wood at night"),
        ({}, {}, {"is_still": True}, "a man in a wood at night"),
        ({"wood": 0.1}, {}, {}, "a man at night"),
        ({}, {"night": -0.03}, {}, "a man walks through a wood"),
        ({}, {"man": -0.05}, {}, None),
        ({"man": 1e-4}, {}, {}, None),
        ({}, {}, {"second": "a slide with text"}, None),
    ],
)
def test_a_phrase_stays_if_the_frames_make_up_for_the_doubt(doubts, gains, options, expected):
    caption = "a man walks through a wood at night"
    assert supported(caption, doubts, fitting(**gains), **options) == expected


WORDS = """a an two man dog is are being singing singing, red red-haired walks up down in on with to
his hands it and of front "stop "stop" dog's 3.5 café"""


@given(st.lists(st.sampled_from(WORDS.split()), max_size=12), st.randoms(use_true_random=False))
@settings(max_examples=300)
def test_any_words_are_divided_whole_and_only_ever_lose_some(words, random):
    caption = " ".join(words)
    assert sentence_of(phrases_of(caption)) == caption.rstrip(",")
    doubts = {word: random.uniform(0.1, 1) for word in words}
    kept = supported(caption, doubts, fitting())
    allowed = {*caption.replace(",", "").split(), "a", "an", "in", "on", "with", "animal"}
    assert {*kept.replace(",", "").split()} <= allowed | {"two", "animals"}


def test_siglip_denies_a_wrong_colour_place_and_subject(siglip):
    picture = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(picture).ellipse((100, 100, 400, 400), "red")
    fits = Witness([jpeg(picture, 95)]).fits
    assert supported("a red circle", {}, fits) == "a red circle"
    assert without_wrong_details("a green circle", fits) == "a circle"
    assert supported("a red circle in a forest", {"forest": 0.3}, fits) == "a red circle"
    assert supported("a man is riding a horse", {}, fits) is None
