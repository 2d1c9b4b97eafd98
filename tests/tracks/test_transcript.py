import base64
import io
import re
import textwrap
from fractions import Fraction
from html.parser import HTMLParser

import pysubs2
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from pipeline.errors import CutlineError
from tests.filming import number_of, write_video
from tracks.cues import Cue
from tracks.formats.subtitles import subtitles
from tracks.formats.transcript import Description, chapter_list

TRACKS = {
    "scenes": (Cue(0, 30, "a slide", 0.9), Cue(30, 60, "a slide", 0.9), Cue(60, 70, "a dog", 0.1)),
    "speech": (
        Cue(0.2, 3, "Welcome to this"),
        Cue(3, 6, "talk."),
        Cue(6.2, 9, "Bees are busy."),
        Cue(20, 22, "After a pause."),
        Cue(59.8, 63, "Und nun Hunde.", details={"language": "de"}),
    ),
    "text": (
        Cue(0.5, 70, "Acme", details={"standing": True}),
        Cue(0.5, 60, "Bees", details={"heading": True}),
        Cue(4, 10, "They fly"),
        Cue(40, 50, "They fly"),
    ),
    "chapters": (Cue(0, 60, "Bees"), Cue(60, 70, "Dogs")),
}
TEXT = """talk.mp4 (1:10)

0:00 Bees
=========
[0:00] Shown: A slide.
[0:00] Written: Bees | Acme
[0:00] Said: Welcome to this talk.
[0:04] Written: They fly
[0:06] Said: Bees are busy.
[0:20] Said: After a pause.

1:00 Dogs
=========
[1:00] Shown (unsure): A dog.
[1:00] Said: Und nun Hunde.
"""
ODD = ["<script>a()</script>", "[a](http://b) *c* `d` &amp; ![e](f)", "# g", "1. h", "i --> j"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attributes for own, attributes in self.elements if own == tag]


def test_the_transcript_tells_everything_once_and_in_order():
    assert str(Description("some/talk.mp4", 70, TRACKS)) == TEXT


def test_a_caption_that_only_reads_the_slide_is_not_passed_off_as_a_picture():
    scenes = Cue(0, 5, "the night sky, in winter"), Cue(5, 9, "stars shine in the night sky")
    tracks = {"scenes": scenes, "text": (Cue(0, 9, "The Night Sky"), Cue(1, 9, "Winter"))}
    shown = re.findall("Shown: (.*)", str(Description("a", 9, tracks)))
    assert shown == ["Text.", "Stars shine in the night sky."]


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_what_a_person_typed_is_given_word_for_word(format):
    def typed(start, text):
        return Cue(start, start + 3, text, 0.1, edited=True)

    tracks = {
        "scenes": (typed(0, "the night sky"), typed(3, "iPhone"), typed(6, "iPhone")),
        "text": (Cue(0, 9, "The Night Sky"), typed(6, "The Night Sky")),
        "descriptions": (Cue(1, 2, "a model wrote this"), typed(4, "Ada points north")),
    }
    written = Description("a", 9, tracks).transcript(format)
    wanted = {"the night sky": 1, "iPhone": 2, "The Night Sky": 2, "Ada points north": 1}
    assert {text: written.count(text) for text in wanted} == wanted
    assert not re.search(r"Text\.|unsure|a model|sky\.|iPhone\.", written)


@pytest.mark.parametrize("track", ["scenes", "speech", "text", "shots"])
def test_a_persons_subtitle_is_not_marked_merged_or_divided(track):
    texts = ["no", "no", "- Who?\n- Me.", "see example.org/" + "long-" * 12]
    cues = [Cue(n, n + 1, text, 0.1, edited=True) for n, text in enumerate(texts)]
    events = pysubs2.SSAFile.from_string(subtitles(track, cues, "srt"), "srt")
    assert [event.plaintext for event in events] == texts


def test_speech_without_a_full_stop_still_comes_in_paragraphs():
    speech = tuple(Cue(n, n + 1, "and so it goes on and on") for n in range(100))
    lines = str(Description("a", 100, {"speech": speech})).splitlines()[2:]
    assert len(lines) == 3 and "".join(lines).count("and so") == 100


