"""What is described, and where it is placed."""

import base64
import itertools
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preprocessing.vectors import unit
from preprocessing.video.sampling import midpoints
from tests.serving.talking import RATE, soundtrack, spoken, write
from tracks.cues import Caption, Cue, Track
from tracks.descriptions.characters import Cast
from tracks.descriptions.maker import DescriptionMaker, fitting, place, report_unfitted
from tracks.descriptions.pauses import SoundSurvey
from tracks.descriptions.recognition import recognised
from tracks.descriptions.wording import scene_candidates, speaking_seconds, text_candidates

DOG, COOK = "a dog is running on a beach", "a woman is slicing onions in a bright kitchen"
CAPTIONS = [DOG, COOK, "two boats leave a harbour", "snow falls on a mountain village at night"]


def described(scenes=(), speech=(), texts=(), end=200):
    scenes, speech = ([Cue(*cue) for cue in cues] for cues in (scenes, speech))
    sound = SoundSurvey(0, end, speech)
    return place(text_candidates(texts, speech), scene_candidates(scenes, speech), sound)


def written(start, end, text, **details):
    return Cue(start, end, text, 0.99, {"box": [0.1, 0.1, 0.9, 0.16], **details})


def test_a_description_waits_for_a_pause_and_is_shortened_to_fit():
    (cue,) = described([(0, 20, COOK)], [(0, 5, "Hello."), (8, 20, "Goodbye.")])
    assert (cue.start, cue.text) == (5.25, "A woman is slicing onions.") and cue.end <= 7.75


def test_what_fits_no_pause_is_kept_for_the_end_of_a_sentence_and_reported(caplog):
    speech = [(0, 4, "So we"), (4, 6, "begin."), (6, 30, "On and on.")]
    cues = described([(3, 20, DOG)], speech)
    assert [(cue.start, cue.details["fits"]) for cue in cues] == [(6, False)]
    assert fitting(cues) == []
    report_unfitted("talk.mp4", cues)
    assert "1 description fits no pause" in caplog.text and "00:00:06  A dog is" in caplog.text


def test_only_what_is_new_and_sure_is_told():
    scenes = [
        (0, 10, f"The video shows {DOG}."),
        (10, 20, "a brown dog is running on the beach"),
        (20, 21, CAPTIONS[2]),
        (21, 30, CAPTIONS[3], 0.2),
        (30, 40, 'a sign that says "stop"'),
        (40, 50, COOK),
        (150, 160, DOG),
    ]
    cues = described(scenes, [(41, 43, "This woman is slicing onions in her kitchen.")])
    assert [cue.text for cue in cues] == ["A dog is running on a beach."]


def test_a_description_tells_the_scene_and_not_that_it_is_a_picture():
    captions = "this is a 3d rendering of a forest", "this is a river", "a video game is paused"
    told = scene_candidates([Cue(0, 5, caption) for caption in captions], [])
    assert [one.wordings[0] for one in told] == ["A forest.", "A river.", "A video game is paused."]


def test_important_text_that_nobody_says_is_read_out_once():
    texts = [
        written(0, 60, "Northwind Institute", standing=True),
        written(0, 20, "Tides and the moon", heading=True),
        written(6, 20, "Spring tides come twice a month"),
        written(6, 20, "Photo by Ann", box=[0.8, 0.95, 0.9, 0.97]),
        written(12, 20, "x=|3{"),
        written(40, 60, "Spring tides come twice a month"),
    ]
    cues = described(speech=[(1, 5, "Today: the moon, and how it makes tides.")], texts=texts)
    assert [(c.start, c.text) for c in cues] == [
        (6, "Text reads: Spring tides come twice a month.")
    ]


def test_of_a_crowded_screen_only_the_heading_is_read():
    menu = [written(0, 20, f"Menu item {letter * 4}") for letter in "abcdefghijklmn"]
    cues = described(texts=[written(0, 20, "Settings", heading=True), *menu])
    assert [cue.text for cue in cues] == ["Text reads: Settings."]


@given(st.lists(st.floats(0.1, 6), min_size=2, max_size=30), st.floats(1.5, 12))
def test_descriptions_overlap_neither_speech_nor_each_other(steps, length):
    edges = list(itertools.accumulate(steps))
    speech = [(a, b, "Words.") for a, b in zip(edges[::2], edges[1::2], strict=False)]
    cues = described([(n * length, (n + 1) * length, c) for n, c in enumerate(CAPTIONS)], speech)
    assert len(cues) == len(CAPTIONS)
    spans = sorted([(a, b) for a, b, _ in speech] + [(c.start, c.end) for c in fitting(cues)])
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(spans))


