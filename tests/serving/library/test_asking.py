"""Search by meaning, and questions, with the real text models and one that sees plain colours."""

# ruff: noqa: F811
import json
import shutil

import numpy as np
import pytest

import cutline as api
from pipeline.errors import CutlineError
from serving.captioning.describer.local import LocalDescriber
from serving.library import asking, codes, meanings, searching
from serving.library.searching import Catalogue
from tests.conftest import unavailable
from tests.serving.captioning.test_endpoint import answer, server  # noqa: F401
from tests.serving.colours import WIDTH, film
from tests.serving.indexes import model, put  # noqa: F401

pytestmark = pytest.mark.slow
EMBEDDER = meanings._model
WALL = np.eye(1, WIDTH)
SAID = [
    (1, 3, "To tidy the layout of the whole file, press Shift, Alt and F."),
    (11, 13, "Now open the terminal from the View menu."),
    (21, 23, "Simmer the lentils for twenty minutes, until they are soft."),
    (31, 33, "Jutro płyniemy łodzią na drugą stronę jeziora."),
]
# Speech without a pause, whose subject changes with every sentence or two.
RAMBLING = [
    "Welcome back to the workshop, where we are still building the bookcase from last week.",
    "The shelves are oak, and I have sanded each of them twice with fine paper.",
    "My neighbour came by this morning with a basket of plums from her garden.",
    "We talked for an hour about the new bridge, which is already two years late.",
    "By the way, the camera's battery is charged through the socket under this little flap.",
    "That takes about three hours.",
    "Next I drill the holes for the pegs, and I wear goggles because of the dust.",
    "A viewer from Lisbon wrote to say that she has built the same one for her son.",
    "The varnish needs a dry day, so that will have to wait until the rain has stopped.",
    "Thank you all for watching, and I shall see you again on Thursday evening.",
]
SHORTCUT = "Which keys reformat a document?"


@pytest.fixture(autouse=True)
def embedder(model, monkeypatch):
    if not EMBEDDER():
        unavailable("needs the embedder of passages")
    monkeypatch.setattr(meanings, "_model", EMBEDDER)
    monkeypatch.setattr("tracks.text.maker.ReadingMaker.provenance", lambda *_: {})
    monkeypatch.setattr("tracks.text.maker.ReadingMaker.make", lambda *_: iter(()))


@pytest.fixture
def index(tmp_path):
    written = [(35, 39, "Invoices must be paid"), (35, 39, "within thirty days")]
    put(tmp_path / "index", "talk.mp4", [*WALL] * 4, 10, speech=SAID, text=written)
    return tmp_path / "index"


@pytest.fixture
def video(tmp_path):
    cues = (f"00:00:{start:02},000 --> 00:00:{end:02},000\n{text}\n" for start, end, text in SAID)
    path = film(tmp_path / "videos/red-green.mp4", 17)
    path.with_suffix(".srt").write_text("\n".join(f"{n}\n{cue}" for n, cue in enumerate(cues, 1)))
    return path


def fitting(text, index, **options):
    return [(m.matched, m.start) for m in api.search(text, index, only_fitting=True, **options)]


@pytest.mark.parametrize(
    ("text", "kind", "start"),
    [
        ("how do I open the terminal", "speech", 11),
        ("open the terminal", "speech", 11),
        ("how long do I cook beans", "speech", 21),
        ("the deadline for paying a bill", "text", 35),
    ],
)
def test_a_passage_is_found_once_by_its_meaning(index, text, kind, start):
    assert fitting(text, index) == [((kind,), start)]


@pytest.mark.parametrize("text", ["who won the world cup", "asdfgh", "Dziś pada śnieg w górach"])
def test_what_is_not_said_does_not_fit(index, text):
    assert not fitting(text, index)


def test_a_remark_in_passing_is_quoted_and_its_evidence_has_what_surrounds_it(tmp_path):
    speech = [(5 * n, 5 * n + 5, text) for n, text in enumerate(RAMBLING)]
    put(tmp_path / "index", "vlog.mp4", [*WALL] * 5, 10, speech=speech)
    question = "Where do I plug in to recharge the camera?"
    assert fitting(question, tmp_path / "index")[0] == (("speech",), 20)
    result = api.ask(question, index=tmp_path / "index")
    assert result.answer == " ".join(RAMBLING[4:7])
    first = result.evidence[0]
    assert (first.start, first.end, first.text) == (5, 40, " ".join(RAMBLING[1:8]))


def test_a_question_is_answered_without_the_reranker(index, monkeypatch):
    monkeypatch.setattr(asking, "_reranker", lambda: None)
    assert api.ask(SHORTCUT, index=index).answer == SAID[0][2]
    assert api.ask("Who won the World Cup?", index=index).answer is None


def test_a_search_leaves_a_long_queue_to_a_question(index, monkeypatch, caplog):
    monkeypatch.setattr(searching, "_MOST_CUES_ENCODED", 3)
    assert fitting("how do I open the terminal", index) and not fitting(SHORTCUT, index)
    assert caplog.text.count("only by their words") == 1
    assert api.ask(SHORTCUT, index=index).answer and fitting(SHORTCUT, index)


def test_an_edit_and_a_new_track_change_what_is_meant(index):
    assert fitting("how long do I cook beans", index)
    with Catalogue(index) as catalogue:
        catalogue.edit(catalogue.tracks(1)["speech"][2].id, "Feed the puppy twice a day.")
    assert not fitting("how long do I cook beans", index)
    assert fitting("how often should my dog eat", index) == [(("speech",), 21)]
    put(index, "talk.mp4", [*WALL] * 4, 10, speech=SAID[:1])
    assert not fitting("how do I open the terminal", index) and fitting(SHORTCUT, index)


