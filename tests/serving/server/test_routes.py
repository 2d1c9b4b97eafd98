"""The routes for applications. Every reply is held to the OpenAPI description."""

import errno
import json
import multiprocessing
import os
import re
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import jsonschema
import pytest
from urllib3 import encode_multipart_formdata

from serving.captioning.describer.local import LocalDescriber
from serving.captioning.describer.prefill import Answer
from serving.server import jobs as queue
from serving.server import receiving, workers
from serving.server.workers import Workers
from tests.filming import write_sound, write_video
from tests.processes import wait_until
from tests.serving.colours import Model, film
from tests.serving.site import serving
from tests.tiny_describer import write_describer

KEY = "a-key-of-some-length"
BEARER = {"Authorization": f"Bearer {KEY}"}
SCENES = [(0, 4, "a red wall"), (4, 8, "a green wall")]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("applications")
    videos = film(folder / "videos/red-green.mp4").parent
    film(videos / "green-blue.mp4")
    with serving(folder, videos, key=KEY, max_upload_mb=1, max_upload_minutes=2) as site:
        site.spec = site.send("GET", "/openapi.json").json
        site.video = film(folder / "red-green.mp4").read_bytes()
        yield site


@pytest.fixture
def site(running):
    running.reset()
    return running


@pytest.fixture
def call(site):
    def resolved(part):
        name = part.get("$ref", "").rpartition("/")[2]
        return site.spec["components"]["responses"][name] if name else part

    def checked(method, address, body=None, **headers):
        reply = site.send(method, address, body, **{**BEARER, **headers})
        paths, asked = site.spec["paths"], address.partition("?")[0]
        (path,) = (path for path in paths if re.fullmatch(re.sub("{.*?}", "[^/]+", path), asked))
        promised = resolved(paths[path][method.lower()]["responses"][str(reply.status)])
        if reply.json is not None:
            schema = promised["content"]["application/json"]["schema"]
            jsonschema.Draft202012Validator({**site.spec, **schema}).validate(reply.json)
        assert {reply.headers.get_content_type(), "*/*"} & {*promised["content"]}
        assert all(header in reply.headers for header in promised.get("headers", ()))
        return reply

    return checked


def form(*fields):
    body, kind = encode_multipart_formdata(fields)
    return {"body": body, "Content-Type": kind}


def spans(cues):
    return [(cue["start"], cue["end"], cue["text"]) for cue in cues]


def polled(call, job, condition):
    wait_until(lambda: condition(call("GET", f"/jobs/{job['id']}").json), pause=0.05)
    return call("GET", f"/jobs/{job['id']}").json


def test_the_description_lists_the_routes_and_parameters_that_there_are(site, call):
    paths = call("GET", "/openapi.json").json["paths"]
    described = {(verb.upper(), path) for path in paths for verb in {*paths[path]} - {"parameters"}}
    served = {(route.method, route.resource.canonical) for route in site.app.router.routes()}
    page = "/(static/.*|settings|session|uploads.*|v1/.*|monitoring/.*)?"
    public = {one for one in served if one[0] != "HEAD" and not re.fullmatch(page, one[1])}
    assert described == public
    parameters = [one["name"] for one in paths["/describe"]["post"]["parameters"]]
    assert call("POST", "/describe?track=scenes").json["error"].endswith(", ".join(parameters))
    tracks = site.spec["components"]["schemas"]["Track"]["enum"]
    assert call("POST", "/describe?tracks=colour").json["error"].endswith(", ".join(tracks))


