"""Videos that are added on the page, in Chromium."""

import shutil

import av
import numpy as np
import pytest
from selenium.webdriver import Keys

from tests.browser import drop
from tests.serving.colours import Model, film
from tests.serving.page import SUBTITLES, VIDEO, Page
from tests.serving.server.test_server import embedded_only  # noqa: F401
from tests.serving.site import serving

LAST = ".cue:last-child"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uploads")
    with serving(folder) as site:
        site.video = film(folder / "red-green.mp4")
        yield site


def add(page, path, then="Finished"):
    before = page.driver.current_url
    page.one("#file").send_keys(str(path))
    page.wait(lambda: page.driver.current_url != before)
    page.says("h1", path.name)
    return page.says("#status", then)


def test_a_video_gets_scenes_and_subtitles_from_a_real_server(
    browser, server, local, clips, tmp_path
):
    video = shutil.copy(clips[0], tmp_path / "<img src=x onerror=alert(1)>.mp4")
    (tmp_path / "notes.mp4").write_text("words")
    expected = [str(part.caption) for part in local.timeline(video).segments]
    page = Page(browser, server.url).open()
    page.one("#file").send_keys(str(video))
    assert page.wait(lambda: page.texts(".cue .said")) == expected == page.value(SUBTITLES)
    assert len(page.all(".marks span")) == len(expected) and page.texts("h1") == [video.name]
    assert not page.all("img[src=x]") and not page.one("#search").is_displayed()
    add(page, tmp_path / "notes.mp4", "notes.mp4: not a video")


def test_a_long_video_shows_progress_stops_when_cancelled_and_starts_again(page, site, tmp_path):
    long = film(tmp_path / "red-blue.mp4", seconds_each=40)
    page.open().says("#limits", "Up to 1024 MB and 30 minutes")
    site.windows_allowed = 2
    add(page, long, "Captioning")
    page.driver.refresh()
    page.says("#left", "%")
    page.check_accessibility()
    page.click("#cancel")
    page.says("#status", "Cancelled")
    assert site.dropped == 1 and page.focused.text == "Try again"
    site.reset()
    page.press("\n")
    page.says("#status", "Finished")
    assert page.texts(".cue .said") == ["a red wall", "a blue wall"]
    assert page.focused.text == "red-blue.mp4"


def test_edits_outlive_another_video_a_second_tab_and_a_reload(page, site, tmp_path):
    add(page.open(), site.video)
    with page.in_another_tab():
        page.edit(".cue", "a barn")
        add(page, film(tmp_path / "blue.mp4"))
    page.edit(LAST, "=a <lawn>")
    page.edit(LAST, "")
    page.wait(lambda: page.value(SUBTITLES)[1] == "=a &lt;lawn&gt;")
    page.driver.refresh()
    page.says(LAST, "Was: a green wall")
    page.shows("red")
    page.click(".next")
    page.wait(lambda: page.value(f"{VIDEO}.currentTime") >= 4)
    saved = page.save(tmp_path, what="scenes", format="training")
    assert saved.read_text("utf-8-sig").splitlines() == [
        "video,start,end,caption",
        "red-green.mp4,0.0,4.0,a barn",
        "red-green.mp4,4.0,8.0,'=a <lawn>",
    ]
    page.click(f"{LAST} .undo")
    page.says(f"{LAST} .said", "a green wall")
    page.click(".heading .remove")
    page.says("dialog p", "your 1 edit")
    page.click("dialog[open] .primary")
    page.wait(lambda: page.texts(".card .title") == ["blue.mp4"])
    assert page.focused.text == "Uploads"


def test_two_edits_that_are_saved_at_once_both_stay(page, site):
    add(page.open(), site.video)
    for row, text in (".cue", "one"), (LAST, "two"):
        page.click(f"{row} .edit")
        page.press(text)
    page.value("document.querySelectorAll('.cue form').forEach(form => form.requestSubmit())")
    page.wait(lambda: len(page.all(".cue .tag")) == 2)
    page.driver.refresh()
    page.wait(lambda: page.texts(".cue .said") == ["one", "two"])


def test_an_older_tab_saves_the_newer_words_and_cannot_undo_them(page, site, tmp_path):
    add(page.open(), site.video)
    page.edit(LAST, "a lawn")
    with page.in_another_tab():
        page.edit(LAST, "a meadow")
    assert "a meadow" in page.save(tmp_path, what="scenes", format="srt").read_text()
    page.click(f"{LAST} .undo")
    page.says("#toast", "changed to “a meadow”, so nothing was undone")
    page.says(f"{LAST} .said", "a meadow")
    page.click("#to-uploads")
    page.says(".card .faint", "a meadow")


def test_edits_outlive_the_browsers_data_and_the_server(page, site, tmp_path):
    add(page.open(), site.video)
    page.edit(LAST, "a lawn")
    shutil.copytree(site.uploads, tmp_path / "data/uploads")
    with serving(tmp_path) as restarted:  # At another port, for which the browser holds nothing.
        page = Page(page.driver, f"http://{restarted.address}").open()
        page.click(".card a")
        page.says(LAST, "Was: a green wall")
        page.click(f"{LAST} .undo")
        page.says(f"{LAST} .said", "a green wall")


