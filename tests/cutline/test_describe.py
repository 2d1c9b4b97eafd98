"""`cutline describe` and `cutline.describe`, with a model of colours in place of the describer."""

import csv
import json
import subprocess
import sys

import pytest

import cutline as api
from pipeline.errors import MissingError
from preprocessing.video import open_video
from tests.filming import write_sound
from tests.serving.colours import Model, film
from tracks.catalog import TRACKS, Catalog
from tracks.cues import Cue
from tracks.store import TrackStore

SUBTITLES = "1\n00:00:00,500 --> 00:00:02,000\nWelcome to the show.\n\n"


@pytest.fixture(autouse=True)
def describer(monkeypatch, tmp_path):
    """Stands in for it, and counts its calls. Each test has a cache of its own."""
    model = Model()
    monkeypatch.setattr("serving.captioning.describer.local.LocalDescriber", lambda *_, **__: model)
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "cache"))
    return model


@pytest.fixture
def video(tmp_path):
    (tmp_path / "red-blue.srt").write_text(SUBTITLES)
    return film(tmp_path / "red-blue.mp4")


@pytest.fixture
def no_text_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)


@pytest.mark.slow
def test_json_is_a_line_for_each_video_and_a_bad_one_stops_no_other(cutline, video, describer):
    missing = video.with_name("missing.mp4")
    result = cutline("describe", missing, video, "--format=json")
    failed, made = map(json.loads, result.out.splitlines())
    assert result.status == 1 and result.err.endswith(f"error: {missing}: no such file\n")
    assert failed == {"video": str(missing), "error": f"{missing}: no such file"}
    assert (made["video"], made["duration"], *made["tracks"]) == (str(video), 8, *TRACKS)
    spans = {n: [(c["start"], c["end"], c["text"]) for c in t] for n, t in made["tracks"].items()}
    assert spans["shots"] == [(0, 4, ""), (4, 8, "")] and spans["text"] == []
    assert spans["scenes"] == [(0, 4, "a red wall"), (4, 8, "a blue wall")]
    assert made["tracks"]["speech"] == [
        {"start": 0.5, "end": 2, "text": "Welcome to the show.", "confidence": None}
    ]
    assert (spans["chapters"][0][0], spans["chapters"][-1][1]) == (0, 8)

    describer.calls.clear()
    assert api.describe(video).as_json() == made
    assert not {"segment", "from_features"} & {*describer.calls}


def test_the_default_is_the_transcript_and_a_suffix_chooses_the_format(cutline, video):
    result = cutline("describe", video)
    assert result.status == 0 and "red-blue.mp4: speech" in result.err
    assert result.out.splitlines()[-3:] == [
        "[0:00] Shown: A red wall.",
        "[0:00] Said: Welcome to the show.",
        "[0:04] Shown: A blue wall.",
    ]
    page = video.with_suffix(".html")
    assert cutline("describe", video, "--output", page).out == ""
    assert page.read_text().count("<img alt=") == 2
    assert cutline("describe", video, "--track=speech", "--format=srt").out == SUBTITLES
    assert cutline("describe", video, "--track=chapters").out.startswith("0:00 ")


def test_without_an_extra_its_track_is_left_out_unless_it_was_named(cutline, video, no_text_extra):
    result = cutline("describe", video, "--format=json")
    assert result.status == 0 and [*json.loads(result.out)["tracks"]] == [
        name for name in TRACKS if name != "text"
    ]
    (notice,) = [line for line in result.err.splitlines() if "pip install" in line]
    assert notice.startswith("note: left out text (rapidocr is not") and "'.[text]'" in notice
    cutline("describe", video, "--track=text").refused("pip install '.[text]'")
    assert [*api.describe(video).left_out] == ["text"]


@pytest.mark.slow
def test_a_sound_file_has_speech_and_chapters_and_no_pictures(tmp_path, no_text_extra):
    (tmp_path / "talk.srt").write_text(SUBTITLES.replace("02,000", "00,900"))
    made = api.describe(write_sound(tmp_path / "talk.mp4", cover=True))
    assert made.duration == pytest.approx(1, abs=0.15) and not made.left_out
    assert [name for name, cues in made.tracks.items() if cues] == ["speech", "chapters"]
    assert "Welcome" in made.transcript("html")


def test_python_takes_bytes_and_names_of_tracks(video):
    made = api.describe(video.read_bytes(), "shots")
    assert [(cue.start, cue.end) for cue in made.tracks["shots"]] == [(0, 4), (4, 8)]
    assert "Shot 2" in made.transcript("html")
    with pytest.raises(api.CutlineError, match="no track 'readings'"):
        api.describe(video, ["readings"])


