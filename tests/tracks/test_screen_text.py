"""The `text` track: with the real networks on drawn slides, and its layout on given lines."""

import functools
import itertools
from pathlib import Path
from unittest.mock import Mock

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from benchmarks.talks import LOGO, draw_slide
from preprocessing.video import open_video
from tests.filming import write_video
from tests.serving.counter import Counter
from tracks.models import Clip
from tracks.scenes.samples import samples_of
from tracks.scenes.screens import shows_only_text
from tracks.store import TrackStore
from tracks.text.code import Listing, listings
from tracks.text.lines import Box, Line, Reading
from tracks.text.maker import ReadingMaker, TextMaker
from tracks.text.ocr import Recogniser, is_text
from tracks.text.passages import laid_out, link
from tracks.text.transcription import transcribed

LONG = "A bullet that is so long that it cannot stay on one line and runs on below"
SCREENS = [
    ("Keeping bees", []),
    ("Keeping bees", ["The queen lays eggs"]),
    ("Keeping bees", ["The queen lays eggs", LONG]),
    ("Step 1", []),
    ("Step 2", []),
]
SECONDS = 3


@pytest.fixture(scope="module")
def maker():
    return ReadingMaker()


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    return film(tmp_path_factory.mktemp("slides") / "talk.mp4", [draw_slide(*s) for s in SCREENS])


def film(path, pictures, each=2 * SECONDS):
    size, quick = (960, 540), {"preset": "ultrafast"}
    frames = [np.asarray(picture.resize(size)) for picture in pictures]
    draw = lambda n, *_: frames[n // each]  # noqa: E731
    return write_video(path, each * len(frames), size=size, rate=2, options=quick, draw=draw)


def text_of(video, maker, keeps=False):
    return TrackStore([maker, TextMaker()], keeps).track(video, "text").cues


def spans(cues):
    return [(cue.start, cue.end, cue.text) for cue in cues]


EXPECTED = [
    (0, 9, "Keeping bees"),
    (0, 15, LOGO),
    (3, 9, "The queen lays eggs"),
    (6, 9, LONG),
    (9, 12, "Step 1"),
    (12, 15, "Step 2"),
]


@pytest.mark.slow
def test_each_line_is_read_once_and_is_one_cue_while_it_stands(slides, maker, monkeypatch):
    read, recognise = [], Recogniser.recognise
    monkeypatch.setattr(Recogniser, "recognise", lambda *a: read.append(recognise(*a)) or read[-1])
    cues = text_of(slides, maker)
    assert spans(cues) == EXPECTED
    assert [c.text for c in cues if c.details["heading"]] == ["Keeping bees", "Step 1", "Step 2"]
    assert [c.text for c in cues if c.details["standing"]] == [LOGO]
    assert len(read) == len(EXPECTED) + 1  # The long bullet has two lines.


@pytest.mark.slow
def test_an_interrupted_reading_goes_on_to_the_same_cues(slides, maker, monkeypatch):
    unfinished = TrackStore([maker]).cues(slides, "readings")
    assert [cue.start for cue in itertools.islice(unfinished, 4)] == [0, 3, 6, 9]
    unfinished.close()
    read, recognise = [], Recogniser.recognise
    monkeypatch.setattr(Recogniser, "recognise", lambda *a: read.append(recognise(*a)) or read[-1])
    assert spans(text_of(slides, maker, keeps=True)) == EXPECTED
    assert {text for text, _ in read} == {"Step 1", "Step 2", LOGO}


@pytest.mark.slow
def test_a_title_over_moving_scraps_is_found_and_the_scraps_are_not(tmp_path, maker):
    chance, pictures = np.random.default_rng(0), []
    for n in range(10):
        picture = Image.fromarray(chance.integers(0, 160, (18, 32, 3), np.uint8))
        picture = picture.resize((960, 540), Image.Resampling.NEAREST)
        if 4 <= n < 8:
            font = ImageFont.load_default(130)
            ImageDraw.Draw(picture).text((90, 180), "Harbour", "white", font, stroke_width=2)
        pictures.append(picture)
    (cue,) = text_of(film(tmp_path / "title.mp4", pictures, each=1), maker)
    assert cue.text == "Harbour" and 2 <= cue.start < cue.end <= 5


@pytest.mark.parametrize(
    ("text", "confidence", "height", "is_kept"),
    [
        ("Results", 0.99, 0.03, True),
        ("42%", 0.99, 0.1, True),
        ("蜜蜂", 0.99, 0.1, True),
        ("12", 1.0, 0.03, False),
        ("日", 1.0, 0.1, False),
        ("Xd", 0.91, 0.1, False),
        ("VV94", 0.94, 0.1, False),
        ("10:53 AM", 1.0, 0.1, False),
    ],
)
def test_icons_scraps_and_clocks_are_not_text(text, confidence, height, is_kept):
    assert is_text(text, confidence, Box(0.1, 0.1, 0.5, 0.1 + height)) == is_kept


def font(name, size):
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Thời tiết tuần này", "Thoi tiet tuan nay"),
        ("Học lập trình ở trường", "Hoc lap trinh o truong"),
        ("Où est le café près d'ici ?", "Où est le café près d'ici ?"),
    ],
)
def test_a_letter_that_the_network_lacks_loses_only_its_accents(written, read):
    picture = Image.new("RGB", (20 * len(written), 54), "navy")
    ImageDraw.Draw(picture).text((10, 8), written, "white", font("DejaVuSans.ttf", 34))
    assert Recogniser().read(picture)[0] == read


