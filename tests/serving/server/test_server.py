import json
import re
import shutil
import signal
import socket
import ssl
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import grpc
import numpy as np
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

import cutline as api
from cutline import cli
from preprocessing.features.contract import padded
from serving.rollout import base_path
from serving.server.background import BackgroundServer
from serving.server.client import Client
from serving.server.protocol import ServingError
from tests.processes import wait_until
from tests.serving.server.test_protocol import http

FEATURES = {"appearance": np.ones((1, 4, 24), np.float32), "appearance_count": np.int32([4])}


@pytest.fixture(autouse=True)
def embedded_only(request):
    if request.config.getoption("--target"):
        pytest.skip("these test the embedded server")


def states(server):
    found = http(f"{server.url}/v1/models/cutline")[1]["model_version_status"]
    return {int(status["version"]): status["state"] for status in found}


@pytest.mark.parametrize("flags", [[], ["--n-best=3", "--format=json"], ["--timeline"]])
def test_query_prints_what_caption_prints(cutline, server, job, local, clips, flags, monkeypatch):
    monkeypatch.setattr(api, "load", lambda *_, **__: local)
    videos = *clips[:5], "missing.mp4"
    remote = cutline("query", *videos, "--target", server.target, *flags)
    here = cutline("caption", *videos, "--job-dir", job(), *flags)
    for result in remote, here:  # Only a slow run shows its progress.
        result.err = re.sub(".* left\n", "", result.err)
    assert remote == here
    assert remote.status == 1 and remote.out.count("\n") >= 5


@pytest.mark.slow
def test_an_absent_server_is_named(cutline, clips):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{reserved.getsockname()[1]}"
        cutline("query", clips[0], "--target", target).refused(target, "no server listens")


def test_health_metrics_and_loopback(server, clips):
    assert server.target.startswith("127.0.0.1:") and "//127.0.0.1:" in server.url
    with grpc.insecure_channel(server.target) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING
    with api.connect(server.target) as client:
        client.caption(clips[0])
    page = urllib.request.urlopen(f"{server.url}/monitoring/prometheus/metrics").read().decode()
    assert 'cutline_requests_total{status="OK"}' in page and "cutline_version 1.0" in page


def test_a_busy_port_is_refused(server, base, capfd):
    port = server.target.split(":")[1]
    capfd.readouterr()
    assert cli.main(["serve", f"--model-base-path={base}", f"--port={port}"]) == 2
    err = capfd.readouterr().err
    assert err.count("\n") == 1 and "in use" in err


def loaded(server):
    return {version for version, state in states(server).items() if state != "END"}


@pytest.fixture
def served_base(server):
    """The shared server's base path. What a test publishes there is withdrawn afterwards."""
    yield server.base
    while len(base_path.versions(server.base)) > 1:
        base_path.rollback(server.base)
    wait_until(lambda: loaded(server) == {1}, pause=0.1)


def test_versions_swap_under_load_without_losing_a_request(server, served_base):
    base, seen, stop = served_base, set(), threading.Event()

    def load():
        with Client(server.target, retries=0) as client:
            for _ in range(20_000):
                seen.add(client.predict("from_features", FEATURES)[1])
                if stop.wait(0.2):
                    return

    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(load) for _ in range(3)]
        try:
            wait_until(lambda: seen)
            new = base_path.publish(base / "1", base)
            wait_until(lambda: new in seen and loaded(server) == {new}, pause=0.1)
            assert {new: "AVAILABLE", 1: "END"}.items() <= states(server).items()
            broken = shutil.copytree(base / str(new), base / "draft")
            (broken / "saved_model.pb").write_bytes(b"broken")
            broken.rename(base / str(new + 1))
            wait_until(lambda: states(server).get(new + 1) == "END", pause=0.1)
            assert states(server)[new] == "AVAILABLE"
            assert [base_path.rollback(base) for _ in range(2)] == [(new + 1, new), (new, 1)]
            wait_until(lambda: states(server)[new] == "END", pause=0.1)
            assert states(server)[1] == "AVAILABLE"
        finally:
            stop.set()
        assert [worker.result() for worker in workers] == [None] * 3 and seen == {1, new}