def test_the_codes_keep_the_nearest_passage_and_a_search_keeps_to_a_video(index, monkeypatch):
    monkeypatch.setattr(meanings, "_BY_CODES", 1)
    monkeypatch.setattr(codes, "_IDS_IN_BLOCK", 16)
    trains = [(10 * n, 10 * n + 1, f"The train leaves from platform {n}.") for n in range(40)]
    put(index, "trains.mp4", WALL, 400, speech=trains)
    assert api.search("how long do I cook beans", index)[0].quote == SAID[2][2]
    assert fitting("the deadline for paying a bill", index) == [(("text",), 35)]
    assert not fitting("the deadline for paying a bill", index, video=index / "trains.mp4")


def test_an_index_made_without_the_model_gains_meanings(video, tmp_path, model, monkeypatch):
    with monkeypatch.context() as offline:
        offline.setattr(meanings, "_model", lambda: None)
        index = api.index(video.parent, tmp_path / "index").index
        assert fitting("open the terminal", index) and not fitting(SHORTCUT, index)
    shutil.rmtree(video.parent)
    assert fitting(SHORTCUT, index) == [(("speech",), 1)]


@pytest.mark.parametrize("is_indexed", [True, False])
def test_a_question_gets_a_quotation_or_nothing(cutline, video, is_indexed):
    if is_indexed:
        api.index(video.parent)
    (line,) = cutline("ask", SHORTCUT, video, "--format=json").out.splitlines()
    result = json.loads(line)
    assert result["question"] == SHORTCUT and result["answer"].startswith(SAID[0][2])
    first = result["evidence"][0]
    assert [*first] == ["video", "start", "end", "track", "text"]
    assert (first["video"], first["start"], first["track"]) == (str(video), 1, "speech")
    assert cutline("ask", SHORTCUT, video).out.startswith(f'"{SAID[0][2]}')
    for question in "Who won the World Cup?", "What does the video say about climate change?":
        nothing = json.loads(cutline("ask", question, video, "--format=json").out)
        assert nothing == {"question": question, "answer": None, "evidence": []}
    assert "Nothing in the video bears" in cutline("ask", "Who won the World Cup?", video).out


def test_a_video_in_no_index_is_encoded_once(video, tmp_path, monkeypatch):
    first = api.ask(SHORTCUT, video)
    with monkeypatch.context() as again:
        again.setattr(meanings, "_encode_track", None)
        assert api.ask(SHORTCUT, video) == first
    (kept,) = (tmp_path / "cache/asked").glob("*/*.sqlite")
    kept.write_bytes(kept.read_bytes()[:20_000])
    assert api.ask(SHORTCUT, video) == first


def test_the_describer_answers_only_about_what_is_seen(video, monkeypatch):
    looked_at = []
    monkeypatch.setattr(LocalDescriber, "caption", lambda _, clip: looked_at.append(clip) or "Yes.")
    api.index(video.parent)
    assert api.ask(SHORTCUT).answer.startswith(SAID[0][2]) and not looked_at
    result = api.ask("Is there a green wall?")
    scene = result.evidence[0]
    assert (result.answer, scene.track, scene.text) == ("Yes.", "scenes", "a green wall")
    assert [str(clip) for clip in looked_at] == [f"{video}#t={scene.start},{scene.end}"]
    assert api.ask("What is he doing?", video).answer == "Yes."
    for question in "How do I paint a wall green?", "How tall is a giraffe?":
        assert api.ask(question, video).answer != "Yes."
    video.with_suffix(".srt").write_text(
        "1\n00:00:01,000 --> 00:00:03,000\nI am wearing a red hat."
    )
    api.index(video.parent)
    assert api.ask("What colour is the hat?", video).answer == "I am wearing a red hat."


def test_a_server_s_model_words_the_answer_or_declines(index, server):
    server.reply = lambda _: answer("Shift, Alt and F.")
    result = api.ask(SHORTCUT, index=index, describer=server.url)
    assert (result.answer, result.evidence[0].start) == ("Shift, Alt and F.", 1)
    sent = json.dumps(server.requests)
    assert SAID[0][2] in sent and SHORTCUT in sent and "talk.mp4" not in sent
    server.reply = lambda _: answer("NO ANSWER.")
    assert api.ask(SHORTCUT, index=index, describer=server.url).as_json()["answer"] is None
    assert api.ask("Who won the World Cup?", index=index, describer=server.url).answer is None
    assert len(server.requests) == 2


def test_the_networks_give_what_their_publishers_code_gives():
    """The figures are from transformers, in float32. The last text outreaches local attention."""
    question, answer = "How long do the lentils cook?", "Simmer the lentils for twenty minutes."
    steps = " ".join(f"Step {n} is to stir the pot." for n in range(20))
    passages = [answer, "The train leaves from platform nine.", f"{steps} {answer}"]
    cosines = meanings.vectors_of(passages) @ meanings.vectors_of([question])[0]
    assert cosines == pytest.approx([0.876, 0.684, 0.832], abs=0.008)
    logits = asking._reranker().logits(question, passages)
    assert logits == pytest.approx([5.02, -5.53, 4.50], abs=0.3)


def test_wrong_questions_are_refused(cutline, index, tmp_path):
    cutline("ask", " ", "--index", index).refused("empty")
    cutline("ask", "why?", "--index", tmp_path / "none").refused("none", "no index")
    cutline("ask", "why?", tmp_path / "none.mp4").refused("none.mp4", "no such file")
    cutline("search", "red", "--index", index, "--video=x.mp4").refused("x.mp4", "not in the index")
    with pytest.raises(CutlineError, match="--describer URL"):
        api.ask("why?", index=index, describer_model="big")
