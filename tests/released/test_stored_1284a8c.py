"""Whatever commit 1284a8c stored still opens, whole. make_1284a8c.py made the files."""

import json
import sqlite3
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

from cutline import describe, load, search
from pipeline.errors import CutlineError
from serving.library.searching import Catalogue
from serving.server.background import BackgroundServer
from trainer import storage
from trainer.job import settings
from trainer.job.request import Request

INDEX = Path("index")


@pytest.fixture(autouse=True)
def expected(tmp_path, unpack):
    """Unpacks the files into the current folder, as if they had been made there."""
    unpack("1284a8c")

    found = json.loads(Path("expected.json").read_text())
    with closing(sqlite3.connect(INDEX / "cutline-index.sqlite")) as index, index:
        moved = "UPDATE files SET path = CAST(replace(path, ?, ?) AS BLOB)"
        index.execute(moved, [found["folder"], str(tmp_path.resolve())])
    return found


def texts(catalogue):
    """By file and track, each cue's times, text, and the model's text under an edit."""
    return {
        video.path.name: {
            name: [[cue.start, cue.end, cue.text, cue.original] for cue in cues]
            for name, cues in catalogue.tracks(video.id).items()
        }
        for video in catalogue.videos()
    }


def corrections(catalogue):
    return sorted([video.name, *rest] for video, *rest in catalogue.corrections())


def test_the_index_has_every_cue_and_edit(expected):
    fields = "start", "end", "text", "original"
    stored = {
        file: {name: [[cue[f] for f in fields] for cue in cues] for name, cues in tracks.items()}
        for file, tracks in expected["tracks"].items()
    }
    with Catalogue(INDEX) as catalogue:
        assert texts(catalogue) == stored
        assert corrections(catalogue) == expected["corrections"]
        edited = expected["tracks"]["talk.mp4"]["speech"][0]
        assert catalogue.undo(edited["id"]).text == "The ferry is late again."
    assert {row[-1] for row in expected["corrections"]} == {"Zoë's kite", "a lost marble"}


@pytest.mark.slow
def test_edits_are_found_and_outlive_indexing_again(siglip, cutline, expected):
    assert search("catamaran", index=INDEX)[0].quote == "The catamaran is late again."
    assert cutline("index", "videos", "--index", INDEX).status == 0
    for query, file in ("catamaran", "talk"), ("lodz", "talk"), ("ought to retreat", "slides"):
        best = search(query, index=INDEX)[0]
        assert best.fits and best.video.stem == file, query
    with Catalogue(INDEX) as catalogue:
        assert corrections(catalogue) == expected["corrections"]


@pytest.mark.slow
def test_the_journal_alone_brings_the_edits_back(siglip, cutline):
    (INDEX / "cutline-index.sqlite").unlink()
    assert cutline("index", "videos", "--index", INDEX).status == 0
    with Catalogue(INDEX) as catalogue:
        cues = [cue for video in texts(catalogue).values() for t in video.values() for cue in t]
        assert "a lost marble" in [row[-1] for row in corrections(catalogue)]
    edits = {text for _, _, text, original in cues if original is not None}
    assert edits == {"Zoë's kite", "The catamaran is late again.", "We ought to retreat."}


def test_stored_tracks_are_read_or_made_again(capsys):
    said = describe("videos/talk.mp4", "speech").tracks["speech"]
    assert [cue.text for cue in said] == ["The ferry is late again.", "Then we will walk to Łódź."]
    assert "damaged" not in capsys.readouterr().err


@pytest.mark.slow
def test_every_documented_route_answers(siglip, expected):
    def status(route, body):
        method, path = route.split()
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} if data else {}
        request = urllib.request.Request(server.url + path, data, headers, method=method)
        try:
            with urllib.request.urlopen(request) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.read().decode()

    with Catalogue(INDEX) as catalogue:
        video = next(one.id for one in catalogue.videos() if one.path.stem == "talk")
    scene = expected["tracks"]["talk.mp4"]["scenes"][0]
    moments = [{"video": video, "start": 0, "end": 1, "text": "a kite"}]
    tracks = {"speech": [{"start": 0, "end": 1, "text": "Hello."}]}
    reading = [
        *("/health", "/openapi.json", "/monitoring/prometheus/metrics", "/library"),
        *("/library/corrections.csv", "/library/videos?offset=1&limit=1"),
        "/library/search?q=kite&only_fitting=true",
        *(f"/library/videos/{video}{part}" for part in ("", "/file", "/thumbnail?time=1")),
        *(f"/library/scenes/{scene['id']}/{part}" for part in ("video", "thumbnail")),
    ]
    routes = {f"GET {path}": None for path in reading} | {
        f"POST /library/cues/{scene['id']}": {"text": "a plum", "expected": scene["text"]},
        f"POST /library/cues/{scene['id']}/undo": {},
        f"POST /library/scenes/{scene['id']}/caption": {"caption": "a pear"},
        "POST /library/export": {"format": "csv", "handles": 0, "moments": moments},
        "POST /render": {"format": "srt", "video": "a.mp4", "duration": 1, "tracks": tracks},
    }
    with BackgroundServer("--index", str(INDEX)) as server:
        answers = {route: status(route, body) for route, body in routes.items()}
    assert answers == dict.fromkeys(routes, 200)


@pytest.mark.slow
def test_a_fine_tuned_job_says_the_same_and_resumes(cutline, no_java, expected):
    said = list(load("tuned").caption_many(sorted(Path("shapes/videos").glob("test-*"))))
    assert [one.score for one in said] == pytest.approx([s for _, s in expected["tuned"]], abs=1e-2)
    flags = ("--init-from=hybrid", "--learning-rate=0.01", "--epochs=3", "--job-dir=tuned")
    result = cutline("train", "--dataset=shapes", "--data-dir=shapes", "--no-export", *flags)
    assert result.status == 0 and "Resuming after epoch 2" in result.err, result
    last = json.loads(Path("tuned/log.jsonl").read_text().splitlines()[-1])
    assert last["val_loss"] == pytest.approx(expected["val_loss"], rel=1e-3)


def test_a_job_that_began_from_the_packaged_model_goes_on_after_the_lexicon_changed():
    (job := Path("from-packaged")).mkdir()
    request = Request(dataset="shapes", init_from=Path("packaged"), job_dir=job)
    today = settings.of(request, recipe := request.resolved())
    settings.record(job, today | {"init_from": "f139161d3ef6f9a05ada"}, recipe, {})
    (job / "checkpoints/00001").mkdir(parents=True)
    settings.check(job, today)
    with pytest.raises(CutlineError, match="init_from"):
        settings.check(job, today | {"init_from": "another"})


def test_a_job_of_any_recipe_goes_on_with_that_recipe(expected):
    job = Path("job")
    (job / storage.CHECKPOINTS / "00001").mkdir(parents=True)
    for name, old in expected["settings"].items():
        settings.FORMAT.write_file(job / "job.json", {"settings": old})
        request = Request("msvd", recipe=name, job_dir=job)
        base = settings.recipe_to_resume(job, request, request.base_recipe())
        chosen = settings.of(request, request.resolved(base))
        assert {key: chosen[key] for key in old} == old
        settings.check(job, chosen)