def test_waiting_videos_outlive_a_reload_and_jobs_a_failed_poll(page, site, tmp_path, monkeypatch):
    monkeypatch.setattr("serving.server.jobs.MOST_UNFINISHED", 2)
    site.windows_allowed = 0
    page.open().one("#limits")
    drop(page.driver, *(film(tmp_path / f"red-{n}.mp4", seconds_each=1) for n in range(4)))
    page.wait(lambda: len(page.all(".card")) == 4 and site.send("GET", "/health").json["jobs"] == 2)
    page.driver.refresh()
    page.one(".card")
    site.is_down = True
    page.says(".card .tag", "does not answer. Trying again")
    site.reset()
    page.wait(lambda: page.texts(".card .faint") == ["a red wall"] * 4 and not page.texts(".tag"))


def test_a_damaged_record_is_named_and_hides_no_other(site):
    site.send("PUT", "/uploads/sound", {"name": "a.mp4"})
    (site.uploads / "torn.json").write_text('{"format_version": 1, "id": "to')
    listed = site.send("GET", "/uploads").json
    assert [upload["name"] for upload in listed["uploads"]] == ["a.mp4"]
    assert "torn.json: damaged" in listed["problems"][0]
    for wrong in {}, {"name": "a", "tracks": {"scenes": 7}}, {"name": "a", "edits": {"a": "b"}}:
        assert site.send("PUT", "/uploads/wrong", wrong).status == 400
    assert site.send("DELETE", "/uploads/torn").status == 200
    assert site.send("DELETE", "/uploads/sound").status == 200 and not [
        *site.uploads.glob("*.json")
    ]


def test_the_upload_in_a_browser_database_of_version_1_is_carried_over(page):
    page.driver.get(f"{page.url}/health")
    result = {"name": "old.mp4", "segments": [{"start": 0, "end": 4, "caption": "my own words"}]}
    stored = """new Promise(done => Object.assign(indexedDB.open("cutline", 1), {
        onupgradeneeded: ({target}) =>
            target.result.createObjectStore("last").put(arguments[0], "result"),
        onsuccess: ({target}) => done(target.result.close())}))"""
    page.value(stored, result)
    page.open().click(".card a")
    page.says(".cue", "my own words")
    page.says(".player .note", "does not have the video")


def test_what_cannot_be_played_is_shown_in_stills_and_damage_is_told(page, site, tmp_path):
    path = film(tmp_path / "red-blue.avi", codec="mjpeg", pix_fmt="yuvj420p")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    add(page.open(), path)
    page.says(".stage .note", "red-blue.avi: truncated or damaged")
    page.says(".player .note", "cannot play")
    page.click(f"{LAST} .play")
    assert page.one(".screen img").get_attribute("alt") == "a blue wall"
    page.wait(lambda: page.value("document.querySelector('.screen img').naturalWidth") == 96)

    site.model = Model(timeline_rate=None)
    add(page, site.video)
    page.says(".details", "0:08 · 1 scene")
    page.shows("red")
    assert page.value(f"{VIDEO}.currentTime") == 0 and page.one("video").is_displayed()
    assert not page.texts(".screen img, .player .note")


def test_sound_over_a_picture_that_the_browser_lacks_gets_a_note(page, tmp_path):
    with av.open(tmp_path / "hevc.mp4", "w") as output:
        picture = output.add_stream("libx265", 8, {"x265-params": "log-level=none"})
        picture.width = picture.height = 64
        sound = output.add_stream("aac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        black = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))
        for stream, frame in (picture, black), (sound, silence):
            output.mux([*stream.encode(frame), *stream.encode()])
    add(page.open(), tmp_path / "hevc.mp4")
    page.says(".player .note", "cannot play")
    assert page.one(".screen img").is_displayed() and not page.one("video").is_displayed()


def test_several_files_are_taken_and_failures_are_told_in_sentences(
    page, site, tmp_path, monkeypatch
):
    with (tmp_path / "huge.mp4").open("wb") as huge:
        huge.truncate(2 << 30)
    page.open().one("#limits")
    drop(page.driver, site.video, tmp_path / "huge.mp4", tmp_path, film(tmp_path / "blue.mp4"))
    assert "is a folder" in page.says("#toast", "huge.mp4 is larger than the 1024 MB")
    page.wait(lambda: page.texts(".card .faint") == ["a blue wall", "a red wall"])

    monkeypatch.setattr("serving.server.jobs.receive", None)
    add(page, site.video, "The server failed (error 500)")
    site.is_down = True
    page.click("#cancel")
    page.says("#status", "does not answer")


def test_the_page_asks_for_the_key(browser, tmp_path):
    with serving(tmp_path, key="a-key-of-some-length") as site:
        page = Page(browser, f"http://{site.address}")
        browser.get(page.url)
        page.one("dialog[open] #key").send_keys("another\n")
        page.says("#sign-in .note", "not this server's key")
        page.check_accessibility()
        page.press(Keys.CONTROL, "a", Keys.NULL, "a-key-of-some-length\n")
        page.one("#limits")
        page.open().click("#sign-out")
        page.one("dialog[open] #key")
        browser.get("about:blank")