PROGRAM = ["int count(Hive hive) {", "  if (hive.empty()) {", "    return 0;", "  }", "}"]
ADDED = "  return hive.size();"
LABELS = """apple bread cheese dates eggs flour grapes honey icing jelly kale lemon mango nuts olive
pepper quince rice sugar thyme vanilla walnut"""


def editor(program, menu=()):
    picture, mono = Image.new("RGB", (960, 540), "#202020"), font("DejaVuSansMono.ttf", 17)
    draw = ImageDraw.Draw(picture)
    for n, label in enumerate(LABELS.split()):
        draw.text((20 + 780 * (n % 2), 20 + 18 * n), f"{label} notes", "silver", mono)
    for n, row in enumerate(program):
        draw.text((260, 80 + 24 * n), row, "white", mono)
    for n, entry in enumerate(menu):
        draw.rectangle((330, 128 + 24 * n, 600, 152 + 24 * n), "#404060")
        draw.text((340, 130 + 24 * n), entry, "white", mono)
    return picture


@pytest.mark.slow
def test_an_editor_gives_its_code_in_steps_and_none_of_its_menus(tmp_path, maker):
    menu = ["debugPrint(...)", "debugPaint(...)", "debugBreak(...)", "debugTrace(...)"]
    later = [*PROGRAM[:4], ADDED, "}"]
    screens = [editor(PROGRAM)] * 8 + [editor(PROGRAM, menu)] + [editor(later)] * 3
    cues = text_of(film(tmp_path / "editor.mp4", screens, each=10), maker)
    (labels,) = (cue for cue in cues if cue.details.get("window"))
    first, second = (cue for cue in cues if cue is not labels)
    assert "honey notes" in labels.text and (first.start, first.text) == (0, "\n".join(PROGRAM))
    assert second.text == "\n".join(later[1:]) and 40 <= second.start <= 45 < second.details["code"]


@pytest.mark.slow
def test_a_hint_that_stays_open_is_not_taken_for_code(tmp_path, maker):
    hint = ["int size(Hive hive) const;", "Returns count(bees);", "See also: weight(hive);"]
    later = [*PROGRAM[:4], ADDED, "}"]
    screens = [editor(PROGRAM)] * 2 + [editor(PROGRAM, hint)] * 4 + [editor(later)] * 8
    cues = text_of(film(tmp_path / "hint.mp4", screens, each=10), maker)
    written = [cue.text for cue in cues if not cue.details.get("window")]
    assert written == ["\n".join(PROGRAM), "\n".join(later[1:])]


def test_the_cells_of_the_type_give_code_its_spaces_and_brackets():
    picture, width = editor(PROGRAM), font("DejaVuSansMono.ttf", 17).getlength("m") / 960
    lines = []
    for n, (row, read) in enumerate(
        zip(PROGRAM, ["intcount(Hive hive){", "if(hive.empty( )){", "return 0;"], strict=False)
    ):
        left, top = 260 / 960 + width * (len(row) - len(row.lstrip())), (78 + 24 * n) / 540
        right = 260 / 960 + width * (len(row) + 0.5)
        lines.append(Line(read, 1.0, Box(left, top, right, top + 24 / 540)))
    box = functools.reduce(Box.joined, (line.box for line in lines))
    listing = Listing(0, 0, 1, tuple(lines), box, False, {})
    assert transcribed(listing, picture, lambda _: ("}}}", 0.5)) == "\n".join(PROGRAM)


