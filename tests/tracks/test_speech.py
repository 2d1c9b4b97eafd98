"""Recognition, with the smallest Whisper on a synthetic voice."""

import itertools
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import CutlineError, MissingError, VideoError
from preprocessing.video.soundtrack import sound_blocks
from tests.conftest import unavailable
from tests.serving.talking import RATE, soundtrack, spoken, srt, write
from tracks.cues import Cue, Track
from tracks.formats.subtitles import subtitles
from tracks.speech import voice_activity
from tracks.speech.checkpoints import Checkpoint
from tracks.speech.maker import SpeechMaker
from tracks.speech.recogniser import Recogniser, Word
from tracks.speech.segmentation import subtitle_cues
from tracks.speech.terms import hint_for, with_terms
from tracks.store import TrackStore

SAMPLES = Path(__file__).with_name("samples")
FIRST, SECOND = "The river runs through the old town.", "We will meet again on Monday morning."
LOOK = "Somebody is standing beside a large red bus."


def maker_with(model):
    try:
        Checkpoint(model).folder()
    except MissingError as error:
        unavailable(str(error))
    return SpeechMaker(model)


@pytest.fixture(scope="module")
def maker():
    return maker_with("tiny")


def words(cues):
    return " ".join(cue.text for cue in cues).lower().replace(",", "").replace(".", "")


@pytest.mark.slow
def test_speech_has_the_players_times_and_a_run_can_be_taken_up(maker, tmp_path):
    sound = soundtrack(66, [(1, FIRST), (8, SECOND), (62, FIRST)])
    video = write(tmp_path / "late.mkv", 68, [sound], sound_from=2)
    cues = list(maker.make(video, {}, ()))
    assert "through the old town" in words(cues[:1]) and "monday morning" in words(cues[1:2])
    assert [cue.start for cue in cues] == pytest.approx([3, 10, 64], abs=0.3)
    _, end, last = cues[1].details["words"][-1]
    assert last.startswith("morning") and cues[1].details["language"] == "en"
    assert end == pytest.approx(10 + len(spoken(SECOND)) / RATE, abs=0.4)
    assert list(maker.make(video, {}, cues[:1])) == cues[1:]


@pytest.mark.slow
def test_a_sound_only_file_is_heard(maker, tmp_path):
    recording = write(tmp_path / "memo.wav", 0, [soundtrack(4, [(0.5, SECOND)])])
    assert "monday morning" in words(maker.make(recording, {}, ()))


@pytest.mark.slow
def test_another_soundtrack_is_heard_although_there_are_subtitles(maker, tmp_path):
    video = write(tmp_path / "two.mp4", 4, [soundtrack(4), soundtrack(4, [(0.5, SECOND)])])
    video.with_suffix(".srt").write_text(srt((1, 2, "Of the main one")))
    assert words(maker.make(video, {}, ())) == "of the main one"
    second = SpeechMaker("tiny", soundtrack=2, language="en")
    assert "monday morning" in words(second.make(video, {}, ()))
    with pytest.raises(VideoError, match=r"has no soundtrack 3; it has 1 .*, 2 "):
        list(SpeechMaker("tiny", soundtrack=3).make(video, {}, ()))


@pytest.mark.slow
def test_a_second_language_is_heard():
    """With the default model, since the smallest can hardly read this voice's Spanish."""
    cues = list(maker_with("base").make(SAMPLES / "two_languages.mkv", {}, ()))
    spanish, english = ([c for c in cues if c.details["language"] == code] for code in ("es", "en"))
    assert "mi familia vive" in words(spanish) and "domingos" in words(spanish)
    assert spanish[-1].end < 9
    assert "the train to the coast" in words(english) and english[0].start > 9


@pytest.mark.slow
def test_a_quiet_voice_is_heard_between_loud_ones(maker):
    cues = list(maker.make(SAMPLES / "telephone.mkv", {}, ()))
    assert "the kitchen door" in words(cue for cue in cues if 3.5 < cue.start < 6.5)
    assert "garden gate" in words(cues[:1]) and "village school" in words(cues[-1:])


@pytest.fixture
def talk(tmp_path):
    return write(tmp_path / "talk.mp4", 12, [soundtrack(12, [(1, FIRST), (5, SECOND), (9, FIRST)])])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("talk.srt", [(1, 3.2, "Mine."), (5, 7.5, SECOND)], ["mine", "monday", "town"]),
        ("talk.srt", [(1, 3.2, FIRST.replace("town", "Toun"))], ["toun", "monday", "town"]),
        ("talk.srt", [(0, 2, "Untertitel von X")], ["untertitel", "town", "monday", "town"]),
        ("talk.de.srt", [(0, 2, "Untertitel von X")], ["town", "monday", "town"]),
        ("talk.srt", [(0, 4, LOOK), (4, 8, LOOK), (8, 12, LOOK)], ["town", "monday", "town"]),
    ],
)
def test_subtitles_hide_no_speech(maker, talk, name, written, expected):
    talk.with_name(name).write_text(srt(*written))
    cues = list(maker.make(talk, {}, ()))
    assert len(cues) == len(expected)
    assert all(word in words([cue]) for word, cue in zip(expected, cues, strict=True))
    if name == "talk.srt" and len(written) == 1:
        assert list(maker.make(talk, {}, cues[:2])) == cues[2:]


