"""Whatever commit 8590f1e stored still opens, whole. make_8590f1e.py made the files."""

import csv
import json
import sqlite3
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

from cutline import connect, load, search
from serving.library.searching import Catalogue
from serving.server.background import BackgroundServer
from tests.tiny_describer import write_describer

VIDEOS = [Path("videos", name) for name in ("a.mp4", "day 2/café.mp4", "numbers.mp4")]


@pytest.fixture(autouse=True)
def expected(tmp_path, unpack):
    """Unpacks the files into the current folder, as if they had been made there."""
    unpack("8590f1e")

    text = Path("expected.json").read_text()
    old, here = json.loads(text)["folder"], str(tmp_path.resolve())
    with closing(sqlite3.connect("cache/index/cutline-index.sqlite")) as index, index:
        moved = "UPDATE files SET path = CAST(replace(path, ?, ?) AS BLOB)"
        index.execute(moved, [old, here])
    Path("corrections.csv").write_text(Path("corrections.csv").read_text().replace(old, here))
    return json.loads(text.replace(old, here))


def assert_says(model, expected, tolerance):
    said = list(model.caption_many(VIDEOS))
    assert said == [text for text, _ in expected]
    assert [one.score for one in said] == pytest.approx([s for _, s in expected], abs=tolerance)


def test_a_grounded_job_gives_the_same_captions(siglip, expected):
    assert_says(load("grounded"), expected["captions"], 0.1)  # Processors round 8 bits apart.


def test_a_written_file_is_still_ours(siglip, cutline):
    before = Path("captions.json").read_bytes()
    call = ("caption", "videos", "--recursive", "--job-dir=grounded", "--output=captions.json")
    assert cutline(*call, "--format=csv").status == 0  # It is replaced without --overwrite.
    assert Path("captions.json").read_bytes() != before


def test_the_index_keeps_its_scenes_and_corrections_and_watches_nothing_again(
    siglip, cutline, expected, monkeypatch
):
    found = search("Zoë's kite", top=10)
    assert found[0].caption == expected["corrections"][0][-1]
    assert sorted([str(m.video), m.start, m.end, m.scene] for m in found) == expected["scenes"]

    monkeypatch.setattr("serving.captioning.engine.LocalModel.segment", None)
    result = cutline("index", "videos", "--track=scenes")
    assert result.status == 0 and "3 unchanged" in result.out, result
    with Catalogue(None) as catalogue:
        corrections = [[str(video), *rest] for video, *rest in catalogue.corrections()]
    assert corrections == expected["corrections"]


@pytest.mark.slow
def test_the_label_file_is_gone_on_with(cutline, tmp_path):
    before, describer = Path("labels.csv").read_bytes(), write_describer(tmp_path / "tiny")
    Path("videos/new.mp4").write_bytes(Path("shapes/videos/test-0002.mp4").read_bytes())
    flags = ("--output=labels.csv", "--captions=1", "--precise", f"--describer={describer}")
    assert cutline("label", "videos", *flags).status == 0
    after = Path("labels.csv").read_bytes()
    (added,) = csv.reader([after.removeprefix(before).decode()])
    assert after.startswith(before) and (added[0], added[-1]) == ("new.mp4", "model:tiny")


def test_an_export_and_an_index_are_served_on_every_route(siglip, expected):
    def answer(path, body=None, kind="application/json"):
        request = urllib.request.Request(server.url + path, body, {"Content-Type": kind})
        with urllib.request.urlopen(request) as response:
            return response.read()

    served = ("--model-base-path", "boundary/export", "--index", "cache/index")
    with BackgroundServer(*served) as server:
        with connect(server.target) as client:
            assert_says(client, expected["served"], 1e-3)
        exported = answer("/library/corrections.csv").decode("utf-8-sig")
        assert exported.splitlines() == Path("corrections.csv").read_text().splitlines()
        counts = {"videos": 3, "scenes": 3, "corrections": 2}
        assert json.loads(answer("/library")).items() >= counts.items()
        moment = json.loads(answer("/library/search?q=apples"))["moments"][0]
        fields = {"video", "start", "end", "caption", "score", "time", "scene", "available"}
        assert moment.keys() >= {*fields, "damage"} and "apples" in moment["caption"]
        scene = f"/library/scenes/{moment['scene']}"
        assert answer(f"{scene}/video") == Path(moment["video"]).read_bytes()
        assert answer(f"{scene}/thumbnail").startswith(b"\xff\xd8")
        answer(f"{scene}/caption", json.dumps({"caption": "plums"}).encode())
        assert b"plums" in answer("/library/corrections.csv")
        assert json.loads(answer("/settings")) and answer("/static/page.css")
        timeline = answer("/timeline", VIDEOS[0].read_bytes(), "application/octet-stream")
        segments = json.loads(timeline)["segments"]
        assert segments[0]["caption"] in json.loads(timeline)["vtt"]