@pytest.mark.slow
def test_the_fine_print_of_a_full_hd_editor_is_found():
    picture = Image.new("RGB", (1920, 1080), "#202020")
    rows = [" ".join(LABELS.split()[n % 17 :][: 1 + n % 5]) for n in range(50)]
    for n, row in enumerate(rows):
        place = 260, 60 + 17 * n
        ImageDraw.Draw(picture).text(place, row, "silver", font("DejaVuSansMono.ttf", 12))
    assert len(Recogniser().detect(picture, 0, 1)) >= 48


def test_specks_over_small_type_are_soon_taken_for_blurs_unless_an_accent_was_read(monkeypatch):
    monkeypatch.setattr("tracks.text.ocr._without_accents", lambda line: (line, 3))
    recogniser = Recogniser()

    def readings(text, height):
        recogniser._read_once = Mock(return_value=(text, 0.99))
        recogniser.read(Image.new("RGB", (200, height)))
        return recogniser._read_once.call_count

    assert [readings("save as", 24) for _ in range(10)] == [2] * 8 + [1] * 2
    assert (readings("save as", 60), readings("lưu tp", 24)) == (2, 2)


def test_a_scrolled_line_is_not_read_again_and_an_edited_one_is(monkeypatch):
    read = []
    monkeypatch.setattr(Recogniser, "_read_once", lambda _, line: read.append(line) or ("a=1", 1))
    recogniser, counts = Recogniser(), []
    for text, place in ("size = 13;", (8, 6)), ("size = 13;", (13, 9)), ("size = 18;", (8, 6)):
        picture = Image.new("RGB", (200, 40), "#202020")
        ImageDraw.Draw(picture).text(place, text, "white", font("DejaVuSansMono.ttf", 20))
        recogniser.read(picture)
        counts.append(len(read))
    assert counts == [1, 1, 2]


def test_a_speaker_beside_a_slide_is_no_news_to_the_model_and_a_new_slide_is(tmp_path):
    bullets = ["The queen lays eggs", "Workers gather pollen", "Drones leave in autumn"]
    pictures = [draw_slide("Keeping bees", bullets).resize((960, 540)) for _ in range(16)]
    pictures += [draw_slide("Harvest", bullets[::-1]).resize((960, 540)) for _ in range(4)]
    face = Image.effect_noise((8, 8), 80).resize((200, 200))
    for n, picture in enumerate(pictures):
        picture.paste(face, (720 + 20 * (n % 2), 330))
    video = open_video(film(tmp_path / "speaker.mp4", pictures, each=1))
    samples = [*samples_of(Counter().contract, video, video.timestamps, seeks=False)]
    frames = [sample.inputs["frames"][0] for sample in samples]
    assert len({*frames[4:16]}) == 1 and frames[16] != frames[15] and samples[8].view == "slide"


def test_a_window_of_text_is_told_from_a_slide_and_from_text_around_a_photograph(tmp_path):
    window = editor([" ".join(LABELS.split()[n : n + 5]) for n in range(15)])
    illustrated = window.copy()
    illustrated.paste(Image.effect_noise((40, 25), 80).resize((520, 330)), (240, 200))
    pictures = [window, draw_slide(*SCREENS[2]), illustrated]
    video = film(tmp_path / "screens.mp4", pictures, each=4)
    assert [shows_only_text(Clip(video, (n, n + 2))) for n in (0, 2, 4)] == [True, False, False]


def test_the_model_sees_one_frame_of_a_window_in_ten_seconds_of_typing(tmp_path):
    rows = [" ".join(LABELS.split()[n : n + 5]) for n in range(15)]
    pictures = [editor([*rows, "W" * 2 * n]) for n in range(24)]
    video = open_video(film(tmp_path / "typing.mp4", pictures, each=1))
    samples = [*samples_of(Counter().contract, video, video.timestamps, seeks=False)]
    assert len(samples) == 24 and len({one.inputs["frames"][0] for one in samples}) == 2


def line(text, top=0.4, left=0.1, height=0.04, confidence=1.0):
    return text, confidence, Box(left, top, left + 0.012 * len(text), top + height)


def passages(*screens, seconds=5):
    """What comes of screens that are each read whole, `seconds` apart."""
    readings, numbers = [], range(0)
    for n, screen in enumerate([*screens, []]):
        time = n * seconds
        new = tuple(Line(*own, start=time) for own in screen)
        readings.append(Reading(time, new, tuple((number, time) for number in numbers)))
        numbers = range(numbers.stop, numbers.stop + len(new))
    return laid_out(link(readings))


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (line("print(hel"), line("print(hello)"), "print(hello)"),
        (line("scrolls up"), line("scrolls up", top=0.3), "scrolls up"),
        (line("half of it is covered"), line("half of it"), "half of it is covered"),
        (line("The qveen lays", confidence=0.9), line("The queen lays"), "The queen lays"),
    ],
)
def test_a_line_that_is_typed_moved_covered_or_misread_stays_one(first, second, kept):
    assert spans(passages([first], [second])) == [(0, 10, kept)]


