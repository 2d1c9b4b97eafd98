"""Gathered moments while the index changes, and what release 1284a8c left in a browser."""

import csv
import json
import shutil
from dataclasses import replace

import pytest

import cutline
from tests.conftest import ROOT
from tests.released.make_browser_1284a8c import SAID
from tests.serving.colours import film
from tests.serving.page import VIDEO
from tests.serving.site import serving

pytestmark = pytest.mark.slow
KEPT = json.loads((ROOT / "tests/released/1284a8c/browser.json").read_text())
_RESTORE = """new Promise(done => {
    const {version, stores, uploads, localStorage: items} = arguments[0];
    Object.assign(localStorage, items);
    Object.assign(indexedDB.open("cutline", version), {
        onupgradeneeded({target}) {
            for (const name of stores) target.result.createObjectStore(name);
            for (const one of uploads) target.transaction.objectStore("uploads").put(one, one.id);
        },
        onsuccess: ({target}) => done(target.result.close()),
    });
})"""


@pytest.fixture
def site(tmp_path):
    video = film(tmp_path / "videos/red-green.mp4")
    video.with_suffix(".srt").write_text(SAID)
    with serving(tmp_path, video.parent) as site:
        site.video = video
        site.index = lambda: cutline.index(
            video.parent, tmp_path / "index", model=site.model, tracks=["speech"]
        )
        yield site


def saved_rows(page, folder):
    rows = csv.reader(page.save(folder, format="csv").read_text("utf-8-sig").splitlines())
    return [",".join(row) for row in rows][1:]


@pytest.mark.parametrize("upload_id", [KEPT["uploads"][0]["id"], "last"])
def test_what_the_release_kept_in_a_browser_is_carried_over(page, site, tmp_path, upload_id):
    site.catalogue.edit(site.catalogue.tracks(1)["speech"][1].id, "Sow the lawn")
    shutil.copy(site.video, site.videos / "a copy.mp4")
    site.index()
    page.driver.get(f"{page.url}/health")
    page.value(_RESTORE, {**KEPT, "uploads": [{**KEPT["uploads"][0], "id": upload_id}]})

    page.open("?view=moments").says("#moments", "0:03")
    assert page.texts("#moments .said") == ["a red wall", "Sow the lawn"]
    assert "Sow the lawn" in saved_rows(page, tmp_path)[1]
    assert "lawn" not in page.value("localStorage['cutline-moments']")
    page.open("?video=1&tab=transcript").one(".cue:last-child .plus[aria-pressed=true]")

    page.click("#to-uploads")
    page.click(".card a")
    page.says(".cue:last-child .said", "Zoë's lawn")
    for earlier in "a lawn", "a green wall":
        page.click(".cue:last-child .undo")
        page.says(".cue:last-child .said", earlier)
        page.driver.refresh()
    page.says(".cue:last-child .said", "a green wall")
    assert len(site.send("GET", "/uploads").json["uploads"]) == 1


def test_a_renamed_file_is_followed_and_a_missing_one_stops_no_other(page, site, tmp_path):
    gone = film(site.videos / "blue.mp4")
    site.index()
    for video in 2, 1:
        page.open(f"?video={video}").click(".cue .plus")
    site.video.rename(site.videos / "renamed.mp4")
    site.index()
    gone.unlink()
    page.open("?view=moments").says("#moments .tag", "Moved")
    (row,) = saved_rows(page, tmp_path)
    assert "renamed.mp4" in row and "blue.mp4" in page.says("#toast", "Saved all but 1 moment")


def test_a_number_that_now_means_another_video_is_refused(site):
    moment = {"video": 1, "start": 0, "end": 4, "name": "other.mp4", "text": "a red wall"}
    for evidence in {"digest": "0" * 64}, {"text": "a blue wall"}:
        body = {"format": "edl", "moments": [moment | evidence]}
        assert "not in the index" in site.send("POST", "/library/export", body).json["error"]


def test_a_shortened_quote_leads_to_its_cues(site):
    span = {"start": 1, "end": 8}
    moment = {"video": 1, **span, "text": "Good morn", "origin": {"track": "speech", **span}}
    (found,) = site.send("POST", "/library/moments", {"moments": [moment]}).json["moments"]
    assert found["text"] == "Good morning Mow the lawn" and len(found["origin"]["cues"]) == 2


def test_cues_with_equal_times_are_apart_and_the_spoken_line_is_marked(page, site, monkeypatch):
    tracks = site.catalogue.tracks(1)
    line = tracks["speech"][1]
    spans = enumerate([(4, "One"), (4, "Two"), (5, "Three")], 100)
    tracks["text"] = [replace(line, id=n, start=start, text=text) for n, (start, text) in spans]
    monkeypatch.setattr(site.catalogue, "tracks", lambda _: tracks)
    page.open("?video=1&tab=transcript&t=6").shows("green")
    assert page.value(f"{VIDEO}.currentTime") > 5
    assert page.texts(".cue[aria-current] .said") == ["Mow the lawn"]
    for button in page.all(".cue .plus")[1:4]:
        button.click()
    page.click("#to-moments")
    page.wait(lambda: page.texts("#moments .said") == ["One", "Two", "Mow the lawn"])
