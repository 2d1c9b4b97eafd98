"""The speech track of a video that has subtitles. No test here loads a model."""

import re
from pathlib import Path

import av
import pytest

from pipeline.atomic import write_text
from pipeline.errors import CutlineError
from tests.serving.talking import srt, write
from tracks.cues import Cue
from tracks.formats.subtitles import read_subtitles, subtitles
from tracks.speech.maker import SpeechMaker
from tracks.store import TrackStore

SAMPLES = Path(__file__).with_name("samples")
SAID = [(1.0, 2.5, "Tom & Jerry, café"), (3.0, 4.0, "42")]
FORMS = {
    "plain": srt(*SAID).encode(),
    "windows": srt(*SAID).replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": srt(*SAID).encode("utf-16"),
    "out of order": srt(*SAID[::-1]).encode(),
    "styled": srt(
        (1, 2.5, '{\\an8}<i>Tom</i> &amp;\n<font color="red">Jerry</font>, café'), SAID[1]
    ).encode(),
    "typed": "0:01.0-->0:02.5\nTom & Jerry,\n\ncafé\n\n2\n0:0:3,0 --> 0:0:4,0 \n42".encode(),
    "webvtt": (
        "WEBVTT\nKind: captions\n\nSTYLE\n::cue {}\n\nintro\n00:01.000 --> 00:02,500 align:start\n"
        "<v Ann>Tom<00:00:01.200><c> &amp;</c><00:00:01.400> Jerry, café\n\nNOTE check\nthis\n\n"
        "second cue\n00:03.000 --> 00:04.000\n42\n"
    ).encode(),
    "substation": (
        "[Script Info]\nScriptType: v4.00+\n\n[V4+ Styles]\n\n[Events]\n"
        "Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\\i1}Tom & Jerry,\\Ncafé\n"
        "Comment: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,no\n"
        "Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,42\n"
    ).encode(),
}
SCENES = [(0, 2, "a man is cooking"), (2, 6, "a dog runs on a beach")]


@pytest.fixture
def video(tmp_path):
    return write(tmp_path / "talk.mp4", 6)


def plain(cues):
    return [(cue.start, cue.end, cue.text) for cue in cues]


def speech(video, **options):
    return plain(TrackStore([SpeechMaker(**options)]).track(video, "speech").cues)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cues(tmp_path, form):
    (tmp_path / "a.srt").write_bytes(FORMS[form])
    assert plain(read_subtitles(tmp_path / "a.srt")) == SAID


def test_text_that_looks_like_markup_or_times_stays_text(tmp_path):
    texts = ["List<String> {x} C:\\new", "a < b > c", "from 1:02:03.50 to 1:02:09.00", "A --> B"]
    cues = [(n, n + 1, text) for n, text in enumerate(texts)]
    (tmp_path / "a.srt").write_text(srt(*cues))
    assert plain(read_subtitles(tmp_path / "a.srt")) == cues


def test_rolling_captions_say_each_line_once(tmp_path):
    rolling = [(0, 2, "one"), (2, 2.01, "one"), (2.01, 4, "one\ntwo"), (4, 5, "No."), (5, 6, "No.")]
    (tmp_path / "a.srt").write_text(srt(*rolling))
    assert [cue.text for cue in read_subtitles(tmp_path / "a.srt")] == ["one", "two", "No.", "No."]


def test_a_decimal_too_many_does_not_cost_the_file(tmp_path):
    (tmp_path / "a.vtt").write_text("WEBVTT\n\n00:01.2500 --> 00:03.0000\nKept\n")
    assert plain(read_subtitles(tmp_path / "a.vtt")) == [(1.25, 3, "Kept")]


