"""The page as a person uses it, and the fixtures that open it."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.browser import chromium, resize
from tests.conftest import unavailable

VIDEO = "document.querySelector('video')"
_SHOWN = f"[...{VIDEO}.textTracks].find(track => track.mode === 'showing')"
SUBTITLES = f"[...{_SHOWN}?.cues ?? []].map(cue => cue.text)"
SUBTITLE = f"{_SHOWN}?.activeCues[0]?.text"
_COLOUR = f"""const pen = new OffscreenCanvas(1, 1).getContext("2d", {{willReadFrequently: true}});
    pen.drawImage({VIDEO}, 0, 0, 1, 1);
    const levels = [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3).map(level => +(level > 128));
    return {{"100": "red", "010": "green", "001": "blue", "111": "white"}}[levels.join("")];"""


class Page:
    def __init__(self, driver, url):
        self.driver, self.url = driver, url

    def open(self, address=""):
        self.driver.get(f"{self.url}/{address}")
        self.one("h1")
        return self

    def one(self, selector):
        return self.wait(lambda: self.all(selector))[0]

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def value(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        found = "[...document.querySelectorAll(arguments[0])]"
        return self.value(
            f"{found}.filter(e => e.checkVisibility()).map(e => e.textContent)", selector
        )

    def wait(self, condition):
        waiting = WebDriverWait(self.driver, 60, 0.1, [StaleElementReferenceException])
        return waiting.until(lambda _: condition())

    def says(self, selector, words):
        return self.wait(lambda: [text for text in self.texts(selector) if words in text])[0]

    def click(self, selector):
        self.wait(lambda: self.one(selector).click() or True)

    def press(self, *keys):
        self.focused.send_keys(*keys)

    @property
    def focused(self):
        return self.driver.switch_to.active_element

    def search(self, text):
        self.one("#query").clear()
        self.one("#query").send_keys(text, "\n")

    def shows(self, colour):
        """Waits until the player's own picture has that colour."""
        self.wait(lambda: self.driver.execute_script(_COLOUR) == colour)

    def edit(self, row, text):
        self.click(f"{row} .edit")
        self.press(text, "\n")
        self.wait(lambda: self.all(f"{row} .said"))

    def save(self, folder, **choices):
        """Presses Save, chooses in its dialog, and returns the file."""
        self.click("#save")
        for name, value in choices.items():
            Select(self.one(f"#{name}")).select_by_value(value)
        return self.download("dialog[open] .primary", folder)

    def download(self, selector, folder):
        behaviour = {"behavior": "allow", "downloadPath": str(folder)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        before = {*folder.iterdir()}
        self.click(selector)
        new = self.wait(
            lambda: [
                path
                for path in {*folder.iterdir()} - before
                if path.suffix != ".crdownload" and path.name[0] != "." and path.stat().st_size
            ]
        )
        return new[0]

    @contextmanager
    def in_another_tab(self):
        first, address = self.driver.current_window_handle, self.driver.current_url
        self.driver.switch_to.new_window("tab")
        self.driver.get(address)
        yield
        self.driver.close()
        self.driver.switch_to.window(first)

    def double_click(self, selector):
        ActionChains(self.driver).double_click(self.one(selector)).perform()

    def check_accessibility(self):
        """By axe-core's rules for WCAG 2.2 AA and its best practices. Nothing may stick out."""
        if not (axe := os.environ.get("CUTLINE_TEST_AXE")):
            unavailable("needs axe-core: npm install it, and name axe.min.js in CUTLINE_TEST_AXE")
        if not self.value("'axe' in window"):
            self.driver.execute_script(Path(axe).read_text())
        options = {"resultTypes": ["violations"], "preload": False}
        options["rules"] = {"target-size": {"enabled": True}}
        found = self.value("axe.run(arguments[0]).then(result => result.violations)", options)
        assert not [
            (fault["id"], fault["nodes"][0]["failureSummary"], fault["nodes"][0]["html"])
            for fault in found
        ]
        assert self.value("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium") or not shutil.which("chromedriver"):
        unavailable("needs chromium and chromedriver")
    with chromium() as driver:
        yield driver


@pytest.fixture
def page(browser, site):
    """A visitor who has not been here before. The test's module provides `site`."""
    site.reset()
    resize(browser, 1000, 700)
    yield Page(browser, f"http://{site.address}")
    errors = [line for line in browser.get_log("browser") if line["source"] == "javascript"]
    browser.execute_script("sessionStorage.clear()")
    browser.get("about:blank")
    forgotten = {
        "origin": f"http://{site.address}",
        "storageTypes": "indexeddb,local_storage,cookies",
    }
    browser.execute_cdp_cmd("Storage.clearDataForOrigin", forgotten)
    site.reset()
    for upload in site.send("GET", "/uploads").json["uploads"]:
        site.send("DELETE", f"/uploads/{upload['id']}")
    assert not errors
