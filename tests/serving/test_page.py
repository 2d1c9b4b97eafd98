import shutil

from selenium.webdriver.support.ui import WebDriverWait

import cutline
from tests.browser import chromium
from tests.conftest import unavailable
from tests.serving.test_server import embedded_only  # noqa: F401


def test_a_dropped_video_gets_subtitles_and_a_timeline(server, job, clips, tmp_path):
    if not shutil.which("chromium") or not shutil.which("chromedriver"):
        unavailable("needs chromium and chromedriver")
    video = shutil.copy(clips[0], tmp_path / "<img src=x onerror=alert(1)>.mp4")
    (tmp_path / "notes.mp4").write_text("words")
    expected = [str(part.caption) for part in cutline.load(job()).timeline(video).segments]
    with chromium() as page:
        page.get(server.url)
        page.find_element("id", "file").send_keys(str(video))
        cues = "return [...document.querySelector('track')?.track.cues ?? []].map(cue => cue.text)"
        assert WebDriverWait(page, 60).until(lambda _: page.execute_script(cues)) == expected
        assert len(page.find_elements("css selector", "#timeline button")) == len(expected)
        assert "<img src=x" in page.find_element("id", "status").text
        assert not page.find_elements("tag name", "img")
        fetched = page.execute_script(
            "return performance.getEntriesByType('resource').map(r => r.name)"
        )
        assert all(server.url in name for name in fetched)

        page.find_element("id", "file").send_keys(str(tmp_path / "notes.mp4"))
        status = page.find_element("id", "status")
        WebDriverWait(page, 60).until(lambda _: status.text.startswith("notes.mp4: not a video"))