@pytest.mark.parametrize(
    "times",
    [
        "00:03 --> 00:04",
        "00:00:03,000 00:00:04,000",
        "00:00:03,000",
        "0:03 => 0:04",
        "00:00:03,000 --> 00:00:64,000",
        "lost 00:00:03,000 --> 00:00:04,000",
    ],
)
def test_times_that_cannot_be_read_are_named(tmp_path, times):
    (tmp_path / "a.srt").write_text(f"{srt(SAID[0])}2\n{times}\nlost\n")
    with pytest.raises(CutlineError, match=r"a\.srt, line 6: cannot read the times"):
        read_subtitles(tmp_path / "a.srt")


TWO = "00:01.000 --> 00:02.000\nOne\n", "00:03.000 --> 00:04.000\nTwo\n"


@pytest.mark.parametrize("head", ["", "WEBVTT\n\n"])
@pytest.mark.parametrize(
    "second",
    [
        *(
            f"\n{TWO[1]}".replace("-->", arrow)
            for arrow in ("=>", "->", "-- >", "\u2014>", "\u2192")
        ),
        "\n00:03.000 --> 00:04.000 Two",
        "\n2\n00:03.000 --> 00:04.000 line:0 Two\n",
        "\n00:03.000 --> 00:04.000\n\nTwo\n",
        TWO[1],
    ],
)
def test_a_slip_of_the_hand_costs_no_cue(tmp_path, head, second):
    (tmp_path / "a.vtt").write_text(head + TWO[0] + second)
    assert plain(read_subtitles(tmp_path / "a.vtt")) == [(1, 2, "One"), (3, 4, "Two")]


def test_a_note_needs_no_blank_line_after_it(tmp_path):
    empty = "00:02.000 --> 00:03.000\n\nNOTE to do\n\n00:02.500 --> 00:03.000\n\nlast\n"
    (tmp_path / "a.vtt").write_text(f"WEBVTT\nNOTE a\n{TWO[0]}\nNOTE b\n1\n{empty}{TWO[1]}")
    assert plain(read_subtitles(tmp_path / "a.vtt")) == [(1, 2, "One"), (3, 4, "Two")]


@pytest.mark.parametrize("is_webvtt", [False, True])
def test_a_last_line_of_digits_is_text(tmp_path, is_webvtt):
    text = srt((1, 2, "It was\n1984"), (3, 4, "7"), (5, 6, "Room\n101"))
    if is_webvtt:
        text = "WEBVTT\n\n" + re.sub(r"(?m)^\d\n(?=00)", "", text)
    (tmp_path / "a.srt").write_text(text)
    assert [c.text for c in read_subtitles(tmp_path / "a.srt")] == ["It was 1984", "7", "Room 101"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"WEBVTT\n\n{TWO[0]}\nIts times are gone.\n\n{TWO[1]}", 6),
        (f"1\n{TWO[0]}\n2\nIts times are gone.\n", 5),
        (f"WEBVTT\n\n{TWO[0]}\nNOTE check {TWO[1]}", 6),
        (f"WEBVTT\n\n{TWO[0]}\nAbove its times.\n00:03.000 --> 00:04.000\n", 6),
        (f"{TWO[0]}\nNOTE check\n\n{TWO[1]}", 4),
        (f"Its times are gone.\n\n{TWO[0]}", 1),
        (f"{TWO[0]}\n0:03 Two\n", 4),
        (FORMS["substation"].decode() + "on a line of its own\n", 10),
        (FORMS["substation"].decode().replace("0:00:04.00", "4"), 9),
    ],
)
def test_a_line_that_would_be_lost_is_named(video, text, line):
    video.with_suffix(".srt").write_text(text)
    with pytest.raises(CutlineError, match=rf"talk\.srt, line {line}: "):
        speech(video)


@pytest.mark.parametrize("lit", ["<u>{}</u>", '<font color="red">{}</font>', "{{\\b1}}{}{{\\b0}}"])
def test_a_sentence_that_lights_up_word_by_word_is_one_cue(tmp_path, lit):
    texts = [f"{lit.format('Come')} here.", f"Come {lit.format('here.')}"]
    starts = [1, 1.5, 2, 2.5, 5, 5.5]
    (tmp_path / "a.srt").write_text(
        srt(*((t, t + 0.4, texts[n % 2]) for n, t in enumerate(starts)))
    )
    assert plain(read_subtitles(tmp_path / "a.srt")) == [
        (t, t + 0.9, "Come here.") for t in (1, 2, 5)
    ]