def test_subtitles_of_all_the_speech_need_no_recogniser(talk, monkeypatch):
    monkeypatch.setattr(Checkpoint, "folder", None)
    written = [(1.3, 3, "Der Fluss."), (5, 7, "Bis Montag."), (9, 11, "Der Fluss.")]
    talk.with_name("talk.de.srt").write_text(srt(*written))
    assert [(c.start, c.end, c.text) for c in SpeechMaker().make(talk, {}, ())] == written


@pytest.mark.slow
def test_saved_speech_does_not_stand_in_for_another_model(maker, talk):
    cues = TrackStore([maker]).track(talk, "speech").cues
    before = SpeechMaker("small").provenance(talk)
    talk.with_suffix(".srt").write_text(subtitles("speech", cues, "srt"))
    assert SpeechMaker("small").provenance(talk) == before
    assert all("words" in cue.details for cue in maker.make(talk, {}, ()))


@pytest.mark.slow
def test_the_context_and_the_screen_spell_a_name(maker, tmp_path):
    memo = write(tmp_path / "memo.wav", 0, [soundtrack(4, [(0.5, "Please call Katherine today.")])])
    for name in ("Kathryn", "Catherine"):
        told = SpeechMaker("tiny", language="en", context=f"A message about {name}.")
        assert name.lower() in words(told.make(memo, {}, ()))
    screen = {"text": Track("text", (Cue(0, 4, "Call Kathryn"),))}
    assert "kathryn" in words(maker.make(memo, screen, ()))


def test_a_hint_has_what_is_new_on_the_screen_first_and_the_context_last():
    screen = [Cue(0, 99, "EXPLORER"), Cue(1, 5, "long gone"), Cue(50, 55, "> runApp(3); HTML")]
    assert hint_for("Hot\nreload", screen, 45, 60, bool) == "runApp, HTML, Explorer. Hot reload."
    assert hint_for("", [], 0, 30, bool) == ""
    crowded = [Cue(0, 9, "".join(letters)) for letters in itertools.permutations("abcdef")]
    assert 350 < len(hint_for("", crowded, 0, 9, bool)) < 410


@pytest.mark.slow
def test_a_hint_has_labels_and_rare_words_but_no_prose(maker):
    lines = "File", "Hot Reload", "Theproject lets Zarvok make a call on Monday", "onPressed"
    hint = hint_for("", [Cue(0, 9, line) for line in lines], 0, 9, maker._recogniser().is_rare)
    assert hint == "Hot Reload, Zarvok, onPressed."


@pytest.mark.slow
@pytest.mark.parametrize("fault", [{"compression_ratio": 9.0}, {"avg_logprob": -2.8}])
def test_a_reading_that_the_hint_misled_gives_way_to_one_without_it(
    maker, tmp_path, monkeypatch, fault
):
    whisper = maker._recogniser()._model
    transcribe = whisper.transcribe

    def misled(*arguments, **options):
        (segment, *_), info = transcribe(*arguments, **options)
        if options["initial_prompt"]:
            nonsense = [replace(word, word=" data, data,") for word in segment.words]
            segment = replace(segment, words=nonsense, **fault)
        return [segment], info

    monkeypatch.setattr(whisper, "transcribe", misled)
    video = write(tmp_path / "a.mp4", 4, [soundtrack(4, [(0.5, FIRST)])])
    screen = {"text": Track("text", (Cue(0, 4, "Raw Data"),))}
    assert words(maker.make(video, screen, ())) == words(maker.make(video, {}, ()))


@pytest.mark.parametrize(
    ("heard", "sound", "expected"),
    [
        ("You have a? tree load, too.", "You have hot reload, too.", True),
        ("Autry? load is quick.", "Hot reload is quick.", True),
        ("Ask Katrin? Meyer.", "Ask Kathrin Maier.", True),
        ("You have a? tree load, too.", "You have a tree load, too.", True),
        ("You have a tree load.", "You have hot reload.", False),
        ("Two widgets? reload?", "Two widget reload", False),
    ],
)
def test_a_term_replaces_doubted_words_if_it_fits_the_sound(heard, sound, expected):
    """A question mark stands for doubt."""

    def text(words):
        return "".join(word.text for word in words).strip()

    said = [
        Word(n, n + 1, f" {word.rstrip('?')}", 0.3 if "?" in word else 0.95)
        for n, word in enumerate(heard.split())
    ]
    context = "A talk that shows a widget.\nDart, hot reload, widget; Kathrin Maier"
    made = with_terms(
        said, context, lambda words: {text(said): -20, sound: 0}.get(text(words), -50)
    )
    assert text(made) == (sound if expected else text(said))
    assert (made[0].start, made[-1].end) == (0, len(said))


