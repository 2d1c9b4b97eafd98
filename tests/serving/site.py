"""The server's REST half in this process, around the model of colours.py. It needs no export."""

import asyncio
import json
import os
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from unittest import mock

from aiohttp import web
from grpc import StatusCode

import cutline
from serving.library.searching import Catalogue
from serving.server.options import ServerOptions
from serving.server.page import add_page
from serving.server.protocol import ServingError
from serving.server.rest_api import rest_app
from tests.serving.colours import Model, Towers


class UnsureOfWhite(Model):
    def predict(self, signature, inputs):
        outputs, version = super().predict(signature, inputs)
        said = outputs.get("alternatives", ())
        outputs["confidence"] = [0.01 if b"white" in own[0] else 0.99 for own in said]
        return outputs, version


class Site:
    """Stands in for the server's `Core`.

    Attributes:
        windows_allowed: How many more calls for boundaries are answered. Others wait.
        dropped: How many waiting calls were cancelled.
        is_down: Every connection is then closed without an answer, as if the server had stopped.
    """

    def __init__(self, options):
        self.options, self.registry = options, SimpleNamespace(loaded={1: None})
        self.reset()

    def reset(self):
        self.model, self.windows_allowed = UnsureOfWhite(), float("inf")
        self.dropped, self.is_down = 0, False

    async def predict(self, spec, read_inputs):
        inputs = read_inputs(None)
        if spec.signature_name == "boundaries" and not self.model.has_boundaries:
            raise ServingError(StatusCode.FAILED_PRECONDITION, "no such signature")
        windows = spec.signature_name == "boundaries"
        try:
            while windows > self.windows_allowed:
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            self.dropped += 1
            raise
        self.windows_allowed -= windows
        outputs, version = self.model.predict(spec.signature_name, inputs)
        return outputs, SimpleNamespace(version=SimpleNamespace(value=version))

    def send(self, method, path, body=None, **headers):
        """Returns the reply's `status`, `headers`, `body`, and `json` if it is that."""
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        connection = HTTPConnection(self.address, timeout=120)
        connection.request(method, path, body, headers)
        with connection.getresponse() as reply:
            read, is_json = reply.read(), reply.headers.get_content_type() == "application/json"
        connection.close()
        parsed = json.loads(read) if is_json and read else None
        return SimpleNamespace(status=reply.status, headers=reply.headers, body=read, json=parsed)


@contextmanager
def serving(folder, videos=None, **options):
    """Yields a `Site` on a free loopback port, with an index of the folder `videos` if given."""
    site = Site(ServerOptions(folder, **options))

    @web.middleware
    async def outage(request, handler):
        if site.is_down:
            request.transport.abort()
        return await handler(request)

    with ExitStack() as stack:
        stack.enter_context(mock.patch("serving.library.pictures.picture_text", lambda _: Towers()))
        stack.enter_context(mock.patch("serving.library.pictures.fetch_for_searching"))
        stack.enter_context(mock.patch("serving.library.meanings._model", lambda: None))
        # Workers inherit the path, and so do without the text extra, which is slow to load.
        (folder / "lacking").mkdir()
        (folder / "lacking/rapidocr.py").write_text("raise ImportError")
        stack.enter_context(mock.patch("sys.path", [str(folder / "lacking"), *sys.path]))
        stack.enter_context(mock.patch.dict(os.environ, CUTLINE_DATA=str(folder / "data")))
        site.uploads, catalogue = folder / "data/uploads", None
        if videos:
            tracks = ["shots", "speech", "chapters"]
            cutline.index(videos, folder / "index", model=site.model, tracks=tracks)
            catalogue = stack.enter_context(Catalogue(folder / "index"))
        site.videos, site.catalogue, site.app = videos, catalogue, rest_app(site)
        site.app.middlewares.append(outage)
        add_page(site.app, site, catalogue)
        loop = stack.enter_context(asyncio.Runner())
        runner, over = web.AppRunner(site.app, handler_cancellation=True), asyncio.Event()
        loop.run(runner.setup())
        loop.run(web.TCPSite(runner, "127.0.0.1", 0).start())
        site.address = f"127.0.0.1:{runner.addresses[0][1]}"
        (thread := threading.Thread(target=loop.run, args=[over.wait()])).start()
        try:
            yield site
        finally:
            loop.get_loop().call_soon_threadsafe(over.set)
            thread.join()
            loop.run(runner.cleanup())