def test_the_shots_go_to_an_editor_as_a_list_or_as_clips(cutline, video, tmp_path):
    rows = csv.DictReader(cutline("describe", video, "--format=csv").out.splitlines())
    assert [(float(row["start"]), float(row["end"])) for row in rows] == [(0, 4), (4, 8)]
    result = cutline("describe", video, "--clips", tmp_path / "clips")
    assert (result.status, result.out) == (0, "")
    assert [open_video(clip).duration for clip in (tmp_path / "clips").iterdir()] == [4, 4]


def test_an_interrupted_run_keeps_its_scenes(cutline, tmp_path, describer, monkeypatch):
    video, predict = film(tmp_path / "red-blue-green.mp4"), describer.predict

    def interrupted(signature, inputs):
        if signature == "from_features" and signature in describer.calls:
            raise KeyboardInterrupt
        return predict(signature, inputs)

    with monkeypatch.context() as patch:
        patch.setattr(describer, "predict", interrupted)
        assert cutline("describe", video, "--track=scenes").status == 130
    assert cutline("describe", video, "--track=scenes").out.count("wall") == 3
    assert describer.calls.count("from_features") == 3


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--format=srt", "for one track"),
        ("--output=a.docx", "writes no .docx"),
        ("--track=sound", "invalid choice"),
        ("other.mp4 --format=html", "for one video"),
        ("other.mp4 --narrate=out.mp4", "for one video"),
        ("--extended", "--narrate"),
        ("--descriptions=edited.vtt", "--narrate"),
        ("--output=red-blue.mp4 --overwrite", "named as a video"),
        ("--narrate=red-blue.mp4 --overwrite", "named as a video"),
        ("--narrate=out.mp4 --output=out.mp4 --format=json", "named as --narrate"),
        ("--track=speech --output=red-blue.srt", "--overwrite"),
        ("--track=speech --output=red-blue.srt --overwrite", "subtitles that this run reads"),
        ("--track=chapters --output=./red-blue.srt --overwrite", "subtitles that this run reads"),
        ("--context=notes.txt", "notes.txt: no such file"),
        ("--context=red-blue.srt --track=shots --output=red-blue.srt --overwrite", "for --context"),
        ("--language=klingon", "not a language"),
    ],
)
def test_a_wrong_call_is_refused_at_once(cutline, video, describer, monkeypatch, flags, words):
    monkeypatch.chdir(video.parent)
    result = cutline("describe", video.name, *flags.split())
    result.refused(words)
    assert result.err.count("\n") == 1 and not describer.calls
    assert video.with_suffix(".srt").read_text() == SUBTITLES


def test_the_recogniser_gets_the_context_and_any_text_that_costs_nothing(
    cutline, video, monkeypatch
):
    def make(maker, video, tracks, done):
        yield Cue(0, 1, f"{maker.provenance(video)['context']} {[*tracks]}")

    def said(*flags):
        out = cutline("describe", video, "--track=speech", "--format=json", *flags).out
        return json.loads(out)["tracks"]["speech"][0]["text"]

    monkeypatch.setattr("tracks.speech.maker.SpeechMaker.make", make)
    (notes := video.with_name("notes")).write_text("Zoë\n", "utf-16")
    assert said("--context=Dart and Flutter") == "Dart and Flutter []"
    assert said("--context", notes) == "Zoë []"
    assert said("--context=a", "--track=text") == said("--context=a") == "a ['text']"
    assert api.describe(video, "speech", context=notes).tracks["speech"][0].text == "Zoë ['text']"


@pytest.mark.slow
def test_speech_alone_imports_no_tensorflow(video):
    program = "import sys, cutline; cutline.describe(sys.argv[1], 'speech'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, video], text=True).split()
    assert "tracks.speech.maker" in modules and not {"tensorflow", "cv2"} & {*modules}


class Maker:
    """Its one cue names the tracks that it was given."""

    def __init__(self, name, *needs, is_missing=False):
        self.name, self.needs, self._is_missing = name, needs, is_missing

    def provenance(self, video):
        return {}

    def make(self, video, tracks, done):
        if self._is_missing:
            raise MissingError("install it")
        yield Cue(0, 1, " ".join(tracks))


def test_a_track_that_did_without_another_is_made_again_once_that_is_there(video):
    def catalog(is_missing):
        needs = "scenes", "speech"
        readers = Maker("chapters", *needs), Maker("descriptions", *needs)
        return Catalog(
            TrackStore([Maker("scenes"), Maker("speech", is_missing=is_missing), *readers])
        )

    names, without = ["chapters", "descriptions"], catalog(is_missing=True)
    assert {n: t.cues[0].text for n, t in without.tracks(video, names).items()} == {
        "chapters": "scenes"
    }
    assert without.notice() == "note: left out speech and descriptions (install it)"
    whole = catalog(is_missing=False)
    assert [t.cues[0].text for t in whole.tracks(video, names).values()] == ["scenes speech"] * 2
    assert whole.notice() is None