@pytest.mark.slow
def test_whisper_tells_which_words_fit_the_sound(maker):
    recogniser = Recogniser(Checkpoint("tiny").folder())
    blocks = sound_blocks(SAMPLES / "telephone.mkv#t=0,3")
    (passage,) = voice_activity.PassageReader(blocks, 0.0)
    right, wrong = (
        recogniser.log_probability(passage, [Word(0, 3, text, 1, "en")])
        for text in (" Please close the garden gate", " Please close the carton crate")
    )
    assert right > wrong + 5


@pytest.mark.slow
def test_silence_tones_and_noise_give_no_words(maker, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 5 * RATE).astype(np.float32)
    sound = np.concatenate([soundtrack(5), soundtrack(5, hum=0.3), noise])
    assert list(maker.make(write(tmp_path / "noise.wav", 0, [sound]), {}, ())) == []


def test_what_is_missing_is_named_and_a_download_is_tried_once(tmp_path, monkeypatch):
    recording = write(tmp_path / "memo.wav", 0, [soundtrack(4, [(0.5, SECOND)])])
    monkeypatch.setenv("CUTLINE_WHISPER_MEDIUM_DIR", str(tmp_path))
    offline = SpeechMaker("medium")
    for _ in range(2):
        with pytest.raises(MissingError, match="CUTLINE_WHISPER_MEDIUM_DIR"):
            list(offline.make(recording, {}, ()))
        monkeypatch.setattr(Checkpoint, "folder", None)
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with pytest.raises(MissingError, match=r"\[speech\]"):
        list(SpeechMaker().make(recording, {}, ()))


@pytest.mark.parametrize("option", [{"model": "huge"}, {"language": "xx"}, {"soundtrack": 0}])
def test_a_wrong_option_is_refused_at_once(option):
    with pytest.raises(CutlineError, match=str(*option.values())):
        SpeechMaker(**option)


@given(st.lists(st.tuples(st.floats(0.15, 70), st.floats(0.2, 25)), min_size=1, max_size=12))
def test_passages_hold_all_speech_once_and_fit_whispers_window(layout):
    edges = np.cumsum(np.ravel(layout)).round(2)
    spans = list(zip(edges[::2], edges[1::2], strict=True))

    def detector(samples, start):
        end = start + len(samples) / voice_activity.RATE
        return [(max(a, start), min(b, end)) for a, b in spans if b > start and a < end]

    blocks = itertools.repeat(np.zeros(100, np.float32), int(edges[-1]) + 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(voice_activity, "voiced_spans", detector)
        patch.setattr(voice_activity, "RATE", 100)
        passages = list(voice_activity.PassageReader(blocks, 0.0))
    assert [span for passage in passages for span in passage.voiced] == spans
    assert all(len(passage.samples) <= 3010 for passage in passages)


TOKENS = st.sampled_from([" a", " word", " internationally,", " end.", "\u4e2d\u6587"])


@given(st.lists(st.tuples(st.sampled_from([0, 0, 0.1, 3]), TOKENS), min_size=1, max_size=50))
def test_cues_keep_every_word_within_the_limits_of_subtitles(layout):
    said, time = [], 0.0
    for pause, text in layout:
        said.append(Word(round(time + pause, 2), time := round(time + pause + 0.3, 2), text, 1.0))
    cues = list(subtitle_cues(said, time + 5))
    assert [word[2] for cue in cues for word in cue.details["words"]] == [
        w.text.strip() for w in said
    ]
    assert all(a.end <= b.start for a, b in itertools.pairwise(cues))
    for cue in cues:
        assert 0.29 < cue.end - cue.start <= 7.01 and len(textwrap.wrap(cue.text, 42)) <= 2
        assert all(b[0] - a[1] < 2 for a, b in itertools.pairwise(cue.details["words"]))


def test_cues_break_at_sentences_and_clauses():
    lines = [
        "Mr. Brown came home late on that cold evening,",
        "and nobody in the house had thought of leaving a light on.",
        "He fell over the cat.",
    ]
    texts = " ".join(lines).split()
    said = [Word(0.3 * n, 0.3 * (n + 1), f" {text}", 1.0) for n, text in enumerate(texts)]
    assert [cue.text for cue in subtitle_cues(said, 99)] == lines