@pytest.mark.parametrize(
    "texts",
    [
        ("Revenue has increased", "Revenue has decreased"),
        ("Exercise 1", "Exercise 12"),
        ("Results so far", "Results"),
    ],
)
def test_headings_that_differ_a_little_are_two(texts):
    found = passages(*([line(text, top=0.05, height=0.09)] for text in texts))
    assert [(p.text, p.is_heading) for p in found] == [(text, True) for text in texts]


@pytest.mark.parametrize(
    ("texts", "is_centred"),
    [
        (["I think we should go back.", "I think we should go.", "We should go."], False),
        (["You know the way.", "You know the way?", "You know the way home?"], False),
        (["we should go back", "we should go", "we should go home now"], True),
    ],
)
def test_subtitles_that_hold_each_others_words_are_kept_apart(texts, is_centred):
    screens = ([line(text, 0.85, 0.5 - 0.006 * len(text) * is_centred)] for text in texts)
    found = passages(*screens, seconds=2)
    assert spans(found) == [(2 * n, 2 * n + 2, text) for n, text in enumerate(texts)]


def test_a_logo_that_comes_back_and_a_page_number_are_said_once():
    logo = line("Acme", top=0.03, left=0.85)
    slide = lambda n: [logo, line(f"Page {n} of 9", top=0.94), line("abcdef"[n] * 9)]  # noqa: E731
    found = passages(slide(1), [], slide(2), [], slide(3))
    assert sorted(p.text for p in found if p.is_standing) == ["Acme", "Page 1 of 9"]
    assert [p.text for p in found if not p.is_standing] == ["b" * 9, "c" * 9, "d" * 9]


def test_a_large_logo_above_the_headings_is_not_one_of_them():
    logo, titles = line("Acme", top=0.02, height=0.08), ["Bees", "Bread", "Boats"]
    found = passages(*([logo, line(title, top=0.14, height=0.09)] for title in titles))
    assert [p.text for p in found if p.is_heading] == titles
    assert [p.text for p in found if p.is_standing] == ["Acme"]


def test_a_command_that_is_added_to_a_window_is_not_one_of_its_labels():
    labels = [line(word, top=0.15 + 0.03 * n, height=0.03) for n, word in enumerate(LABELS.split())]
    command, tooltip = line("make test", left=0.5, height=0.03), line("Close", 0.6, 0.5, 0.03)
    screens = [labels, [*labels, tooltip], labels, *[[*labels, command]] * 8]
    assert [(p.start, p.text) for p in passages(*screens) if not p.is_window] == [(15, "make test")]


def test_keys_that_are_put_over_code_are_kept_and_head_nothing():
    code = [line(f"total{n} = count({n});", 0.2 + 0.04 * n, 0.2) for n in range(8)]
    tab, hint = line("main.py", 0.02, height=0.03), line("Rename", 0.7, 0.7, 0.03)
    keys = line("CTRL+B", 0.3, 0.25, 0.14)
    readings = [
        Reading(0, tuple(Line(*one) for one in (tab, *code))),
        Reading(20, (Line(*keys, start=20), Line(*hint, start=20))),
        Reading(24, gone=((9, 24), (10, 24))),
        Reading(40, gone=tuple((n, 40) for n in range(9))),
    ]
    found = laid_out(link(readings), listings(readings))
    assert [(p.text, p.is_heading) for p in found if not p.is_window] == [("CTRL+B", False)]


def test_columns_are_read_one_after_the_other_under_their_heading():
    heading = line("A heading that is wide enough to stand over both", top=0.05, height=0.09)
    places = itertools.product((0.3, 0.36), (0.1, 0.55))
    cells = [
        line(text, *place) for text, place in zip(["L1", "R1", "L2", "R2"], places, strict=True)
    ]
    found = passages([*cells, heading])
    assert [p.text for p in found[1:]] == ["L1", "L2", "R1", "R2"]
    assert [p.is_heading for p in found] == [True] + [False] * 4


def test_lines_of_code_are_not_joined_and_subtitles_are_no_headings():
    code = [line("total = price * the count"), line("print(total)", top=0.445)]
    assert len(passages(code)) == 2
    (subtitle,) = passages([line("Who goes there?", top=0.85, left=0.4, height=0.08)])
    assert not subtitle.is_heading and not subtitle.is_standing