def test_the_replies_about_an_index_are_as_described(site, call):
    assert call("GET", "/library").json["videos"] == 2
    entry = call("GET", "/library/videos?limit=1").json["videos"][0]
    video = f"/library/videos/{entry['id']}"
    scene = call("GET", video).json["tracks"]["scenes"][0]
    cue, edit = f"/library/cues/{scene['id']}", {"text": "a lawn", "expected": scene["text"]}
    assert call("POST", cue, edit).json["original"] == "a green wall"
    assert call("POST", cue, {**edit, "text": "a field"}).status == 409
    assert call("POST", f"{cue}/undo", {"expected": "a field"}).status == 409
    caption = {"caption": "a field", "expected": "a hedge"}
    assert call("POST", f"/library/scenes/{scene['id']}/caption", caption).status == 409
    assert call("GET", "/library/search?q=lawn").json["moments"][0]["caption"] == "a lawn"
    moments = [{"video": entry["id"], "start": 0, "end": 4, "text": "a green wall"}]
    assert call("POST", "/library/moments", {"moments": moments}).json["moments"][0]["text"] == (
        "a lawn"
    )
    assert b"TITLE" in call("POST", "/library/export", {"moments": moments, "format": "edl"}).body
    assert b"a lawn" in call("GET", "/library/corrections.csv").body
    assert b"a lawn" in call("GET", f"{video}/export?format=csv&track=scenes").body
    assert call("GET", f"{video}/thumbnail").status == call("GET", f"{video}/file").status == 200
    assert call("GET", "/library/videos/99/file").status == 404
    assert call("GET", f"{video}/export?format=srt").status == 400
    assert call("POST", f"{cue}/undo", {}).json == scene


def test_a_saved_transcript_gives_a_persons_text_word_for_word(site):
    made = {"scenes": "a slide with text", "descriptions": "A slide.", "speech": "Um."}
    tracks = {name: [{"start": 0, "end": 4, "text": text}] for name, text in made.items()}
    edits = {
        "scenes/0": ["a slide about tides"],
        "descriptions/0": ["Ana points"],
        "speech/0": [""],
    }
    upload = {"name": "a.mp4", "duration": 4, "tracks": tracks, "edits": edits}
    site.send("PUT", "/uploads/tides", upload, **BEARER)
    saved = site.send("GET", "/uploads/tides/export?format=text", **BEARER).body.decode()
    assert "a slide about tides" in saved and "Ana points" in saved and "Um." not in saved


def test_a_search_keeps_to_one_video(site, call):
    def found(within=""):
        reply = call("GET", f"/library/search?q=green&only_fitting=true{within}")
        return {moment["video_id"] for moment in reply.json["moments"]}

    assert found() == {1, 2} and found("&video=2") == {2}
    assert call("GET", "/library/search?q=green&video=two").status == 400


@pytest.mark.slow
def test_a_video_gives_the_same_tracks_raw_and_in_a_form(site, call):
    raw = call("POST", f"/describe?name={quote('é 红.mp4')}&tracks=shots,scenes", site.video).json
    assert raw["video"] == "é 红.mp4" and raw["duration"] == 8
    assert raw["caption"]["text"] == "a red wall" and list(raw["tracks"]) == ["shots", "scenes"]
    assert spans(raw["tracks"]["scenes"]) == SCENES
    fields = ("tracks", "scenes"), ("video", ("é 红.mp4", site.video)), ("tracks", "shots")
    assert call("POST", "/describe", **form(*fields)).json == raw
    assert call("POST", "/describe?tracks=", site.video).json["tracks"] == {}


def test_a_track_that_cannot_be_made_is_left_out_unless_it_was_named(site, call):
    result = call("POST", "/describe?thumbnails=true", site.video).json
    assert list(result["tracks"]) == ["shots", "scenes", "speech", "chapters", "descriptions"]
    assert list(result["left_out"]) == ["text"] and "[text]" in result["left_out"]["text"]
    assert all(cue["thumbnail"].startswith("data:image/jpeg") for cue in result["tracks"]["scenes"])
    refused = call("POST", "/describe?tracks=text", site.video)
    assert refused.status == 400 and "pip install" in refused.json["error"]


def test_a_sound_file_has_no_caption_and_no_scenes(call, tmp_path):
    result = call("POST", "/describe?tracks=scenes", write_sound(tmp_path / "a.m4a").read_bytes())
    assert result.json["caption"] is None and result.json["tracks"] == {"scenes": []}


def test_an_export_without_the_boundaries_signature_gives_the_same_scenes(site, call):
    site.model.has_boundaries = False
    result = call("POST", "/describe?tracks=scenes", site.video).json
    assert spans(result["tracks"]["scenes"]) == SCENES


def test_a_job_is_polled_to_its_result(site, call):
    started = call("POST", "/jobs?tracks=scenes", site.video)
    assert started.status == 202 and started.headers["Location"] == f"jobs/{started.json['id']}"
    job = polled(call, started.json, lambda job: job["state"] == "done")
    assert job["made"] == ["scenes"] and spans(job["result"]["tracks"]["scenes"]) == SCENES
    assert call("DELETE", f"/jobs/{job['id']}").json == job
    failed = polled(call, call("POST", "/jobs?name=a.mp4", b"words").json, lambda job: job["error"])
    assert failed["state"] == "failed" and failed["error"].startswith("a.mp4: not a video")
    assert call("GET", "/jobs/none").status == call("DELETE", "/jobs/none").status == 404


