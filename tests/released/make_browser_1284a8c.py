"""Wrote 1284a8c/browser.json: what that release's page kept in a browser.

Run it with a checkout of that release first on the path: python THIS_FILE FOLDER TARGET
"""

import json
import sys
from importlib import import_module
from pathlib import Path

SAID = "1\n00:00:01,000 --> 00:00:03,000\nGood morning\n\n"
SAID += "2\n00:00:04,000 --> 00:00:08,000\nMow the lawn\n"  # As long as the second scene.
_STORED = """new Promise(done => indexedDB.open("cutline").onsuccess = ({target: {result}}) => {
    const all = result.transaction("uploads").objectStore("uploads").getAll();
    all.onsuccess = () => done({version: result.version, stores: [...result.objectStoreNames],
        uploads: all.result, localStorage: {...localStorage}});
})"""


def main(folder: Path, target: Path) -> None:
    names = "browser", "serving.colours", "serving.page", "serving.site"
    browsers, colours, pages, sites = (import_module(f"tests.{name}") for name in names)
    video = colours.film(folder / "videos/red-green.mp4")
    video.with_suffix(".srt").write_text(SAID)
    with sites.serving(folder, video.parent) as site, browsers.chromium() as driver:
        page = pages.Page(driver, f"http://{site.address}").open("?video=1")
        page.click(".cue .plus")
        page.click("#tab-transcript")
        page.click(".cue:last-child .plus")
        page.open("?view=moments").shows("red")
        page.value("void Object.assign(document.querySelector('#end'), {value: 3}).onchange()")
        page.one("#file").send_keys(str(video))
        page.says("#status", "Finished")
        page.edit(".cue:last-child", "a lawn")
        page.edit(".cue:last-child", "Zoë's lawn")
        target.write_text(json.dumps(page.value(_STORED), indent=1) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
