import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.topics import topics_for
from tests.filming import write_video
from tracks.chapters.maker import ChapterMaker, chapters
from tracks.chapters.segmentation import Evidence, View, content_terms
from tracks.cues import Cue, Track


def spoken(*parts):
    """Four seconds for each sentence. Returns the cues, and when each part starts."""
    sentences = [sentence for part in parts for sentence in part]
    cues = [Cue(4 * n, 4 * n + 3.5, sentence) for n, sentence in enumerate(sentences)]
    return cues, [4 * n for n in itertools.accumulate(map(len, parts[:-1]), initial=0)]


def talk(seed=0, topics=4):
    return spoken(
        *([s for slide in t.slides for s in slide.speech] for t in topics_for(seed, topics))
    )


def heading(start, end, text):
    return Cue(start, end, text, details={"heading": True})


def test_speech_alone_is_divided_where_its_words_change():
    said, starts = talk()
    found = chapters(Evidence(said[-1].end, said))
    assert [cue.start for cue in found] == pytest.approx(starts, abs=8)
    for cue in found:
        own = " ".join(s.text for s in said if cue.start <= s.start < cue.end)
        assert cue.text.lower() in own.lower() and cue.details["title_from"] == "speech"


def test_words_share_a_stem_only_with_their_own_forms():
    assert content_terms("internet") != content_terms("intern") == content_terms("interns")


def test_a_title_names_its_subject_in_more_than_a_word():
    said = [Cue(0, 8, "We return a center widget. Center means that it is in the center.")]
    assert [cue.text for cue in chapters(Evidence(8, said, []))] == ["Center widget"]


def test_a_title_is_what_is_both_said_and_written_and_never_code():
    said, _ = spoken(["Good evening, lovely audience.", "Here is the app bar."])
    code = Cue(0, 8, "debugPrint(AppBar());", details={"code": 1})
    assert [cue.text for cue in chapters(Evidence(8, said, [code]))] == ["App bar"]
    assert [cue.text for cue in chapters(Evidence(8, (), [code]))] == ["Chapter 1"]


def test_one_topic_is_one_chapter():
    said, _ = talk(topics=1)
    assert len(chapters(Evidence(said[-1].end, said))) == 1


def test_a_script_without_spaces_is_divided_too():
    chance = random.Random(0)
    subjects = ["蜜蜂 蜂蜜 花粉 蜂巢 女王 草地", "帆船 港口 海浪 罗盘 甲板 水手"]
    parts = [["".join(chance.sample(s.split(), 4)) + "。" for _ in range(15)] for s in subjects]
    said, starts = spoken(*parts)
    found = chapters(Evidence(120, said))
    assert [cue.start for cue in found] == starts and f"{found[1].text}。" in parts[1]


def test_headings_start_and_name_chapters_but_one_that_is_repeated_does_not():
    titles = ["Costs", "Costs (2)", "Staff", "Step 1", "Step 2"]
    written = [heading(30 * n, 30 * n + 30, title) for n, title in enumerate(titles)]
    found = chapters(Evidence(150, written=written))
    assert [(cue.start, cue.text) for cue in found] == [
        (0, "Costs"),
        (60, "Staff"),
        (90, "Step 1"),
        (120, "Step 2"),
    ]


def test_the_slides_of_one_topic_stay_together():
    said, starts = talk(1, 3)
    edges = sorted([*starts, *(start + 24 for start in starts), said[-1].end])
    names = ["Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot"]
    slides = list(zip(itertools.pairwise(edges), names, strict=True))
    written = [cue for span, name in slides for cue in (heading(*span, name), Cue(*span, "so"))]
    found = chapters(Evidence(said[-1].end, said, written))
    assert [(cue.start, cue.text) for cue in found] == list(zip(starts, names[::2], strict=True))


def test_a_chapter_starts_on_its_scenes_frame_though_the_heading_was_read_late():
    written = [heading(0, 41, "Costs"), heading(41, 80, "Staff")]
    views = [View(0, 40.04, np.ones(1)), View(40.04, 80, np.ones(1))]
    assert [cue.start for cue in chapters(Evidence(80, (), written, views))] == [0, 40.04]


def test_pictures_alone_are_divided_by_place_and_given_no_invented_title():
    """Two cameras take turns in each place."""
    views = [View(5 * n, 5 * n + 5, np.eye(4)[2 * (n >= 12) + n % 2]) for n in range(30)]
    found = chapters(Evidence(150, views=views))
    assert [(cue.start, cue.text) for cue in found] == [(0, "Chapter 1"), (60, "Chapter 2")]


def test_a_logo_and_a_noted_sound_are_no_titles(tmp_path):
    logo = Cue(0, 4, "Northwind", details={"heading": True, "standing": True})
    tracks = {"text": Track("text", (logo,)), "speech": Track("speech", (Cue(0, 3, "[Music]"),))}
    video, maker = write_video(tmp_path / "a.mp4"), ChapterMaker()
    (only,) = maker.make(video, tracks, ())
    assert (only.start, only.end, only.text) == (0, 4, "Chapter 1")
    assert list(maker.make(video, {}, ())) == [only] and not list(maker.make(video, {}, [only]))


_CUES = st.lists(st.tuples(st.floats(0, 5000), st.floats(0, 60), st.text(max_size=20)), max_size=12)


@settings(max_examples=40)
@given(st.floats(0.04, 5000), _CUES, _CUES)
def test_chapters_cover_the_video_and_none_is_too_short_for_a_video_site(duration, said, written):
    said = [Cue(start, start + length, text) for start, length, text in sorted(said)]
    written = [heading(start, start + length, text) for start, length, text in sorted(written)]
    found = chapters(Evidence(duration, said, written))
    assert [0, *(cue.end for cue in found)] == [*(cue.start for cue in found), duration]
    assert all(cue.text and cue.end - cue.start > min(10, duration) - 1e-6 for cue in found)