@pytest.mark.slow
def test_jobs_queue_up_to_a_limit_and_cancelling_kills_their_work(site, call, monkeypatch):
    monkeypatch.setattr(queue, "MOST_UNFINISHED", 3)
    site.windows_allowed = 0
    jobs = [call("POST", "/jobs", site.video).json for _ in range(3)]
    for job in jobs[:2]:
        assert polled(call, job, lambda job: job["progress"])["result"] is None
    assert call("GET", f"/jobs/{jobs[2]['id']}").json["state"] == "queued"
    assert call("GET", f"/jobs/{jobs[0]['id']}?partial=true").json["result"]["duration"] == 8
    assert call("POST", "/jobs", site.video).status == 503
    assert call("GET", "/health").json == {"status": "ok", "version": 1, "jobs": 3}
    assert {call("DELETE", f"/jobs/{job['id']}").json["state"] for job in jobs[::-1]} == {
        "cancelled"
    }
    assert not multiprocessing.active_children() and call("GET", "/health").json["jobs"] == 0


def test_hanging_up_cancels_and_a_worker_that_dies_fails_only_its_job(site, call):
    site.windows_allowed = 0
    head = f"POST /describe HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
    with socket.create_connection(("127.0.0.1", site.address.split(":")[1])) as connection:
        connection.sendall(f"{head}Content-Length: {len(site.video)}\r\n\r\n".encode() + site.video)
        wait_until(multiprocessing.active_children)
    wait_until(lambda: not call("GET", "/health").json["jobs"], pause=0.05)
    assert not multiprocessing.active_children()

    job = call("POST", "/jobs?name=a.mp4", site.video).json
    wait_until(multiprocessing.active_children)
    multiprocessing.active_children()[0].kill()
    assert "failed on a.mp4" in polled(call, job, lambda job: job["error"])["error"]


def test_cancelled_jobs_leave_no_descriptor_open(site, call):
    def descriptors_after_a_cancel():
        job = call("POST", "/jobs", site.video).json
        wait_until(multiprocessing.active_children)
        call("DELETE", f"/jobs/{job['id']}")
        return sum(Path(f"/dev/fd/{n}").is_fifo() for n in os.listdir("/dev/fd"))

    site.windows_allowed = 0
    counts = [descriptors_after_a_cancel() for _ in range(4)]
    assert counts[-1] <= counts[1]  # The first two may each take a worker that was idle.


