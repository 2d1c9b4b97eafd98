"""A describer on an OpenAI-style server, against one that the test runs on this machine."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from PIL import Image

import cutline as api
from serving.captioning.endpoint import KEY_VARIABLE, Endpoint
from tests.filming import picture, write_video
from tests.serving import colours, site
from tests.serving.counter import Counter

KEY = "sk-a-secret-key"


def answer(content="A dog runs.", finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 700, "completion_tokens": 5}}


def failure(status, message):
    return status, {"error": {"message": message}}


def parts(request, kind):
    return [part[kind] for part in request["messages"][0]["content"] if part["type"] == kind]


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Lists its `models`, answers with `reply(request)`, and keeps `requests` and `headers`."""
    state = SimpleNamespace(models=["eyes"], reply=lambda _: answer(), requests=[], headers=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"data": [{"id": name} for name in state.models]})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(request)
            self.answer(*state.reply(request))

        def answer(self, status, body):
            state.headers.append({name.lower(): value for name, value in self.headers.items()})
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status if self.path.startswith("/v1/") else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.send_header("Location", "/v1/elsewhere")
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    finder = Counter()
    for module in "engine", "describer.remote":
        monkeypatch.setattr(f"serving.captioning.{module}.packaged_model", lambda: finder)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{running.server_port}/v1"
        yield state
        running.shutdown()


@pytest.fixture
def video(tmp_path):
    (tmp_path / "videos").mkdir()
    return write_video(tmp_path / "videos/a.mp4")


