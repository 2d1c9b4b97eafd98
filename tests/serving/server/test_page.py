"""The library on the page, in real browsers."""

import csv
import gzip
import shutil
import zipfile
from fractions import Fraction
from urllib.parse import quote

import numpy as np
import pytest
from selenium.webdriver import Keys

from preprocessing.datasets import load_dataset
from preprocessing.video import open_video
from tests.browser import firefox, resize
from tests.conftest import unavailable
from tests.filming import write_video
from tests.serving.colours import COLOURS, film
from tests.serving.page import SUBTITLE, SUBTITLES, VIDEO, Page
from tests.serving.site import serving

SAID = "1\n00:00:01,000 --> 00:00:03,000\nGood morning\n\n"
SAID += "2\n00:00:05,000 --> 00:00:07,000\nMow the lawn\n"
CUTS, NTSC = (0, 91, 160, 223), Fraction(30_000, 1001)  # The first frame of each shot.
NOW, LAST = ".cue[aria-current]", ".cue:last-child"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    def stripes(number, *_):
        return np.full((32, 48, 3), COLOURS[["blue", "white"][number // 8 % 2]], np.uint8)

    def shots(number, *_):
        colour = [*COLOURS.values()][sum(number >= cut for cut in CUTS) - 1]
        return np.full((32, 48, 3), colour, np.uint8)

    folder = tmp_path_factory.mktemp("library")
    videos = film(folder / "videos/red-green.mp4").parent
    (videos / "red-green.srt").write_text(SAID)
    film(videos / "=<b>red.avi", codec="mpeg4")
    film(videos / "gone-green.mp4")
    for suffix in "mp4", "mkv":
        film(videos / f"late-white-red.{suffix}", times=[5 + n / 8 for n in range(64)])
    write_video(videos / "hundred.mp4", 800, size=(48, 32), rate=2, draw=stripes)
    write_video(videos / "shots.mp4", 290, size=(48, 32), rate=NTSC, draw=shots)
    with serving(folder, videos) as site:
        site.ids = {video.path.name: video.id for video in site.catalogue.videos()}
        (videos / "gone-green.mp4").unlink()
        yield site


@pytest.fixture
def video(site):
    """The address of red-green.mp4, whose edits are undone afterwards."""
    yield f"?video={site.ids['red-green.mp4']}"
    for cues in site.catalogue.tracks(site.ids["red-green.mp4"]).values():
        for cue in (cue for cue in cues if cue.original is not None):
            site.catalogue.edit(cue.id, cue.original)


def test_the_library_leads_to_a_view_that_follows_playback_and_has_an_address(page, site):
    page.open().says("#found", "7 videos")
    assert "=<b>red.avi" in page.texts(".card .title") and not page.all("main b")
    page.wait(lambda: page.value("document.querySelector('.card img')?.naturalWidth") == 96)
    page.driver.find_element("partial link text", "red-green").send_keys("\n")
    page.says(NOW, "a red wall")
    assert page.focused.text == "red-green.mp4" and "red-green.mp4" in page.driver.title
    page.click("#tab-chapters")
    page.says(NOW, "0:00")
    page.press(Keys.END)
    assert page.texts(".cue .said") == ["Good morning", "Mow the lawn"]
    page.value(f"void Object.assign({VIDEO}, {{currentTime: 4.9}}).play()")
    page.says(NOW, "Mow the lawn")
    page.value(f"{VIDEO}.pause()")
    page.wait(lambda: "&t=" in page.driver.current_url)
    page.driver.refresh()
    page.says(NOW, "Mow the lawn")
    page.shows("green")
    fetched = page.value("performance.getEntriesByType('resource').map(r => r.name)")
    assert all(page.url in name for name in fetched)


def test_results_go_on_play_from_their_moment_and_keep_ones_place(page):
    page.open().search("a blue sea")
    page.says("#found", "The best 24")
    page.one(".more").send_keys("\n")
    page.wait(lambda: len(page.all("#results .card")) >= 48)
    page.value("scrollTo(0, 1500)")
    link = page.all("#results a")[29]
    start = float(link.get_attribute("href").split("&t=")[1].split("&")[0])
    link.find_element("css selector", ".title").click()
    page.wait(lambda: page.value(f"{VIDEO}?.played.length"))
    assert start <= page.value(f"{VIDEO}.played.start(0)") < start + 0.1
    assert len(page.all("video")) == 1
    page.click(".back")
    page.wait(lambda: page.focused == link)
    assert page.value("scrollY") > 1000 and not page.all("video")


def test_what_is_said_is_found_and_what_is_absent_is_not(page):
    page.open("?q=lawn").says("#results .quote", "Mow the lawn")
    page.search("a submarine")
    page.says("#found", "Nothing fits")
    assert not page.all(".card")
    page.click("#nearest")
    page.one("#nearest-results .card")


def test_a_hundred_parts_leave_the_strip_save_and_ones_place_at_hand(page, site):
    page.open(f"?video={site.ids['hundred.mp4']}").one(".slider").send_keys(Keys.END, Keys.LEFT)
    assert "Scene 99 of 100" in page.one(".slider").get_attribute("aria-valuetext")
    page.shows("blue")
    scrolled = page.value("rows.scrollTop")
    page.one(f"{NOW} .play").send_keys(Keys.DOWN, "\n")
    page.shows("white")
    assert (
        scrolled > 5000 and page.value("rows.scrollTop") >= scrolled and not page.value("scrollY")
    )
    assert page.value("document.documentElement.scrollHeight <= innerHeight")
    assert min(page.one(".slider").size.values()) >= 40


def test_an_edit_is_marked_kept_searched_saved_and_undone(page, site, video, tmp_path):
    page.open(video).edit(LAST, "")
    assert site.catalogue.counts()["corrections"] == 0 and not page.all(".cue .tag")
    page.edit(LAST, "our <meadow>, mown")
    page.says(LAST, "Edited")
    assert page.texts(".original") == ["Was: a green wall"] and page.focused.get_attribute("title")
    page.click("#tab-transcript")
    page.edit(LAST, "Sow & reap")
    assert page.value(SUBTITLES) == ["Good morning", "Sow &amp; reap"]
    saved = page.save(tmp_path, what="speech", format="srt")
    assert saved.name == "red-green.speech.srt" and "Sow & reap" in saved.read_text()
    assert "our &lt;meadow&gt;, mown" in page.save(tmp_path, what="all").read_text().lower()

    page.search("meadow")
    page.says("#results a", "our <meadow>, mown")
    page.click(".card [title='Add to moments']")
    (training := tmp_path / "training").mkdir()
    page.click("#to-library")
    with page.download("#corrections", training).open(encoding="utf-8-sig") as file:
        assert [*csv.reader(file)] == [
            ["video", "start", "end", "caption"],
            [str(site.videos / "red-green.mp4"), "4.0", "8.0", "our <meadow>, mown"],
        ]
    (training / "videos").symlink_to(site.videos)
    (clip,) = load_dataset("folder", training).clips
    assert clip.video and list(clip.captions) == ["our <meadow>, mown"]
    page.open(video).click(f"{LAST} .undo")
    page.says(f"{LAST} .said", "a green wall")
    assert not page.all(".cue .tag")


def test_an_unsure_caption_is_marked_until_a_person_has_typed_it(page, site, tmp_path):
    page.open("?q=white").says("#results .title", "a white wall (?)")
    page.open(f"?video={site.ids['shots.mp4']}").says(LAST, "Unsure")
    assert page.texts(".cue .tag") == ["Unsure"]
    assert page.value(SUBTITLES)[::3] == ["a red wall", "a white wall (?)"]
    assert "a white wall (?)" in page.save(tmp_path, what="scenes", format="srt").read_text()
    page.edit(LAST, "snow")
    assert page.texts(".cue .tag") == ["Edited"] and page.value(SUBTITLES)[-1] == "snow"
    assert "(?)" not in page.save(tmp_path, what="scenes", format="vtt").read_text()
    page.click(f"{LAST} .undo")
    page.says(LAST, "Unsure")


def test_the_timeline_the_index_and_an_upload_have_the_same_shots_on_the_frame(page, site):
    def frames(starts):
        assert all(0 <= start - round(start * NTSC) / NTSC < 1e-3 for start in starts)
        return tuple(round(start * NTSC) for start in starts)

    file, number = site.videos / "shots.mp4", site.ids["shots.mp4"]
    page.open(f"?video={number}").shows("red")
    page.click(".next")
    page.shows("green")
    assert int(page.value(f"{VIDEO}.currentTime") * NTSC) == CUTS[1]

    parts = [part.start for part in site.model.timeline(file).segments]
    indexed = site.send("GET", f"/library/videos/{number}").json["tracks"]
    uploaded = site.send("POST", "/describe?tracks=shots,scenes", file.read_bytes()).json["tracks"]
    for tracks in indexed, uploaded:
        assert frames([cue["start"] for cue in tracks["shots"]]) == CUTS
        assert [cue["start"] for cue in tracks["scenes"]] == parts
    assert frames(parts) == CUTS


def test_typed_words_outlive_a_stopped_server_a_reload_and_another_persons_edit(page, site, video):
    page.open(video).click(f"{LAST} .edit")
    site.is_down = True
    page.press("my lawn\n")
    page.says(f"{LAST} .note", "does not answer")
    site.is_down = False
    page.driver.refresh()
    assert page.one("textarea").get_attribute("value") == "my lawn"
    site.catalogue.edit(site.catalogue.tracks(site.ids["red-green.mp4"])["scenes"][1].id, "theirs")
    page.one("textarea").send_keys("\n")
    page.says(f"{LAST} .note", "changed to “theirs”")
    page.press("\n")
    page.says(f"{LAST} .said", "my lawn")
    page.click(f"{LAST} .undo")
    page.says(f"{LAST} .said", "theirs")


def test_an_older_tab_shows_and_saves_newer_words_and_cannot_undo_them(page, site, video, tmp_path):
    tracks = site.catalogue.tracks(site.ids["red-green.mp4"])
    page.open(video).edit(LAST, "a lawn")
    page.click(f"{LAST} .plus")
    site.catalogue.edit(tracks["scenes"][1].id, "a meadow")
    saved = page.save(tmp_path, what="scenes", format="training").read_text("utf-8-sig")
    assert saved.splitlines()[-1] == f"{site.videos / 'red-green.mp4'},4.0,8.0,a meadow"
    page.click(f"{LAST} .undo")
    page.says("#toast", "nothing was undone")
    page.click("#to-moments")
    page.says("#moments .said", "a meadow")
    site.catalogue.edit(tracks["scenes"][1].id, "a field")
    assert "a field" in page.save(tmp_path, format="csv").read_text("utf-8-sig")

    page.search("good morning")
    page.click("#results a:has(q)")
    page.edit(".cue", "Good evening")
    page.click("#tab-scenes")
    page.edit(".cue", "a barn")
    page.click(".back")
    page.says("#results q", "Good evening")
    page.says("#results .title", "a barn")
    page.click("#to-library")
    page.wait(lambda: page.driver.find_elements("partial link text", "a barn"))[0].click()
    page.edit(".cue", "a stable")
    page.click(".back")
    page.says(".card .faint", "a stable")


def test_a_draft_does_not_replace_words_that_its_writer_never_saw(page, site, video):
    page.open(video).click(f"{LAST} .edit")
    page.press("my lawn")
    site.catalogue.edit(site.catalogue.tracks(site.ids["red-green.mp4"])["scenes"][1].id, "theirs")
    page.driver.refresh()
    page.one("textarea").send_keys("\n")
    page.says(f"{LAST} .note", "changed to “theirs”")


def test_a_stopped_server_is_named_and_leaves_no_old_results(page, site, video):
    page.open("?q=green").one(".card")
    site.is_down = True
    page.search("red")
    page.says("main .note", "does not answer")
    assert not page.all(".card")
    site.is_down = False
    page.open(video).shows("red")
    site.is_down = True
    page.value(f"void ({VIDEO}.src += '?not-cached')")
    page.says(".player .note", "does not answer")
    site.is_down = False
    page.click(".player .retry")
    page.wait(lambda: page.value(f"{VIDEO}.played.length"))


def test_videos_that_cannot_be_played_say_why(page, site):
    page.open(f"?video={site.ids['=<b>red.avi']}").says(".player .note", "cannot play")
    page.wait(lambda: page.value("document.querySelector('.screen img').naturalWidth") == 96)
    page.open(f"?video={site.ids['gone-green.mp4']}").says(".player .note", "moved or changed")


def test_moments_are_gathered_trimmed_ordered_and_saved(page, video, tmp_path):
    for button in page.open(video).all(".cue .plus"):
        button.click()
    page.open("?view=moments").shows("red")
    page.one("#end").send_keys(Keys.CONTROL, "a", Keys.NULL, "9\n")
    page.says(".trimmer .note", "ends at 0:08")
    page.press(Keys.CONTROL, "a", Keys.NULL, "0:04,5\n")
    page.one("#start").send_keys(Keys.CONTROL, "a", Keys.NULL, "3.75\n")
    page.click("#preview")
    page.wait(lambda: page.value(f"{VIDEO}.played.length && {VIDEO}.paused"))
    assert 4.4 < page.value(f"{VIDEO}.currentTime") < 7
    page.click(f"{LAST} .up")
    assert page.focused.get_attribute("title") == "Move up"
    rows = csv.DictReader(page.save(tmp_path, format="csv").read_text("utf-8-sig").splitlines())
    assert [(float(row["start"]), float(row["end"])) for row in rows] == [(4, 8), (3.75, 4.5)]
    with zipfile.ZipFile(page.save(tmp_path, format="clips")) as archive:
        clips = [open_video(tmp_path / archive.extract(n, tmp_path)) for n in archive.namelist()]
    assert [len(clip.timestamps) for clip in clips] == [32, 6]
    page.click(".heading .remove")
    page.says(".empty", "Nothing is gathered")
    assert page.focused.text == "Moments"
    page.click("#toast button")
    page.says("#gathered", "2")


def test_a_later_start_counts_and_a_double_click_removes_one_moment(page, site):
    for button in page.open(f"?video={site.ids['shots.mp4']}").all(".cue .plus"):
        button.click()
    page.open("?view=moments").shows("red")
    for field, time in ("#start", "5"), ("#end", "7"):
        page.one(field).send_keys(Keys.CONTROL, "a", Keys.NULL, time, "\t")
    page.says(".cue", "0:05 \N{EN DASH} 0:07")
    page.double_click(".cue .remove")
    page.click(f"{LAST} .remove")
    assert page.texts("#moments .said") == ["a green wall", "a blue wall"]
    for count in "3", "4":
        page.click("#toast button")
        page.says("#gathered", count)


def test_space_plays_and_pauses_but_not_while_typing(page, video):
    page.open(video).shows("red")
    page.press(" ")
    page.wait(lambda: not page.value(f"{VIDEO}.paused"))
    page.click(".previous")
    page.press(" ")
    page.wait(lambda: page.value(f"{VIDEO}.paused"))
    page.one(".side > input").send_keys("a r")
    assert page.value(f"{VIDEO}.paused") and page.texts(".cue .said") == ["a red wall"]


def test_a_phone_shows_several_rows_and_an_edits_buttons(page, site):
    resize(page.driver, 375, 667)
    in_sight = """[...document.querySelectorAll(arguments[0])].filter(element => {
        const {left, right, bottom} = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint((left + right) / 2, bottom - 2));
    }).length"""
    page.open(f"?video={site.ids['hundred.mp4']}").one(".cue")
    assert page.value(in_sight, ".cue") >= 4
    page.click(".cue:nth-child(4) .edit")
    assert page.value(in_sight, ".cue form button") == 2
    for button in page.open(f"?video={site.ids['shots.mp4']}").all(".cue .plus"):
        button.click()
    page.open("?view=moments").one(".cue img")
    assert page.value(in_sight, ".cue") >= 3
    assert page.one(".cue img").value_of_css_property("object-fit") == "contain"


def seeks_with_subtitles(page, site):
    for name, first, second in [
        ("red-green.mp4", "red", "green"),
        ("late-white-red.mp4", "white", "red"),
        ("late-white-red.mkv", "white", "red"),
    ]:
        page.open(f"?video={site.ids[name]}&t=6.5").shows(second)
        said = "Mow the lawn" if first == "red" else "a red wall"
        page.wait(lambda: page.value(SUBTITLE) == said)  # noqa: B023
        for key, colour in (Keys.LEFT, first), (Keys.RIGHT, second):
            page.one(".slider").send_keys(key)
            page.shows(colour)
            page.says(NOW, colour)


def test_seeking_and_subtitles_are_in_step_also_on_a_late_clock(page, site):
    seeks_with_subtitles(page, site)


def test_seeking_and_subtitles_are_in_step_in_firefox_too(site):
    if not shutil.which("geckodriver"):
        unavailable("needs Firefox and geckodriver")
    site.reset()
    with firefox() as driver:
        seeks_with_subtitles(Page(driver, f"http://{site.address}"), site)


@pytest.mark.parametrize(("width", "scheme"), [(1000, "light"), (320, "dark")])
def test_every_view_is_accessible(page, video, width, scheme):
    resize(page.driver, width, 640)
    preference = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", preference)
    page.open().check_accessibility()
    page.search("green")
    page.click("#results .plus")
    page.check_accessibility()
    page.click("#results .card:has(.plus) a")
    page.edit(LAST, "a lawn")
    page.click(".cue .edit")
    page.check_accessibility()
    page.click("#save")
    page.check_accessibility()
    page.press(Keys.ESCAPE)
    assert page.focused.get_attribute("id") == "save"
    for place, ready in ("moments", "#start"), ("uploads", "#limits"):
        page.click(f"#to-{place}")
        page.wait(lambda: page.one(ready).is_displayed())  # noqa: B023
        page.check_accessibility()


def test_lists_come_in_pages_and_a_query_may_be_long_in_any_script(site):
    pages = [site.send("GET", f"/library/videos?offset={n}&limit=4").json for n in (0, 4)]
    assert [page["has_more"] for page in pages] == [True, False]
    assert [video["id"] for page in pages for video in page["videos"]] == [*site.ids.values()]
    assert len(site.send("GET", "/library/search?q=blue").json["moments"]) == 12
    assert site.send("GET", f"/library/search?q={quote('𠮷' * 2000)}").status == 200
    assert "2,001" in site.send("GET", f"/library/search?q={quote('红' * 2001)}").json["error"]


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/library/videos?limit=-1", None, "limit must be"),
        ("/library/videos/1/thumbnail?time=nan", None, "time must be"),
        ("/library/cues/1", {"text": 7}, "Send"),
        ("/library/export", {"format": ["edl"]}, "format must be"),
        ("/library/export", {"format": "edl", "moments": [{"start": 2, "end": 1}]}, "precede"),
        (
            "/library/export",
            {"format": "edl", "moments": [{"video": 1, "name": "a", "start": 0, "end": 1}]},
            "not in the index",
        ),
        ("/render", {"format": "srt", "video": "a", "tracks": {}}, "one track"),
        ("/render", {"format": "text", "video": "a", "tracks": {"speech": [7]}}, "list of objects"),
    ],
)
def test_a_wrong_request_gets_a_sentence(site, path, body, words):
    reply = site.send("POST" if body else "GET", path, body)
    assert reply.status == 400 and words in reply.json["error"]


def test_only_indexed_files_are_served_and_only_to_this_site(site, video, tmp_path):
    file, number = site.videos / "red-green.mp4", site.ids["red-green.mp4"]
    scene = f"/library/scenes/{site.catalogue.tracks(number)['scenes'][0].id}"
    file.with_suffix(".mp4.gz").write_bytes(gzip.compress(b"private"))
    for url in f"{scene}/video", f"/library/videos/{number}/file":
        assert site.send("GET", url, **{"Accept-Encoding": "gzip"}).body == file.read_bytes()
        part = site.send("GET", url, Range="bytes=4-7")
        assert (part.status, part.body) == (206, b"ftyp")
        assert site.send("GET", url, Host="another.example").status == 403
    assert site.send("POST", f"{scene}/caption", '{"caption": "x"}').status == 400
    assert site.send("POST", f"{scene}/caption", {"caption": " x "}).json == {"caption": "x"}
    assert site.send("GET", "/library/scenes/99999/video").status == 404
    assert site.send("GET", "/static/..%2Fpage.py").status == 404
    (tmp_path / "private").write_text("words")
    (site.videos / "gone-green.mp4").symlink_to(tmp_path / "private")
    for part in "file", "thumbnail":
        assert (
            site.send("GET", f"/library/videos/{site.ids['gone-green.mp4']}/{part}").status == 404
        )
