"""Starts the server, follows the base path, and drains on SIGTERM."""

import asyncio
import logging
import signal
import ssl
from collections.abc import Callable

import grpc
from aiohttp import web
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from pipeline.errors import CutlineError
from serving.addresses import is_loopback
from serving.library.searching import Catalogue
from serving.server.core import Core
from serving.server.grpc_api import grpc_server
from serving.server.options import ServerOptions
from serving.server.page import add_page
from serving.server.rest_api import rest_app

log = logging.getLogger("cutline")
DRAIN_SECONDS = 120  # For requests under way after SIGTERM: as long as REST's deadline.
_POLL_SECONDS = 1  # Between looks at the base path, as in TensorFlow Serving.


async def serve(options: ServerOptions, announce: Callable[[str, str], object]) -> None:
    """Runs until SIGTERM or SIGINT. `announce` gets the gRPC address and the page's, once ready."""
    tls, core = _tls(options), Core(options)
    catalogue = Catalogue(options.index) if options.index else None
    _warn_if_exposed(options)
    server = grpc_server(core)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    port = _bind(server, options)

    await core.registry.refresh()
    if not core.registry.loaded:
        raise CutlineError(f"{options.model_base_path}: no version in it can be served")
    if absent := set(options.labels.values()) - core.registry.loaded.keys():
        raise CutlineError(f"{options.model_base_path}: no version {min(absent)} to put a label on")
    app = rest_app(core)
    add_page(app, core, catalogue)
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, shutdown_timeout=DRAIN_SECONDS
    )
    await runner.setup()
    await web.TCPSite(runner, options.host, options.rest_api_port, ssl_context=tls).start()
    await server.start()
    for service in ("PredictionService", "ModelService"):
        await checks.set(f"tensorflow.serving.{service}", health_pb2.HealthCheckResponse.SERVING)

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    following = asyncio.create_task(_follow(core))
    page = f"{'https' if tls else 'http'}://{options.address(runner.addresses[0][1])}"
    announce(options.address(port), page)
    await stopping.wait()

    log.info("Finishing the requests under way")
    following.cancel()
    await checks.enter_graceful_shutdown()
    await asyncio.gather(server.stop(DRAIN_SECONDS), runner.cleanup())


async def _follow(core: Core) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            await core.registry.refresh()
        except OSError as error:  # A version moved while it was being read.
            log.warning("warning: %s; looking again", error)


def _warn_if_exposed(options: ServerOptions) -> None:
    if options.key_was_made:
        log.warning("Other machines need this key, made for this run: %s", options.key)
    if not is_loopback(options.host) and not options.tls_cert:
        log.warning("warning: the key crosses the network unencrypted; give --tls-cert")


def _tls(options: ServerOptions) -> ssl.SSLContext | None:
    if not options.tls_cert and not options.tls_key:
        return None
    if not options.tls_cert or not options.tls_key:
        raise CutlineError("TLS needs both --tls-cert and --tls-key")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key)
    except OSError as error:
        raise CutlineError(
            f"{options.tls_cert}, {options.tls_key}: not a PEM certificate and its key ({error})"
        ) from error
    return context


def _bind(server: grpc.aio.Server, options: ServerOptions) -> int:
    address = options.address(options.port)
    try:
        if options.tls_cert and options.tls_key:
            pair = options.tls_key.read_bytes(), options.tls_cert.read_bytes()
            return int(server.add_secure_port(address, grpc.ssl_server_credentials([pair])))
        return int(server.add_insecure_port(address))
    except RuntimeError as error:
        raise CutlineError(f"cannot listen on {address}; is the port in use? See --port") from error
