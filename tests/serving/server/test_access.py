"""Who may call a server, and where a client sends its key. Everything here stays on loopback."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from aiohttp import DummyCookieJar, web
from aiohttp.test_utils import TestClient, TestServer

from serving.server.access import guard
from serving.server.client import Client
from serving.server.lifecycle import _warn_if_exposed
from serving.server.options import ServerOptions
from serving.server.protocol import ServingError

KEY = "a-key-of-some-length"


@pytest.fixture
def guarded():
    """Starts a guarded server whose every route answers 200, and returns a function to call it."""
    clients = []

    async def answer(_):
        return web.Response()

    async def start(options):
        guard(app := web.Application(), options)
        app.add_routes([web.route("*", path, answer) for path in ("/health", "/{other:.*}")])
        clients.append(TestClient(TestServer(app), cookie_jar=DummyCookieJar()))
        await clients[-1].start_server()

    async def send(method, path, json=None, **headers):
        async with clients[-1].request(method, path, json=json, headers=headers) as reply:
            return reply

    def serve(options):
        loop.run(start(options))
        return lambda *request, **headers: loop.run(send(*request, **headers))

    with asyncio.Runner() as loop:
        yield serve
        for client in clients:
            loop.run(client.close())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "nas", "nas.localhost"])
@pytest.mark.parametrize("key", [None, ""])
def test_a_server_for_other_machines_makes_a_key_and_says_it(guarded, host, key, caplog):
    options = ServerOptions(None, host=host, key=key)
    send = guarded(options)
    assert send("GET", "/library").status == 401
    assert send("GET", "/library", Authorization=f"Bearer {options.key}").status == 200
    assert options.key != ServerOptions(None, host=host).key
    _warn_if_exposed(options)
    assert options.key in caplog.text


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"host": "::1"}, ""),
        ({"host": "0.0.0.0", "key": KEY}, "unencrypted"),
        ({"host": "0.0.0.0", "key": KEY, "tls_cert": "cert.pem"}, ""),
    ],
)
def test_a_key_without_tls_gets_a_warning_and_is_not_printed(options, warning, caplog):
    _warn_if_exposed(ServerOptions(None, **options))
    assert warning in caplog.text and bool(warning) == bool(caplog.text) and KEY not in caplog.text


@pytest.mark.parametrize("path", ["/", "/health", "/jobs/1", "/v1/models/cutline", "/library"])
def test_a_loopback_server_answers_only_to_its_own_names(guarded, path):
    send = guarded(ServerOptions(None))
    for host in "localhost", "LOCALHOST:1", "127.0.0.1:8501", "[::1]:8501", "app.localhost":
        assert send("GET", path, Host=host).status == 200
    for host in "a.example", "localhost.a.example", "127.0.0.1.a.example", "a.example:x@localhost":
        assert send("GET", path, Host=host).status == 403


def test_a_program_with_the_key_may_come_through_a_proxy(guarded):
    send = guarded(ServerOptions(None, key=KEY))
    assert send("GET", "/health", Host="a.example").status == 403
    assert send("GET", "/jobs/1", Host="a.example", Authorization=f"Bearer {KEY}").status == 200


@pytest.mark.parametrize(
    "origin", [{"Origin": "https://a.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_another_sites_page_can_change_nothing(guarded, origin):
    send = guarded(ServerOptions(None))
    assert send("POST", "/v1/models/cutline:predict", **origin).status == 403
    assert send("DELETE", "/jobs/1", **origin).status == 403
    assert send("POST", "/jobs", Host="localhost:1", Origin="http://localhost:1").status == 200


def test_locking_revokes_that_browsers_cookie(guarded):
    send = guarded(ServerOptions(None, key=KEY))

    def sign_in(**headers):
        return send("POST", "/session", {"key": KEY}, **headers).headers["Set-Cookie"].split(";")[0]

    other, earlier = sign_in(), sign_in()
    mine = sign_in(Cookie=earlier)
    assert send("GET", "/library", Cookie=mine).status == 200
    send("DELETE", "/session", Cookie=mine)
    sign_in()
    statuses = [send("GET", "/library", Cookie=cookie).status for cookie in (mine, earlier, other)]
    assert statuses == [401, 401, 200]


@pytest.fixture
def listener():
    """A gRPC server that refuses every call, and notes the key that came with it."""
    keys = []

    def refuse(_, context):
        keys.append(dict(context.invocation_metadata()).get("authorization"))
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "")

    methods = {"Predict": grpc.unary_unary_rpc_method_handler(refuse)}
    service = grpc.method_handlers_generic_handler("tensorflow.serving.PredictionService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [service])
    target = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield SimpleNamespace(target=target, keys=keys)
    server.stop(0)


def refusal(target, **options):
    with Client(target, timeout=20, **options) as client, pytest.raises(ServingError) as caught:
        client.predict("describe", {"dummy": np.int32([0])})
    return str(caught.value)


@pytest.mark.parametrize(
    ("target", "is_sent"),
    [
        *((local, True) for local in ("localhost:1", "[::1]:1", "dns:///127.0.0.1:1", "unix:/s")),
        *((far, False) for far in ("a.example:1", "192.0.2.7:1", "a.localhost:1", "unix:1")),
        ("dns://192.0.2.7/localhost:1", False),
        ("ipv4:127.0.0.1:1,192.0.2.7:1", False),
    ],
)
def test_the_environments_key_stays_on_this_machine(
    listener, target, is_sent, monkeypatch, cutline, clips
):
    channel = grpc.insecure_channel  # Whatever the target, the call goes to the listener.
    monkeypatch.setattr(grpc, "insecure_channel", lambda *_: channel(listener.target))
    monkeypatch.setenv("CUTLINE_KEY", KEY)
    assert ("only over TLS" in refusal(target)) != is_sent
    cutline("query", clips[0], f"--target={target}")
    refusal(target, key="named")
    assert listener.keys == [f"Bearer {KEY}" if is_sent else None] * 2 + ["Bearer named"]


@pytest.mark.parametrize("variable", ["grpc_proxy", "https_proxy", "http_proxy"])
def test_no_proxy_stands_between_a_client_and_this_machine(listener, variable, monkeypatch):
    with socket.socket() as proxy:  # It does not listen, so a call through it would fail.
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "")
        monkeypatch.setenv("no_proxy", "")
        assert "wants a key" in refusal(listener.target)