def test_a_sentence_that_grows_word_by_word_is_one_cue(tmp_path):
    (tmp_path / "a.srt").write_text(srt((1, 1.5, "Do"), (1.5, 2, "Do come"), (2, 3, "Do come in.")))
    assert plain(read_subtitles(tmp_path / "a.srt")) == [(1, 3, "Do come in.")]


@pytest.mark.parametrize(
    "form",
    [
        "<font size='28'>FrameCnt: {n}, 33ms\n[latitude: 47.3769{n}] [long: 8.5417]</font>",
        "F/2.8, SS 320, ISO 100, EV 0, GPS (8.5417, 47.3769, 1{n}), D 24.2m, H {n}.0m",
        "2024-05-01 12:00:0{n}",
        "Hoehe {n} m, Tempo 1{n} km/h",
    ],
)
def test_a_cameras_readings_are_not_speech(video, form):
    log = srt(*((n, n + 1, form.format(n=n)) for n in range(3)))
    video.with_suffix(".SRT").write_text(log)
    assert speech(video) == []
    assert speech(write(video.with_name("muxed.mkv"), 6, subtitles=[(log, "und", 0)])) == []


@pytest.mark.parametrize("name", ["talk.srt", "Talk.SRT", "talk.mp4.vtt", "talk.en-GB.sdh.srt"])
def test_subtitles_beside_the_video_are_used(video, name):
    video.with_name(name).write_text(srt(*SAID))
    assert speech(video) == SAID
    assert speech(video.with_name("talk.mp4#t=2,3.5")) == [(2, 2.5, SAID[0][2]), (3, 3.5, "42")]
    assert speech(video, subtitles=False) == []


@pytest.mark.parametrize(
    "name",
    [
        "talk2.srt",
        "talk.part2.srt",
        "talk.en.forced.srt",
        "talk.English (Forced).srt",
        "talk.part2.en.srt",
    ],
)
def test_other_files_are_not(video, name):
    video.with_name(name).write_text(srt(*SAID))
    assert speech(video) == []


def test_an_edit_of_the_subtitles_is_seen(video):
    for text in ("before", "after!"):
        video.with_suffix(".srt").write_text(srt((1, 2, text)))
        assert speech(video) == [(1, 2, text)]


def test_an_unreadable_file_gets_a_warning_and_the_next_is_used(video, caplog):
    video.with_suffix(".srt").write_text("<html>Not found</html>")
    video.with_suffix(".vtt").write_bytes(FORMS["webvtt"])
    assert speech(video) == SAID
    assert "talk.srt: not subtitles" in caplog.text


def test_cutlines_own_captions_are_never_speech(video):
    before = SpeechMaker().provenance(video)
    write_text(video.with_suffix(".srt"), srt((1, 2, "Known by its receipt")))
    video.with_suffix(".en.srt").write_text(srt(*SCENES))  # As a shell's > writes them.
    noted = (
        "WEBVTT\n\nNOTE Made by Cutline: track descriptions\n\n00:01.000 --> 00:02.000\nEdited.\n"
    )
    video.with_suffix(".vtt").write_text(noted, "utf-16")
    assert speech(video) == []
    assert SpeechMaker().provenance(video) == before
    assert (
        speech(write(video.with_name("muxed.mkv"), 6, subtitles=[(srt(*SCENES), "eng", 0)])) == []
    )


