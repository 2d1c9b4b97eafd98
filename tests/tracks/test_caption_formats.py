import csv
import html
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracks.cues import Caption, Cue
from tracks.formats import subtitles as formats
from tracks.formats.tables import csv_row

MARKUP = st.sampled_from(["<b>", "-->", "\n\n", "&amp;", "{\\an8}", "é", "\r", " "])


@given(st.lists(MARKUP, max_size=6))
def test_a_caption_stays_text_in_subtitles(pieces):
    text = f"x{''.join(pieces)}x"
    parts = [Cue(0, 3599.9996, text), Cue(3600, 3661.5, "end")]
    srt, vtt = formats.srt(parts).splitlines(), formats.vtt(parts).splitlines()
    assert srt[:2] == ["1", "00:00:00,000 --> 01:00:00,000"] and len(srt) == len(vtt) == 8
    assert not re.search("[<>{}]", srt[2]) and not re.search("[<>]", vtt[3])
    assert html.unescape(vtt[3]) == " ".join(text.split())
    assert vtt[5] == "01:00:00.000 --> 01:01:01.500"


@given(st.lists(st.text("ab<&", min_size=1, max_size=12), min_size=1, max_size=60))
def test_a_long_caption_is_wrapped_and_shares_its_time(words):
    cues = formats.vtt([Cue(1, 61, " ".join(words))]).split("\n\n")[1:-1]
    spans = [cue.splitlines()[0].split(" --> ") for cue in cues]
    texts = [html.unescape(cue).splitlines()[1:] for cue in cues]
    assert all(len(lines) <= 2 and max(map(len, lines)) <= 42 for lines in texts)
    assert " ".join(line for lines in texts for line in lines).split() == words
    assert ["00:00:01.000", *(end for _, end in spans)] == [*(s for s, _ in spans), "00:01:01.000"]


def test_two_lines_are_of_like_length():
    lines = formats.srt([Cue(0, 1, "a woman is slicing an onion on a wooden board")])
    assert lines.splitlines()[2:4] == ["a woman is slicing an", "onion on a wooden board"]


@pytest.mark.parametrize("write", [formats.srt, formats.vtt])
def test_subtitles_merge_equal_neighbours_and_mark_the_unsure(write):
    said = [
        (0, 1, "a dog", 0.1),
        (1, 2, "a dog", 0.9),
        (2, 3, "a dog", 0.1),
        (4, 5, "a dog", None),
        (5, 6, "a cat", 0.1),
        (6, 7, "a cat", 0.2),
        (7, 8, "", 0.0),
    ]
    text = write([Cue(*one) for one in said])
    cues = re.findall(r"0(\d)[.,]000 --> 00:00:0(\d)[.,]000\n(.*)", text)
    assert cues == [("0", "3", "a dog"), ("4", "5", "a dog"), ("5", "7", "a cat (?)")]


def test_the_best_of_no_text_is_empty_and_unsure():
    caption = Caption.best_of(["", ""], [-1e9, -1e9], 0.9)
    assert (caption, caption.alternatives, caption.is_unsure) == ("", (), True)


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@SUM(1)", "\t=1", "\r=1", " =1", "\uff1d1"])
def test_a_formula_stays_text_in_csv(text):
    row = csv_row([text, 'a "dog",\nwet', -1.5])
    assert list(csv.reader(io.StringIO(row, newline=""))) == [[f"'{text}", 'a "dog",\nwet', "-1.5"]]


def test_a_cue_prints_without_its_vectors_and_keeps_a_captions_ranking():
    cue = Cue.of(Caption.best_of(["a dog", "a cat"], [-1, -2], 0.4), 0, 2, vectors="A" * 9000)
    assert repr(cue) == "Cue(start=0, end=2, text='a dog', confidence=0.4)"
    assert cue.is_unsure and [other.score for other in cue.caption.alternatives] == [-1, -2]
