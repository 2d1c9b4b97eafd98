"""The page in a real browser. Most tests serve the model of colours.py from this process."""

import asyncio
import csv
import gzip
import io
import shutil
import threading
from http.client import HTTPConnection
from types import SimpleNamespace

import av
import numpy as np
import pytest
from aiohttp import web
from selenium.webdriver.support.ui import WebDriverWait

import cutline
from preprocessing.datasets import load_dataset
from serving.library.searching import Catalogue
from serving.server.options import ServerOptions
from serving.server.page import add_page
from serving.server.rest_api import rest_app
from tests.browser import chromium, drop
from tests.conftest import unavailable
from tests.processes import wait_until
from tests.serving.colours import Model, Towers, film
from tests.serving.test_server import embedded_only  # noqa: F401

CUES = "[...document.querySelector('track')?.track.cues ?? []].map(cue => cue.text)"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def one(self, selector):
        return self.wait(lambda: self.all(selector))[0]

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def wait(self, condition):
        return WebDriverWait(self.driver, 60, 0.02).until(lambda _: condition())

    def says(self, selector, words):
        return self.wait(lambda: words in (text := self.one(selector).text) and text)

    def choose(self, path, then=""):
        self.one("#file").send_keys(str(path))
        return self.says("#status", f"{path.name}{then}")

    def correct(self, place, caption):
        self.one(f"{place} .correct").click()
        self.one(f"{place} input").send_keys(caption, "\n")
        self.wait(lambda: self.value(f"document.querySelector('{place} .caption')?.textContent"))

    def download(self, link, folder):
        self.driver.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)}
        )
        self.one(link).click()
        return self.wait(lambda: [p for p in folder.glob("*.csv") if p.stat().st_size])[0]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium") or not shutil.which("chromedriver"):
        unavailable("needs chromium and chromedriver")
    with chromium() as driver:
        yield driver


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The page with an index of two videos. Each `segment` call waits for `gate`."""
    monkeypatch.setattr("serving.library._vectors.picture_text", lambda _: Towers())
    videos = film(tmp_path / "videos/red-green.mp4").parent
    film(videos / "=<b>blue.avi", codec="mpeg4")
    cutline.index(videos, tmp_path / "index", model=Model())
    site = SimpleNamespace(videos=videos, model=Model(), gate=threading.Semaphore(999), dropped=0)

    async def predict(spec, read_inputs):
        try:
            while spec.signature_name == "segment" and not site.gate.acquire(blocking=False):
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            site.dropped += 1
            raise
        outputs, version = site.model.predict(spec.signature_name, read_inputs(None))
        return outputs, SimpleNamespace(version=SimpleNamespace(value=version))

    core = SimpleNamespace(options=ServerOptions(tmp_path), predict=predict)
    with Catalogue(tmp_path / "index") as catalogue, asyncio.Runner() as loop:
        add_page(app := rest_app(core), core, catalogue)
        runner, over = web.AppRunner(app, handler_cancellation=True), asyncio.Event()
        loop.run(runner.setup())
        loop.run(web.TCPSite(runner, "127.0.0.1", 0).start())
        site.address = f"127.0.0.1:{runner.addresses[0][1]}"
        (thread := threading.Thread(target=loop.run, args=[over.wait()])).start()
        yield site
        loop.get_loop().call_soon_threadsafe(over.set)
        thread.join()
        loop.run(runner.cleanup())


@pytest.fixture
def page(browser, site):
    browser.get(f"http://{site.address}")
    page = Page(browser)
    page.says("#limits", "Up to 1 GB and 30 minutes")
    page.says("#found", "3 scenes of 2 videos")
    yield page
    browser.get("about:blank")


def test_a_dropped_video_gets_subtitles_and_a_timeline(browser, server, job, clips, tmp_path):
    video = tmp_path / "<img src=x onerror=alert(1)>.mp4"
    shutil.copy(clips[0], video)
    (tmp_path / "notes.mp4").write_text("words")
    expected = [str(part.caption) for part in cutline.load(job()).timeline(video).segments]
    browser.get(server.url)
    page = Page(browser)
    page.says("#limits", "Up to")
    page.choose(video)
    assert " ".join(page.wait(lambda: page.value(CUES))).split() == " ".join(expected).split()
    assert len(page.all("#timeline button")) == len(expected)
    assert not page.all("img") and not page.one("#library").is_displayed()
    fetched = page.value("performance.getEntriesByType('resource').map(r => r.name)")
    assert all(server.url in name for name in fetched)
    page.choose(tmp_path / "notes.mp4", ": not a video")


def test_a_long_video_shows_progress_and_stops_when_cancelled(page, site, tmp_path):
    site.gate = threading.Semaphore(1)
    long = film(tmp_path / "red-blue.mp4", seconds_each=40)
    assert page.choose(long, ": 8%").endswith(" left")
    page.one("#cancel").click()
    wait_until(lambda: site.dropped)
    assert page.one("#status").text == "Cancelled." and site.model.calls.count("segment") == 1

    site.gate.release(99)
    page.choose(long, ": a red wall")  # The same file again.
    assert [caption.text for caption in page.all("#parts .caption")] == [
        "a red wall",
        "a blue wall",
    ]


def test_a_correction_reaches_the_subtitles_the_file_and_a_reload(page, site, tmp_path):
    page.choose(site.videos / "red-green.mp4", ": a red wall")
    page.correct("#parts li:last-child", "=a <lawn>")
    page.wait(lambda: page.value(CUES) == ["a red wall", "=a &lt;lawn&gt;"])
    page.driver.refresh()
    page.says("#parts li:last-child", "=a <lawn>")
    page.one("#timeline button:last-child").click()
    page.wait(lambda: page.value("video.currentTime") >= 4)
    assert page.download("#save-captions", tmp_path).read_text().splitlines() == [
        "video,start,end,caption",
        "red-green.mp4,0.0,4.0,a red wall",
        "red-green.mp4,4.0,8.0,'=a <lawn>",
    ]


def test_what_cannot_be_played_is_shown_in_stills(page, site, tmp_path):
    page.choose(film(tmp_path / "red-blue.avi", codec="mpeg4"), ": a red wall")
    page.says("#player .note", "cannot play")
    page.one("#parts li:last-child .thumbnail").click()
    assert page.one("#player img").get_attribute("alt") == "a blue wall"
    page.wait(lambda: page.value("document.querySelector('#player img').naturalWidth") == 96)

    page.choose(site.videos / "red-green.mp4", ": a red wall")
    page.wait(lambda: page.value("video.readyState"))
    assert page.value("video.currentTime") == 0 and page.one("#video").is_displayed()
    assert not page.all("img") and not page.one("#player .note").is_displayed()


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
    page.choose(tmp_path / "hevc.mp4", ": a ")
    page.says("#player .note", "cannot play")
    assert page.one("#player img").is_displayed() and not page.one("#video").is_displayed()


def test_a_truncated_video_is_not_a_success(page, tmp_path):
    path = film(tmp_path / "red-blue.avi", codec="mjpeg", pix_fmt="yuvj420p")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    page.choose(path, ", in part: a red wall")
    assert "truncated or damaged" in page.one("#damage").text


def test_a_model_without_a_timeline_gives_one_part(page, site):
    site.model = Model(timeline_rate=None)
    page.choose(site.videos / "red-green.mp4", ": a red wall")
    assert [time.text for time in page.all("#parts time")] == ["0:00 \u2013 0:08"]


def test_failures_are_told_in_sentences(page, site, tmp_path, monkeypatch):
    video = site.videos / "red-green.mp4"
    with (tmp_path / "huge.mp4").open("wb") as huge:
        huge.truncate(2 << 30)
    page.choose(tmp_path / "huge.mp4", " is larger than the 1 GB")
    drop(page.driver, site.videos)
    page.says("#status", "videos is a folder")
    drop(page.driver, video, tmp_path / "huge.mp4")
    page.says("#status", "a red wall")
    assert "left out huge.mp4" in page.one("#left-out").text

    site.model = None
    page.choose(video, ". Try again")
    monkeypatch.setattr("serving.server.page._receive", None)
    page.one("#file").send_keys(str(video))
    page.says("#status", "The server failed (error 500)")


def test_a_result_plays_from_its_moment_and_can_be_corrected(page, site, tmp_path):
    page.one("#query").send_keys("a green field\n")
    page.says("#results .caption", "a green wall")
    page.one("#results .thumbnail").click()
    started = "document.querySelector('#moment video').played"
    page.wait(lambda: page.value(f"{started}.length"))
    assert 4 <= page.value(f"{started}.start(0)") < 4.1

    page.correct("#results li", "our lawn, mown")
    page.driver.refresh()
    page.says("#results .caption", "our lawn, mown")
    saved = page.download("#corrections", tmp_path)
    assert [*csv.reader(io.StringIO(saved.read_text()))] == [
        ["video", "start", "end", "caption"],
        [str(site.videos / "red-green.mp4"), "4.0", "8.0", "our lawn, mown"],
    ]
    (clip,) = load_dataset("folder", tmp_path).clips
    assert clip.video and list(clip.captions) == ["our lawn, mown"]


def test_results_that_cannot_be_played_say_why_and_fit_a_phone(page, site):
    (site.videos / "red-green.mp4").unlink()
    phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    page.one("#query").send_keys("blue\n")
    page.says("#results .where", "=<b>blue.avi")
    page.one("#results .thumbnail").click()
    page.says("#moment .note", "cannot play")
    page.wait(lambda: page.value("document.querySelector('#moment img')?.naturalWidth") == 96)
    page.one("#results li:last-child .thumbnail").click()
    page.says("#moment .note", "has been moved or changed")
    assert page.value("document.documentElement.scrollWidth") <= 320
    assert all(one.accessible_name for one in page.all("button, input") if one.is_displayed())
    page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_only_indexed_files_are_served_and_only_to_this_site(site, tmp_path):
    def get(path, method="GET", body=None, **headers):
        connection = HTTPConnection(site.address, timeout=30)
        connection.request(method, path, body, headers)
        with connection.getresponse() as reply:
            return reply.status, reply.read()

    video, url = site.videos / "red-green.mp4", "/library/scenes/2/video"
    video.with_suffix(".mp4.gz").write_bytes(gzip.compress(b"private"))
    assert get(url, **{"Accept-Encoding": "gzip"}) == (200, video.read_bytes())
    assert get(url, Range="bytes=4-7") == (206, b"ftyp")
    assert get(url, Host="another.example")[0] == 403
    assert get("/library/scenes/2/caption", "POST", '{"caption": "x"}')[0] == 400
    assert get("/library/scenes/9/video")[0] == get("/static/..%2Fpage.py")[0] == 404
    (tmp_path / "private").write_text("words")
    video.unlink()
    video.symlink_to(tmp_path / "private")
    assert get(url)[0] == get("/library/scenes/2/thumbnail")[0] == 404