@pytest.fixture
def film(tmp_path, monkeypatch):
    """Five scenes of three seconds, with subtitles in the second, and no screen text."""
    monkeypatch.setattr("tracks.text.maker.ReadingMaker.provenance", lambda *_: {})
    monkeypatch.setattr("tracks.text.maker.ReadingMaker.make", lambda *_: iter(()))
    (tmp_path / "film.srt").write_text('1\n00:00:04,000 --> 00:00:05,000\nRun, "Rex"!\n')
    return write_video(tmp_path / "film.mp4", 120, draw=lambda n, *s: picture(n // 24 * 7, *s))


@pytest.fixture
def caption(cutline, server, video):
    return lambda *flags: cutline("caption", video, "--describer", server.url, *flags)


@pytest.mark.slow
def test_it_gets_undistorted_frames_with_their_times_and_reports_its_tokens(caption, server):
    result = caption("--format=json")
    assert (json.loads(result.out)["caption"], json.loads(result.out)["confidence"]) == (
        "A dog runs.",
        None,
    )
    assert result.err == "eyes: 1 request, 700 tokens in and 5 out\n"
    (request,) = server.requests
    jpegs = [base64.b64decode(one["url"].partition(",")[2]) for one in parts(request, "image_url")]
    assert [Image.open(io.BytesIO(one)).size for one in jpegs] == [(96, 64)] * 4
    times = parts(request, "text")[:-1]
    assert request["model"] == "eyes" and len(times) == 4 and times == sorted(times)
    assert all(time.startswith("Frame at 00:00:0") for time in times)


@pytest.mark.parametrize("refuses", [False, True])
def test_a_chapter_is_summed_up_unless_the_model_refuses(server, film, refuses):
    film.with_suffix(".srt").write_text(f"1\n00:00:01,000 --> 00:00:14,000\n{'Bees fly. ' * 40}\n")

    def reply(request):
        text = request["messages"][0]["content"]
        if not isinstance(text, str):
            return answer()
        assert "Bees fly. " * 39 in text
        return answer(None, refusal="no") if refuses else answer("Of <b>bees</b>.")

    server.reply = reply
    description = api.describe(film, "chapters", describer=server.url)
    (chapter,) = description.as_json()["tracks"]["chapters"]
    assert chapter.get("summary") == (None if refuses else "Of <b>bees</b>.")
    for format, text in ("text", "<b>bees"), ("markdown", "\\<b\\>bees"), ("html", "&lt;b&gt;bees"):
        assert (text in description.transcript(format)) != refuses


def test_a_scene_is_told_with_its_speech_the_scenes_before_and_the_context(server, film):
    model = api.load(describer=server.url, context="Rex is a collie.")
    for _ in range(2):
        scenes = api.describe(film, "scenes", model=model).tracks["scenes"]
    assert [cue.text for cue in scenes] == ["A dog runs."] * 5 and len(server.requests) == 5
    by_time = sorted(server.requests, key=lambda request: parts(request, "text")[1])
    notes = [parts(request, "text")[0] for request in by_time]
    assert all("Rex is a collie." in note for note in notes)
    assert ["A dog runs." in note for note in notes] == [False, True, True, True, True]
    assert [r'"Run, \"Rex\"!"' in note for note in notes] == [False, True, False, False, False]


def test_requests_run_side_by_side_and_keep_their_order(cutline, server, film):
    together = threading.Barrier(4)

    def reply(request):
        time = next(text for text in parts(request, "text") if text.startswith("Frame"))
        if 1 < len(server.requests) < 6:
            together.wait(60)
        return answer(time[15:17])

    server.reply = reply
    result = cutline("caption", film, "--timeline", "--describer", server.url)
    seconds = [int(line.split("\t")[2]) for line in result.out.splitlines()]
    assert [second // 3 for second in seconds] == [0, 1, 2, 3, 4]
    assert "5 requests, 3,500 tokens in and 25 out" in result.err


@pytest.mark.parametrize(
    "reply",
    [
        answer("<think>Is it a cat?</think>\n\nA dog runs."),
        answer("It may be a cat.\n</think>A dog runs."),
        answer("A dog runs.", reasoning_content="Is it a cat?"),
        answer(
            [{"type": "thinking", "thinking": "A cat?"}, {"type": "text", "text": "A dog runs."}]
        ),
        answer("A dog runs. It has a", "length"),
        answer('"A dog\nruns."'),
    ],
)
def test_only_the_answer_is_kept(caption, server, reply):
    server.reply = lambda _: reply
    assert caption().out == "A dog runs.\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (answer(None, refusal="Not this."), "a.mp4: eyes refused: Not this."),
        (answer("I'm sorry, but I can't help with that."), "eyes refused: I'm sorry"),
        (answer("As a language model, I cannot see pictures."), "eyes refused"),
        (answer("A", "content_filter"), "its content filter"),
        (answer(" "), "an empty answer"),
        (answer("<think>A dog. Or a", "length"), "cut off"),
        (answer("A dog that", "length"), "cut off"),
        (failure(400, "this model does not support image input"), "does eyes take pictures?"),
        (failure(500, "image input is not supported"), "500 (image input is not supported)"),
        (failure(404, "no such model"), "check --describer-model"),
        (failure(401, "who?"), f"wants a key; put its key in {KEY_VARIABLE}"),
        (failure(307, ""), "redirects"),
        ((200, "<html>"), "does not answer as an OpenAI-style server"),
        ((200, {"choices": []}), "does not answer as an OpenAI-style server"),
    ],
)
def test_a_failure_is_explained_and_not_kept(caption, server, tmp_path, reply, words):
    server.reply = lambda _: reply
    caption("--output", tmp_path / "out.txt").refused(words)
    server.reply = lambda _: answer('A sign says "I can help".')
    assert caption("--output", tmp_path / "out.txt").status == 0
    assert (tmp_path / "out.txt").read_text() == 'A sign says "I can help".\n'


def test_one_refused_scene_gets_the_packaged_models_caption(cutline, server, film):
    def reply(request):
        is_second = any("Frame at 00:00:04" in text for text in parts(request, "text"))
        return answer(None, refusal="No.") if is_second else answer()

    server.reply = reply
    result = cutline("caption", film, "--timeline", "--describer", server.url)
    said = [line.split("\t")[2] for line in result.out.splitlines()]
    assert said == ["A dog runs.", "7", *["A dog runs."] * 3]
    assert "film.mp4 at 00:00:03.000: eyes refused: No.; the packaged model" in result.err


def test_a_busy_server_is_tried_again(caption, server):
    replies = iter([failure(429, "slow down"), failure(503, "loading"), answer()])
    server.reply = lambda _: next(replies)
    assert caption().out == "A dog runs.\n"


def test_a_request_is_fitted_to_what_the_server_takes(caption, server):
    def reply(request):
        if "max_tokens" in request:
            return failure(400, "Unsupported parameter: 'max_tokens'")
        is_one = len(parts(request, "image_url")) == 1
        return answer() if is_one else failure(400, "At most 1 image(s) may be provided")

    server.reply = reply
    assert caption().out == "A dog runs.\n" and "temperature" in server.requests[-1]


def test_one_of_several_models_must_be_named(caption, server):
    server.models = ["b", "a"]
    caption().refused("has a, b; name one with --describer-model")
    assert caption("--describer-model=b").status == 0 and server.requests[0]["model"] == "b"


def test_only_the_describers_key_is_sent_and_it_is_never_shown_or_stored(
    caption, server, monkeypatch, tmp_path, caplog
):
    for name in "OPENAI_API_KEY", "OPENAI_ORG_ID":
        monkeypatch.setenv(name, "another")
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))  # It would answer 404.
    monkeypatch.setenv("no_proxy", "")
    assert caption().status == 0 and "authorization" not in server.headers[-1]
    assert "another" not in str(server.headers)
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    caplog.set_level("DEBUG")
    assert caption("--sidecar").status == 0
    assert server.headers[-1]["authorization"] == f"Bearer {KEY}"
    server.reply = lambda _: failure(429, f"{KEY} is over its quota")
    caption().refused("[key] is over its quota")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY not in caplog.text and not any(KEY.encode() in f.read_bytes() for f in files)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (f"http://me:{KEY}@localhost/v1", "has a password"),
        (f"http://localhost/v1?key={KEY}", "or a query"),
        ("http://localhost:port/v1", "not an address"),
        ("http://models.invalid/v1", "in clear"),
    ],
)
def test_an_address_that_would_expose_the_key_is_refused_unsent(monkeypatch, url, words):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with pytest.raises(api.CutlineError, match=words) as caught:
        Endpoint(url)
    assert KEY not in str(caught.value)