def test_a_server_without_descriptors_fails_the_job_and_its_health_check(site, call, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    monkeypatch.setattr(Workers, "_take", refuse)
    job = polled(call, call("POST", "/jobs", site.video).json, lambda job: job["error"])
    assert job["state"] == "failed" and "Too many open files" in job["error"]
    monkeypatch.setattr(os, "pipe", refuse)
    assert call("GET", "/health").status == 503


@pytest.mark.parametrize("kind", ["video/mp4", "multipart/form-data; boundary=x"])
def test_a_stalled_upload_loses_its_place(site, call, monkeypatch, kind):
    monkeypatch.setattr(receiving, "_STALL_SECONDS", 0.1)
    reply = call("POST", "/jobs", b"--x\r\n", **{"Content-Length": "99999", "Content-Type": kind})
    assert reply.status == 408 and call("GET", "/health").json["jobs"] == 0


def test_only_a_killed_servers_uploads_are_swept(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with workers.scratch_folder() as in_use:
        shutil.copytree(in_use, abandoned := in_use.with_name(f"{in_use.name}-unlocked"))
        (abandoned / "upload").touch()
        (others := tmp_path / "cutline-notes").mkdir()
        workers.remove_abandoned_folders()
        assert {*tmp_path.iterdir()} == {in_use, others}
    assert [*tmp_path.iterdir()] == [others]


@pytest.mark.slow
def test_bad_requests_are_refused_in_a_sentence(site, call, tmp_path):
    def refusal(status, address="/describe?name=a.mp4", body=site.video, **headers):
        reply = call("POST", address, body, **headers)
        assert reply.status == status and "/tmp" not in reply.json["error"]
        return reply.json["error"]

    video, long = ("video", ("a.mp4", site.video)), write_video(tmp_path / "a.mp4", 121, rate=1)
    assert "missing or empty" in refusal(400, body=b"")
    assert "missing or empty" in refusal(400, **form(("tracks", "scenes")))
    assert "two files" in refusal(400, **form(video, video))
    assert "cannot be read" in refusal(400, **{"Content-Type": "multipart/form-data; boundary=x"})
    assert "2001 characters" in refusal(400, f"/describe?question={quote('红' * 2001)}")
    assert "not a language" in refusal(400, "/describe?language=xyzzy")
    assert "a.mp4: over 2 minutes" in refusal(400, body=long.read_bytes())
    assert "a.mp4: over 1 MB" in refusal(413, **{"Content-Length": str(2 << 30)})
    assert "over 1 MB" in refusal(413, **form(("video", ("a.mp4", bytes((1 << 20) + 1)))))
    assert "Another site" in refusal(403, Origin="http://localhost:1")
    site.model = None
    assert "Try again" in refusal(500)


@pytest.mark.slow
def test_the_timeline_route_still_answers_whole_and_in_lines(site):
    headers = {**BEARER, "Content-Type": "application/octet-stream"}
    whole = site.send("POST", "/timeline", site.video, **headers).json
    assert [(p["start"], p["end"], p["caption"]) for p in whole["segments"]] == SCENES
    lines = site.send(
        "POST", "/timeline?name=a", site.video, Accept="application/x-ndjson", **headers
    )
    first, *_, last = map(json.loads, lines.body.splitlines())
    assert first == {"progress": 0} and last["result"]["vtt"] == whole["vtt"]
    assert last["result"]["csv"].splitlines()[-1] == "a,4.0,8.0,a green wall"
    site.model = Model(timeline_rate=None)
    (part,) = site.send("POST", "/timeline", site.video, **headers).json["segments"]
    assert (part["start"], part["end"]) == (0, 8)


def test_a_video_that_is_posted_to_predict_gets_advice(site):
    for body in {"body": site.video}, form(("video", ("a.mp4", site.video))), form(("a", "b")):
        reply = site.send("POST", "/v1/models/cutline:predict", **body, **BEARER)
        assert reply.status == 400 and "POST /describe" in reply.json["error"]


def test_only_the_page_itself_health_and_the_description_need_no_key(site, call):
    wrong = {"Authorization": "Bearer another-key"}
    answering = {
        route.resource.canonical
        for route in site.app.router.routes()
        for headers in ({}, wrong)
        for path in [re.sub("{.*?}", "1", route.resource.canonical)]
        if site.send(route.method.replace("*", "GET"), path, **headers).status != 401
    }
    assert answering == {"/", "/static/{name}", "/session", "/health", "/openapi.json"}
    assert call("POST", "/describe", site.video, **wrong).status == 401
    assert site.send("POST", "/session", {"key": "another-key"}).status == 401
    cookie = site.send("POST", "/session", {"key": KEY}).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie and KEY not in cookie
    assert site.send("GET", "/settings", Cookie=cookie.partition(";")[0]).status == 200


@pytest.mark.slow
def test_each_request_has_its_own_question_for_the_describer(site, tmp_path, monkeypatch):
    """In this process, where the describer's network can be stood in for."""

    def ask(describer, _):
        answer = Answer(f"{describer.name} on {describer._question.text}", -1)
        return None, [answer]

    async def here(_, task, name, on_report):
        task(SimpleNamespace(predict=Model().predict, report=on_report, report_count=None))

    monkeypatch.setattr(LocalDescriber, "_ask", ask)
    monkeypatch.setattr(Workers, "run", here)
    monkeypatch.setitem(vars(site.options), "describer", str(write_describer(tmp_path / "tiny")))
    for question in "Who is there?", "什么颜色":
        sent = form(("question", question), ("video", ("a.mp4", site.video)))
        result = site.send("POST", "/describe", **sent, **BEARER).json
        assert result["answer"]["text"].endswith(f"tiny on {question}")
        assert result["evidence"][0]["track"] == "scenes"
        assert result["caption"] is None and result["tracks"] == {}
