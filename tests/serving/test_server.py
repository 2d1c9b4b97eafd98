import json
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
from serving.captioning.client import Client
from serving.protocol.status import ServingError
from serving.rollout import base_path
from serving.server.background import BackgroundServer
from tests.processes import finish, wait_until
from tests.serving.test_protocol import http

FEATURES = {"appearance": np.ones((1, 4, 24), np.float32), "appearance_count": np.int32([4])}


@pytest.fixture(autouse=True)
def embedded_only(request):
    if request.config.getoption("--target"):
        pytest.skip("these test the embedded server")


def states(server):
    found = http(f"{server.url}/v1/models/cutline")[1]["model_version_status"]
    return {int(status["version"]): status["state"] for status in found}


@pytest.mark.parametrize("flags", [[], ["--n-best=3", "--format=json"], ["--timeline"]])
def test_query_prints_what_caption_prints(cutline, server, job, clips, flags):
    videos = *clips[:5], "missing.mp4"
    remote = cutline("query", *videos, "--target", server.target, *flags)
    assert remote == cutline("caption", *videos, "--job-dir", job(), *flags)
    assert remote.status == 1 and remote.out.count("\n") >= 5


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


def test_a_busy_port_is_refused(server, base):
    status, _, err = finish(
        "serve", "--model-base-path", base, "--port", server.target.split(":")[1]
    )
    assert status == 2 and err.count("\n") == 1 and "in use" in err


def test_versions_swap_under_load_without_losing_a_request(base, job):
    seen, stop = set(), threading.Event()
    with BackgroundServer("--model-base-path", base) as server, ThreadPoolExecutor(3) as pool:

        def load():
            with Client(server.target, retries=0) as client:
                for _ in range(20_000):
                    seen.add(client.predict("from_features", FEATURES)[1])
                    if stop.wait(0.02):
                        return

        workers = [pool.submit(load) for _ in range(3)]
        try:
            wait_until(lambda: seen)
            base_path.publish(job("hybrid") / "export/1", base)
            wait_until(lambda: states(server) == {2: "AVAILABLE", 1: "END"}, pause=0.1)
            broken = shutil.copytree(base / "2", base / "draft")
            (broken / "saved_model.pb").write_bytes(b"broken")
            broken.rename(base / "3")
            wait_until(lambda: states(server).get(3) == "END", pause=0.1)
            assert states(server)[2] == "AVAILABLE"
            assert [base_path.rollback(base), base_path.rollback(base)] == [(3, 2), (2, 1)]
            wait_until(lambda: states(server)[2] == "END", pause=0.1)
            assert states(server)[1] == "AVAILABLE"
        finally:
            stop.set()
        assert [worker.result() for worker in workers] == [None] * 3 and seen == {1, 2}


def test_sigterm_drains(base):
    with BackgroundServer("--model-base-path", base, "--batch-timeout-ms=1500") as server:
        metrics = f"{server.url}/monitoring/prometheus/metrics"
        with Client(server.target, retries=0) as client, ThreadPoolExecutor() as pool:
            over_grpc = pool.submit(client.predict, "from_features", FEATURES)
            body = {"signature_name": "describe", "inputs": [0]}
            over_rest = pool.submit(http, f"{server.url}/v1/models/cutline:predict", body)
            wait_until(lambda: b"queued_videos 2.0" in urllib.request.urlopen(metrics).read(), 20)
            server.process.send_signal(signal.SIGTERM)
            assert over_grpc.result()[0]["caption"][0] and over_rest.result()[0] == 200
        assert server.process.wait(30) == 0


def test_labels_and_tls(base, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    base_path.publish(base / "1", base)
    tls = f"--tls-cert={tmp_path}/cert.pem", f"--tls-key={tmp_path}/key.pem"
    with BackgroundServer("--model-base-path", base, "--label=stable=1", *tls) as server:
        for label, version in (None, 2), ("stable", 1):
            with Client(server.target, label=label, ca_cert=tmp_path / "ca.pem") as client:
                assert client.predict("from_features", FEATURES)[1] == version
        with Client(server.target, retries=0) as client, pytest.raises(ServingError, match="TLS"):
            client.predict("from_features", FEATURES)
        trusting = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        assert json.load(
            urllib.request.urlopen(f"{server.url}/v1/models/cutline", context=trusting)
        )


def test_other_scripts_survive_to_the_reply_and_a_client_follows_new_features(
    base, cutline, clips, tmp_path, no_java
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
    with BackgroundServer("--model-base-path", base) as server, Client(server.target) as client:
        assert client.contract.sampling.max_frames == 12
        base_path.publish(tmp_path / "job/export/1", base)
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