def test_labels_tls_and_a_key_hold_while_sigterm_drains(base, tmp_path, cutline, clips):
    authority, ca, key = trustme.CA(), tmp_path / "ca.pem", "a-key-of-some-length"
    authority.cert_pem.write_to_path(ca)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    (tmp_path / "key").write_text(f"{key}\r\n", "utf-16")  # As PowerShell writes it.
    (tmp_path / "wrong").write_text("another-key")
    base_path.publish(base / "1", base)
    flags = [f"--tls-cert={tmp_path}/cert.pem", f"--tls-key={tmp_path}/key.pem", "--label=stable=1"]
    flags += [f"--key-file={tmp_path}/key", "--batch-timeout-ms=1500"]

    def over_grpc(label):
        with Client(server.target, label=label, ca_cert=ca, key=key, retries=0) as client:
            return client.predict("from_features", FEATURES)

    def over_rest(path, body=None):
        request = urllib.request.Request(
            server.url + path, body, {"Authorization": f"Bearer {key}"}
        )
        with urllib.request.urlopen(
            request, context=ssl.create_default_context(cafile=ca)
        ) as reply:
            assert reply.status == 200
            return reply.read()

    with (
        BackgroundServer("--model-base-path", base, *flags) as server,
        ThreadPoolExecutor() as pool,
    ):
        with Client(server.target, retries=0) as client, pytest.raises(ServingError, match="TLS"):
            client.predict("from_features", FEATURES)
        query = "query", clips[0], f"--target={server.target}", f"--ca-cert={ca}"
        cutline(*query).refused("wants a key", "CUTLINE_KEY")
        cutline(*query, f"--key-file={tmp_path}/wrong").refused("refuses that key")
        trusting = grpc.ssl_channel_credentials(ca.read_bytes())
        with grpc.secure_channel(server.target, trusting) as channel:
            assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
        assert json.loads(over_rest("/v1/models/cutline"))

        newest, stable = (pool.submit(over_grpc, label) for label in (None, "stable"))
        body = json.dumps({"signature_name": "describe", "inputs": [0]}).encode()
        described = pool.submit(over_rest, "/v1/models/cutline:predict", body)
        wait_until(lambda: b"queued_videos 3.0" in over_rest("/monitoring/prometheus/metrics"), 20)
        server.process.send_signal(signal.SIGTERM)
        assert (newest.result()[1], stable.result()[1]) == (2, 1)
        assert newest.result()[0]["caption"][0] and described.result()
        assert server.process.wait(30) == 0


def test_other_scripts_survive_to_the_reply_and_a_client_follows_new_features(
    server, served_base, cutline, clips, tmp_path, no_java
):
    (tmp_path / "videos").symlink_to(clips[0].parent)
    rows = "".join(f"{clip.name};Élan नमस्ते 红色;train\r\n" for clip in clips)
    (tmp_path / "captions.csv").write_text(f"Video;Text;Split\r\n{rows}", "utf-16")
    flags = (
        "--recipe=shapes/gru-mp",
        "--max-frames=3",
        "--epochs=25",
        f"--job-dir={tmp_path / 'job'}",
    )
    assert cutline("train", "--dataset=folder", f"--data-dir={tmp_path}", *flags).status == 0
    with Client(server.target) as client:
        assert client.contract.sampling.max_frames == 12
        base_path.publish(tmp_path / "job/export/1", served_base)
        wait_until(lambda: states(server)[1] == "END", pause=0.1)
        assert client.caption(clips[0]) == "élan नमस्ते 红色"
        assert client.contract.sampling.max_frames == 3


def test_uploads_are_guarded(server, clips):
    url, binary = (
        f"{server.url}/timeline?name=mine.mp4",
        {"Content-Type": "application/octet-stream"},
    )
    status, body = http(url, f"ffconcat version 1.0\nfile {clips[0]}\n".encode(), **binary)
    assert status == 400 and body["error"].startswith("mine.mp4: a playlist")
    assert http(url, clips[0].read_bytes())[0] == 400

    connection = HTTPConnection(server.url.removeprefix("http://"), timeout=30)
    connection.request("POST", "/timeline", b"x" * 99, {**binary, "Content-Length": str(2 << 30)})
    assert connection.getresponse().status == 413
    connection.close()


def test_an_upload_gets_what_the_model_gives_in_this_process(server, local, clips):
    """The server sees it a few frames at a time, and asks for the boundaries afterwards."""
    video, here = clips[0].read_bytes(), local.timeline(clips[0])
    _, served = http(
        f"{server.url}/timeline", video, **{"Content-Type": "application/octet-stream"}
    )
    assert served["caption"] == here.caption and served["damage"] is None
    assert [(part["start"], part["end"], part["caption"]) for part in served["segments"]] == [
        (part.start, part.end, part.caption) for part in here.segments
    ]
    _, described = http(f"{server.url}/describe?tracks=scenes", video)
    assert described["caption"]["text"] == local.caption(clips[0])
    assert all(scene["text"] for scene in described["tracks"]["scenes"])


def test_boundaries_are_those_of_segment_also_in_a_padded_batch(server, clips):
    with Client(server.target) as client, ThreadPoolExecutor() as pool:
        jpegs = client.contract.sampling.jpegs(clips[0])
        seen = [client.segment(jpegs[:count]) for count in (3, 12, 7)]
        replies = pool.map(lambda one: client.predict("boundaries", padded([one[0]]))[0], seen)
        for reply, (_, expected) in zip(replies, seen, strict=True):
            np.testing.assert_allclose(reply["boundary_probability"], [expected], atol=1e-5)


@pytest.mark.parametrize(
    ("key", "words"), [("short", "guessed"), ("two words here", "one word"), ("", "one word")]
)
def test_a_weak_or_unusable_key_is_refused(cutline, tmp_path, key, words):
    (tmp_path / "key").write_text(key)
    cutline("serve", f"--key-file={tmp_path}/key").refused(tmp_path / "key", words)
