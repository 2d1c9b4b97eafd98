"""Search finds what is said, written and named, in one ranking with what is shown."""

# ruff: noqa: F811, RUF001
import csv
import json
import threading

import av
import numpy as np
import pytest

import cutline as api
from preprocessing.vectors import unit
from serving.library import codes, pictures, ranking, store
from serving.library.negation import reading_of
from serving.library.searching import Catalogue
from tests.serving.colours import WIDTH
from tests.serving.indexes import index, model, put, videos  # noqa: F401

RED, GREEN, BLUE, WHITE = np.eye(4, WIDTH, dtype=np.float32)
SAID = [
    (1, 3, "She was running late,"),
    (12, 14, "caring for the horses,"),
    (21, 24, "and the mitochondria are the"),
    (24, 26, "powerhouse of the cell."),
    (33, 35, "我们明天去北京看王小明"),
    (41, 43, "สวัสดีครับคุณสมชาย"),
    (52, 54, "मेरा नाम राहुल है"),
    (61, 63, "We do not know why."),
    (71, 73, "Crème brûlée at Zoë's"),
    (81, 83, "Jutro płyniemy łodzią."),
    (91, 93, "Αύριο θα πάμε στη θάλασσα."),
    (101, 103, "ذَهَبَ الوَلَدُ إِلَى المَدْرَسَةِ"),
    (111, 113, "שָׁלוֹם, Søren, Đorđe, cœur, ёлка, kırmızı"),
    (121, 123, "がっこう"),
]
ACCENTLESS = "שלום", "soren", "dorde", "coeur", "елка", "kirmizi"


@pytest.fixture
def talk(tmp_path):
    written = [(15.5, 40, "Quarterly revenue"), (22, 40, "Costs fell by 12%")]
    put(tmp_path / "talks", "talk.mp4", [WHITE] * 8, 10, speech=SAID, text=written)
    for name in "BeachDay2019.mov", "北京旅行.mp4", "दिल्ली_यात्रा.mp4":
        put(tmp_path / "talks", name, [BLUE, GREEN])
    return tmp_path / "talks"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "kind", "start", "quote"),
    [
        ("run", "speech", 1, "She was running late,"),
        ("horse", "speech", 12, "caring for the horses,"),
        ("powerhouse", "speech", 24, "powerhouse of the cell."),
        ("mitochondria are the powerhouse", "speech", 21, f"{SAID[2][2]} {SAID[3][2]}"),
        ("王小明", "speech", 33, SAID[4][2]),
        ("สมชาย", "speech", 41, SAID[5][2]),
        ("राहुल", "speech", 52, SAID[6][2]),
        ("we do not know why", "speech", 61, SAID[7][2]),
        ("CREME BRULEE zoe", "speech", 71, SAID[8][2]),
        ("lodzia", "speech", 81, SAID[9][2]),
        ("θαλασσα", "speech", 91, SAID[10][2]),
        ("المدرسة", "speech", 101, SAID[11][2]),
        *[(word, "speech", 111, SAID[12][2]) for word in ACCENTLESS],
        ("quarterly revenues", "text", 15.5, "Quarterly revenue"),
        ("costs fell", "text", 22, "Costs fell by 12%"),
        ("beach day", "name", 0, "BeachDay2019.mov"),
        ("旅行", "name", 0, "北京旅行.mp4"),
        ("दिल्ली", "name", 0, "दिल्ली_यात्रा.mp4"),
    ],
)
def test_words_are_found_at_their_moment(talk, text, kind, start, quote):
    (moment,) = api.search(text, talk, only_fitting=True)
    assert (moment.matched, moment.start, moment.quote) == ((kind,), start, quote)


@pytest.mark.parametrize("text", ["car", "a submarine", "王大明", "रहल", "かっこう", "漢" * 1000])
def test_what_is_not_there_does_not_fit(cutline, talk, text):
    result = cutline("search", text, "--index", talk, "--format=json")
    lines = [json.loads(line) for line in result.out.splitlines()]
    assert len(lines) == 10 and not any(line["fits"] for line in lines)
    assert "Nothing fits" in result.err and "these are the nearest" in result.err
    only = cutline("search", text, "--index", talk, "--only-fitting")
    assert (only.status, only.out) == (0, "")


@pytest.mark.parametrize(
    ("text", "wanted", "excluded"),
    [
        ("a drawing without a boat", "a drawing", ("a boat",)),
        ("a street with no cars at night", "a street at night", ("cars",)),
        ("animals except dogs or cats", "animals", ("dogs", "cats")),
        ("a beach, no people", "a beach", ("people",)),
        ("without a boat", "", ("a boat",)),
        ("a no parking sign", "a no parking sign", ()),
        ("No entry sign", "No entry sign", ()),
        ("the Not Found page", "the Not Found page", ()),
        ("a desk without a cup of tea in it", "a desk", ("a cup of tea",)),
        ("a lake with no boats and no people", "a lake", ("boats", "people")),
        ("a piano", "a piano", ()),
    ],
)
def test_what_a_query_rules_out(text, wanted, excluded):
    assert reading_of(text)[:2] == (wanted, excluded)