def test_the_narrator_rests_between_scenes_unless_one_would_go_untold():
    slow = described([(0, 3, DOG), (3, 12, COOK)])
    assert slow[1].start - slow[0].end == pytest.approx(2)
    quick = described([(3 * n, 3 * n + 3, caption) for n, caption in enumerate(CAPTIONS)])
    assert len(fitting(quick)) == len(CAPTIONS)


@pytest.mark.slow
def test_speech_that_the_subtitles_lack_is_not_spoken_over_but_their_sounds_are(tmp_path):
    line = "We will meet again on Monday morning."
    video = write(tmp_path / "a.mp4", 8, [soundtrack(8, [(0.5, line)])])
    tracks = {
        "scenes": Track("scenes", (Cue(0, 8, DOG),)),
        "speech": Track("speech", (Cue(3, 8, "[waves]"),)),
    }
    (cue,) = fitting(DescriptionMaker().make(video, tracks, ()))
    assert cue.start > 0.5 + len(spoken(line)) / RATE
    assert 0.6 < len(spoken(line)) / RATE / speaking_seconds(line) <= 1


def test_a_caption_that_only_reads_the_slide_is_not_told_as_a_picture(tmp_path):
    tracks = {
        "scenes": Track("scenes", (Cue(0, 9, DOG),)),
        "text": Track("text", (Cue(0, 9, DOG, 0.99, {"standing": True}),)),
    }
    assert not list(DescriptionMaker().make(write(tmp_path / "a.mp4", 9), tracks, ()))


def seen(start, end, text, *directions):
    """A scene whose frames' vectors, evenly spread, point along those axes."""
    vectors = np.eye(4, dtype="<f2")[list(directions or [0])] + np.float16(0.1)
    times = midpoints(len(vectors), end - start, start).tolist()
    details = {"vectors": base64.b64encode(vectors.tobytes()).decode(), "times": times, "shots": []}
    return Cue(start, end, text, 0.9, details)


def told(captions, context=""):
    """The descriptions of scenes of 10 s. A caption may come with the axis of its setting."""
    pairs = [(caption, 0) if isinstance(caption, str) else caption for caption in captions]
    scenes = [seen(10 * n, 10 * n + 10, *pair) for n, pair in enumerate(pairs)]
    cues = place([], scene_candidates(scenes, []), SoundSurvey(0, 200, []), Cast(context))
    return [cue.text for cue in cues]


@pytest.mark.parametrize(
    "caption",
    [
        "a child goes down a slide",
        "a woman reads a book",
        "a man gives a presentation",
        "a picture of a dog hangs on a wall",
    ],
)
def test_the_screen_and_no_word_decides_whether_a_caption_is_about_text(caption):
    name = [written(0, 9, "Ann Lee", heading=True)]
    slide = [written(0, 9, "Tides", box=[0.1, top, 0.9, top + 0.05]) for top in (0.1, 0.3, 0.5)]
    (candidate,) = scene_candidates([Cue(0, 9, caption)], [], name)
    assert candidate.wordings[0] == f"{caption.capitalize()}."
    assert not list(scene_candidates([Cue(0, 9, caption)], [], slide))


def test_a_persons_caption_is_told_word_for_word():
    scenes = [Cue(9 * n, 9 * n + 9, 'there is a "sign"', 0.1, edited=True) for n in range(2)]
    cues = place([], scene_candidates(scenes, []), SoundSurvey(0, 20, []))
    assert [(cue.text, cue.edited) for cue in cues] == [('there is a "sign"', True)] * 2


def test_a_caption_is_not_cut_between_a_verb_and_its_object():
    (candidate,) = scene_candidates([Cue(0, 9, "a young boy is turning on a lamp in a den")], [])
    assert candidate.wordings[1:] == ("A young boy is turning on a lamp.",)
    (candidate,) = scene_candidates([Cue(0, 9, "a rabbit is peeking out from behind a tree")], [])
    assert candidate.wordings[1:] == ()
    (candidate,) = scene_candidates(
        [Cue(0, 9, "a cat has a big, striped ball, likely in play")], []
    )
    assert candidate.wordings[1:] == ("A cat has a big, striped ball.",)


def test_a_caption_is_not_cut_before_a_clause_has_its_action():
    captions = "a bird sits on a rock, while a fox in a hat waits", "a toy is a fox with a hat"
    told = scene_candidates([Cue(0, 9, caption) for caption in captions], [])
    assert [one.wordings[1:] for one in told] == [("A bird sits on a rock.",), ()]


def test_a_short_pause_keeps_the_action_and_not_the_clothes():
    (cue,) = described([(0, 2, "a man in a gray shirt and dark pants is climbing a wall")])
    assert (cue.text, cue.details["fits"]) == ("A man is climbing a wall.", True)