def test_label_credits_the_servers_model(cutline, server, video, tmp_path):
    server.reply = lambda request: answer("A dog." if request["temperature"] else "A dog runs.")
    cutline("label", video.parent, "--output", tmp_path / "c.csv", "--describer", server.url)
    rows = (tmp_path / "c.csv").read_text().splitlines()[1:]
    assert rows == ["a.mp4,,,A dog runs.,model:eyes", "a.mp4,,,A dog.,model:eyes"]


def test_an_index_is_captioned_again_only_by_another_model(cutline, server, tmp_path, monkeypatch):
    finder = colours.Model()
    monkeypatch.setattr("serving.captioning.engine.packaged_model", lambda: finder)
    monkeypatch.setattr("serving.library.pictures.fetch_for_searching", lambda: None)
    monkeypatch.setattr("serving.library.pictures.picture_text", lambda _: colours.Towers())
    monkeypatch.setattr("tracks.text.maker.ReadingMaker.provenance", lambda *_: {})
    monkeypatch.setattr("tracks.text.maker.ReadingMaker.make", lambda *_: iter(()))
    videos, index = colours.film(tmp_path / "videos/red-green.mp4").parent, tmp_path / "index"
    server.reply = lambda request: answer(f"Seen by {request['model']}.")
    for name in "aab":
        flags = "--describer", server.url, "--describer-model", name
        assert cutline("index", videos, "--index", index, "--track=scenes", *flags).status == 0
        assert api.search("red", index)[0].caption == f"Seen by {name}."
    assert [request["model"] for request in server.requests] == [*"aabb"]


@pytest.mark.slow
def test_a_server_has_it_caption_an_upload(server, video, tmp_path):
    with site.serving(tmp_path, describer=server.url, describer_model="b") as running:
        headers = {"Content-Type": "application/octet-stream"}
        reply = running.send("POST", "/describe?tracks=shots", video.read_bytes(), **headers)
    assert reply.json["caption"] == {"text": "A dog runs.", "confidence": None}
    assert [request["model"] for request in server.requests] == ["b"]


def test_a_text_alone_can_be_asked(server):
    server.reply = lambda request: answer(request["messages"][0]["content"].upper())
    assert Endpoint(server.url + "/").complete("why?", system="be brief") == "BE BRIEF\n\nWHY?"