def test_what_is_ruled_out_comes_last(tmp_path):
    put(tmp_path, "red-blue", [unit(RED + 0.8 * BLUE)], speech=[(0, 1, "red and blue")])
    put(tmp_path, "other", [unit(RED + 1.2 * GREEN)])
    assert api.search("red", tmp_path)[0].video.name == "red-blue"
    for text in "red without blue", "without blue":
        assert [m.video.name for m in api.search(text, tmp_path)] == ["other", "red-blue"]


def test_a_search_keeps_to_one_video(talk, monkeypatch):
    monkeypatch.setattr(ranking, "SHORTLIST", 2)
    other = put(talk, "horses.mp4", [RED, BLUE, GREEN], speech=[(2, 3, "two horses")])
    with Catalogue(talk) as catalogue:
        first = catalogue.video_at(talk / "talk.mp4")
        for video, text, start in (first, "horses", 12), (other, "horses", 2), (other, "blue", 1):
            moments = catalogue.search(text, 2, video=video)
            assert {moment.video_id for moment in moments} == {video} and moments[0].start == start


def test_pages_of_results_follow_each_other(talk):
    with Catalogue(talk) as catalogue:
        pages = [catalogue.search("blue", 5, offset=offset) for offset in (0, 5, 10)]
        assert [moment for page in pages for moment in page] == catalogue.search("blue", 14)


def test_the_codes_keep_the_nearest_of_many(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    vectors = unit(pictures.centre() + 0.03 * rng.standard_normal((3000, WIDTH), np.float32))
    monkeypatch.setattr(codes, "_IDS_IN_BLOCK", 1024)
    monkeypatch.setattr(ranking, "SHORTLIST", 5)
    monkeypatch.setattr(codes, "_SAMPLED", 1000)
    put(tmp_path, "many", vectors)
    for n in 7, 1500, 2999:
        like = unit(vectors[n] + 0.03 * rng.standard_normal(WIDTH, np.float32))
        monkeypatch.setattr("serving.library.pictures.example_vector", lambda _, like=like: like)
        assert api.search(like="any", index=tmp_path, top=1)[0].start == n


def test_a_code_s_product_is_that_of_its_signs():
    rng = np.random.default_rng(0)
    apart, query = rng.standard_normal((50, WIDTH), np.float32), rng.standard_normal(WIDTH)
    block = store.scene_codes(np.arange(50), pictures.centre() + apart)
    rounding = np.abs(query).max() / 63 * np.sqrt(WIDTH / 3)
    np.testing.assert_allclose(block.products(query), np.sign(apart) @ query, atol=4 * rounding)
    np.testing.assert_allclose(block.products(np.zeros(WIDTH)), 0, atol=1e-9)


def test_a_phrase_is_found_behind_many_passages_that_have_its_words(tmp_path, model):
    said = [(10 * n, 10 * n + 1, "gate north open") for n in range(300)]
    put(tmp_path, "talk", [WHITE] * 4, 1000, speech=[*said, (3500, 3501, "open north gate")])
    assert api.search("open north gate", tmp_path)[0].start == 3500


def test_an_edit_that_is_saved_while_the_text_is_encoded_counts(talk, model, monkeypatch):
    look_up, looked = ranking.look_up, threading.Event()

    def noticed(*arguments):
        words = look_up(*arguments)
        looked.set()
        return words

    def slowly(_):
        assert looked.wait(30)
        with Catalogue(talk) as other:
            other.edit(cue, "zebras")
        return RED

    with Catalogue(talk) as catalogue:
        cue = catalogue.scenes(catalogue.videos()[0].id)[0].id
        monkeypatch.setattr(ranking, "look_up", noticed)
        monkeypatch.setattr("serving.library.pictures.text_vector", slowly)
        first = catalogue.search("zebras")[0]
    assert (first.scene, first.quote) == (cue, "zebras")


def test_results_leave_as_tables_lists_and_clips(cutline, index, videos, tmp_path):
    call = "search", "green", "--index", index, "--only-fitting"
    (row,) = csv.DictReader(cutline(*call, "--format=csv").out.splitlines())
    assert (row["source_in"], row["source_out"]) == ("00:00:04:00", "00:00:08:00")
    assert (row["text"], row["query"], row["fits"]) == ("a green wall", "green", "true")
    assert "00:00:03:00 00:00:08:00" in cutline(*call, "--format=edl", "--handles=1").out
    assert (videos / "red-green.mp4").as_uri() in cutline(*call, "--format=fcpxml").out
    assert cutline(*call, "--clips", tmp_path / "clips").status == 0
    with av.open(str(*(tmp_path / "clips").iterdir())) as clip:
        frames = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]
    assert [frame[0, 0].argmax() for frame in frames] == [1] * 32