def test_a_slide_is_not_read_over_the_cut_away_that_follows_it():
    speech = [(0, 4, "First this."), (4, 10.5, "Then on and on."), (16, 20, "More.")]
    slide, dog = described([(10, 16, DOG)], speech, [written(5, 10, "Spring tides")])
    assert (dog.text, dog.details["fits"]) == ("A dog is running on a beach.", True)
    assert not slide.details["fits"] and 5 <= slide.start < 10


def test_a_character_is_introduced_once():
    captions = [
        "a big white rabbit stands in a meadow",
        "a cartoon rabbit smells the flowers",
        "a squirrel throws a nut at a rabbit",
        "a brown rabbit is digging a hole",
        "a white rabbit is sleeping",
        ("a squirrel is crossing a road", 1),
    ]
    assert told(captions) == [
        "A big white rabbit stands in a meadow.",
        "The rabbit smells the flowers.",
        "A squirrel throws a nut at the rabbit.",
        "A brown rabbit is digging a hole.",
        "The big white rabbit is sleeping.",
        "A squirrel is crossing a road.",
    ]
    assert told(captions[:3], "A fable. Big Buck is a white rabbit.\nFrank: a flying squirrel") == [
        "Big Buck, a big white rabbit, stands in a meadow.",
        "Big Buck smells the flowers.",
        "Frank, a squirrel, throws a nut at Big Buck.",
    ]


@pytest.mark.parametrize(
    ("caption", "shown", "given", "expected"),
    [
        ("a gray gorilla is sniffing a rose", "rabbit", [], "a gray rabbit is sniffing a rose"),
        ("an ape in a hat is waving", "rabbit", [], "a rabbit in a hat is waving"),
        ("a gorilla is climbing", "owl", ["owl"], "an owl is climbing"),
        ("a gorilla is climbing", "gorilla", [], "a gorilla is climbing"),
        ("a gorilla chases a rabbit", "rabbit", [], "a gorilla chases a rabbit"),
        ("a forest at dawn", "rabbit", [], "a forest at dawn"),
    ],
)
def test_a_regular_character_is_recognised_under_another_noun(caption, shown, given, expected):
    animals = ["rabbit", "gorilla", "owl", "ape"]

    def embed(texts):
        """Animals lie along their own axes, each a little towards all the others."""
        ((*words,),) = map(str.split, texts)
        vector = np.array([animal in words for animal in animals], float)
        if "animal" in words or vector.any():
            return unit(vector + 0.2)[None]
        return unit(np.array([[-1.0, -1, -1, 0 if "person" in words else -1]]))

    scenes = [seen(0, 9, "a rabbit wakes"), seen(9, 18, "a rabbit yawns")]
    scenes.append(seen(18, 27, caption, animals.index(shown)))
    said = [scene.text for scene in recognised(scenes, given, embed)]
    assert said == ["a rabbit wakes", "a rabbit yawns", expected]


def test_a_new_action_is_told_without_the_clothes():
    man = "a man in a gray shirt and dark pants"
    assert told([f"{man} is juggling", f"{man} is falling"])[1] == "The man is falling."


def test_a_place_before_the_verb_is_told_once():
    actions = "is sleeping", "is digging a hole", "is eating an apple"
    places = "in a cave", "on the grass", "on the grass"
    said = told([f"a rabbit {where} {what}" for where, what in zip(places, actions, strict=True)])
    assert said[1:] == [
        "The rabbit on the grass is digging a hole.",
        "The rabbit is eating an apple.",
    ]


def test_a_short_pause_is_not_spent_on_what_has_been_told():
    known = "a rabbit is standing in a field"
    scenes = [(0, 9, known), (20, 22.5, f"{known}, waving a long red flag at three young foxes")]
    assert [cue.text for cue in fitting(described(scenes))] == ["A rabbit is standing in a field."]


def test_a_new_action_with_known_things_is_news():
    said = told(["a squirrel sees a purple butterfly", "a squirrel holds a purple butterfly"])
    assert said[1] == "The squirrel holds a purple butterfly."


def test_a_long_scene_gets_a_sentence_for_each_change_in_a_pause(tmp_path):
    actions = {12: "a dog is digging a hole", 24: "a dog falls asleep"}
    captioner = Mock(caption_clips=lambda clips: (Caption(actions[c.span[0]]) for c in clips))
    tracks = {
        "scenes": Track("scenes", (seen(0, 30, DOG, 0, 0, 0, 0, 0, 1, 0, 2, 0, 3),)),
        "speech": Track("speech", (Cue(17.5, 24, "Good boy."),)),
    }
    cues = DescriptionMaker(captioner).make(write(tmp_path / "a.mp4", 30), tracks, ())
    assert [(round(cue.start), cue.text) for cue in cues] == [
        (0, "A dog is running on a beach."),
        (12, "The dog is digging a hole."),
        (24, "The dog falls asleep."),
    ]
