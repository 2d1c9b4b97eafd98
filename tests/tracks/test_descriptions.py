"""What is described, and where it is placed."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from tests.serving.talking import RATE, soundtrack, spoken, write
from tracks.cues import Cue, Track
from tracks.descriptions.maker import DescriptionMaker, fitting, place, report_unfitted
from tracks.descriptions.pauses import SoundSurvey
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
    assert all(b.start - a.end >= 2 for a, b in itertools.pairwise(fitting(cues)))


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