def test_the_page_has_landmarks_working_links_languages_and_the_scenes_pictures(tmp_path):
    video = write_video(tmp_path / "talk.mp4", 35, rate=0.5)
    page = Page(Description("talk.mp4", 70, TRACKS, path=video).transcript("html"))
    assert page.all("html") == [{"lang": "en"}] and {"lang": "de"} in page.all("bdi")
    assert [len(page.all(tag)) for tag in ("title", "h1", "nav", "main")] == [1] * 4
    ids = [attributes["id"] for attributes in page.all("h2")]
    assert [link["href"] for link in page.all("a")] == [f"#{own}" for own in ids[1:]]
    assert [image["alt"] for image in page.all("img")] == [
        f"The scene at {time}" for time in ("0:17", "0:50", "1:05")
    ]
    jpegs = [base64.b64decode(image["src"].split(",")[1]) for image in page.all("img")]
    assert [number_of(Image.open(io.BytesIO(jpeg))) for jpeg in jpegs] == [8, 25, 32]
    assert all(line in page.text for line in re.findall(r"(?:Said|Shown): (.*)", TEXT))


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_each_slide_and_step_has_a_readable_picture_though_the_captions_are_equal(tmp_path, format):
    video = write_video(tmp_path / "talk.mp4", 8, rate=Fraction(1, 5), size=(1600, 900))
    text = (
        Cue(0, 40, "File Edit View", details={"standing": True, "window": True}),
        Cue(0, 10, "Bees", details={"heading": True}),
        Cue(10, 20, "Hives", details={"heading": True}),
        Cue(20, 30, "def fly():\n    pass", details={"code": 26}),
        Cue(30, 40, "fly()", details={"code": 36}),
    )
    scenes = tuple(Cue(start, start + 10, "a screen") for start in range(0, 40, 10))
    written = Description("a", 40, {"scenes": scenes, "text": text}, path=video).transcript(format)
    page = Page(MarkdownIt().render(written) if format == "markdown" else written)
    jpegs = [base64.b64decode(image["src"].split(",")[1]) for image in page.all("img")]
    pictures = [Image.open(io.BytesIO(jpeg)) for jpeg in jpegs]
    assert [(number_of(one), one.width) for one in pictures] == [(n, 1280) for n in (1, 3, 5, 7)]
    assert len(page.all("pre")) == 2 and "def fly():\n    pass" in page.text
    assert "File Edit" not in page.text


def test_code_is_indented_in_plain_text_and_cannot_leave_its_block():
    code = "a = '''\n```\n  </code></pre><script>"
    description = Description("a", 9, {"text": (Cue(0, 9, code, details={"code": 1}),)})
    assert str(description).endswith(f"Code:\n{textwrap.indent(code, '    ')}\n")
    markdown = MarkdownIt().render(description.transcript("markdown"))
    for page in map(Page, (markdown, description.transcript("html"))):
        assert code in page.text and not page.all("script")


@pytest.mark.parametrize("format", ["markdown", "html"])
@pytest.mark.parametrize("text", ODD)
def test_text_stays_text(text, format):
    def page(words):
        cue = Cue(0, 5, words, details={"language": words})
        tracks = {"speech": (cue,), "text": (cue, Cue(0, 5, "more")), "chapters": (cue,)}
        written = Description(words.replace("/", ""), 5, tracks).transcript(format)
        return Page(MarkdownIt().render(written) if format == "markdown" else written)

    odd, plain = page(text), page("plain")
    assert [tag for tag, _ in odd.elements] == [tag for tag, _ in plain.elements]
    assert odd.text.count(text) >= 3


def test_controls_are_dropped_and_joiners_are_kept():
    speech = (Cue(0, 1, "\x1b[2Jone\ntwo\u200cthree"),)
    text = str(Description("caf\udce9.mp4", 3700, {"speech": speech}))
    assert text == "caf\\udce9.mp4 (1:01:40)\n\n[0:00] Said: [2Jone two\u200cthree\n"


def test_an_empty_transcript_says_so_and_an_unknown_format_is_refused():
    empty = Description("a.wav", 1, {"speech": ()})
    assert all("Nothing was found" in empty.transcript(f) for f in ("text", "markdown", "html"))
    with pytest.raises(CutlineError, match="not 'pdf'"):
        empty.transcript("pdf")


@pytest.mark.parametrize("format", ["srt", "vtt"])
@pytest.mark.parametrize("track", ["speech", "text", "chapters", "descriptions"])
def test_a_cue_stays_one_subtitle_however_long_or_repeated(track, format):
    cues = [Cue(0, 1.5, "No."), Cue(1.5, 3, "No."), Cue(3601, 3609, "many more words " * 8 + "end")]
    written = subtitles(track, cues, format)
    events = pysubs2.SSAFile.from_string(written, format)
    read = [Cue(e.start / 1000, e.end / 1000, " ".join(e.plaintext.split())) for e in events]
    assert read == cues
    assert (f"track {track}" in written) == (format == "vtt" and track != "speech")


def test_shots_are_numbered_and_chapters_are_listed_from_zero():
    assert subtitles("shots", [Cue(0, 1)], "srt") == "1\n00:00:00,000 --> 00:00:01,000\nShot 1\n\n"
    chapters = [Cue(1.4, 65, "One"), Cue(65.9, 3600, "Two"), Cue(3600, 3700, "Three")]
    assert chapter_list(chapters) == "0:00 One\n1:05 Two\n1:00:00 Three\n"