@pytest.mark.parametrize(
    "said",
    [
        [(0, 2, "Welcome back."), (2, 6, "Today we cook.")],
        [(0, 2, "A lioness waits in the grass."), (2, 6, "The herd is moving closer.")],
        [(n, n + 0.8, f"A lioness is waiting, {word}.") for n, word in enumerate("abcde")],
        [(1, 2, "In 1914 and 1915 it rained."), (3, 4, "By 1916 or 1917 it had stopped.")],
    ],
)
def test_speech_that_reads_like_captions_or_readings_is_still_speech(video, said):
    video.with_suffix(".srt").write_text(srt(*said))
    assert speech(video) == said


class Made:
    """Stands in for the model that makes a track."""

    needs = ()

    def __init__(self, name, *cues):
        self.name, self._cues = name, cues

    def provenance(self, video):
        return {}

    def make(self, video, tracks, done):
        return (Cue(*cue) for cue in self._cues)


LONG = "A soldier in a long grey coat is seen climbing a high wall, while two dogs wait below him."


@pytest.mark.parametrize("name", ["scenes", "descriptions", "speech", "text", "chapters"])
def test_output_that_a_shell_saved_is_known_by_the_cache(video, name):
    track = TrackStore([Made(name, (0.5, 3, LONG), (4, 5, "It rains."))]).track(video, name)
    video.with_suffix(".srt").write_text(text := subtitles(name, track.cues, "srt"))
    assert speech(video) == []
    video.with_suffix(".srt").write_text(text.replace("rains", "snows"))
    assert bool(speech(video)) == (name not in ("scenes", "descriptions"))


@pytest.mark.parametrize(
    ("tags", "language"),
    [
        ("Greek", "el"),
        ("Swahili", "sw"),
        ("Deutsch", "de"),
        ("Español", "es"),
        ("English (SDH)", "en"),
        ("Brazilian Portuguese", "pt"),
        ("sv.hi", "sv"),
        ("hi", "hi"),
        ("hi.hi", "hi"),
    ],
)
def test_a_name_tells_the_language(video, tags, language):
    video.with_name(f"talk.{tags}.srt").write_text(srt(*SAID))
    assert speech(video) == speech(video, language=language) == SAID
    assert speech(video, language="fi") == []


def test_a_broken_file_in_another_language_does_no_harm(video):
    video.with_name("talk.de.srt").write_text("1\n00:01 --> 00:02\nHallo\n")
    video.with_name("talk.en.srt").write_text(srt(*SAID))
    assert speech(video, language="en") == SAID


@pytest.mark.parametrize(
    ("name", "said"),
    [
        (
            "forced_by_title.mkv",
            ["We should take the path by the river.", "Not today, the water is too high."],
        ),
        ("drawing.mkv", ["The ferry is late again.", "Then we will walk."]),
    ],
)
def test_signs_and_shapes_in_embedded_tracks_are_not_speech(name, said):
    assert [text for _, _, text in speech(SAMPLES / name)] == said


def test_a_track_with_a_few_lines_comes_after_a_full_one(tmp_path):
    default = av.stream.Disposition.default.value
    tracks = [(srt((1, 2, "EXIT")), "eng", default), (srt(*SAID), "eng", 0)]
    assert speech(write(tmp_path / "film.mkv", 6, subtitles=tracks)) == SAID


def test_embedded_tracks_are_chosen_by_language_and_flags(tmp_path):
    flags = av.stream.Disposition
    tracks = [
        ("signs", "eng", flags.forced),
        ("hallo", "ger", flags.dub),
        ("<i>hello</i>", "eng", flags.default),
    ]
    tracks = [(srt((1, 2, text)), language, flag.value) for text, language, flag in tracks]
    video = write(tmp_path / "film.mkv", 6, subtitles=tracks)
    assert speech(video) == [(1, 2, "hello")]
    assert speech(video, language="German") == [(1, 2, "hallo")]
    assert speech(video, language="fr") == []
    (tmp_path / "film.fra.srt").write_text(srt((1, 2, "salut")))
    assert speech(video, language="fr") == [(1, 2, "salut")]
