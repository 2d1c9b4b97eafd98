"""Adds the page to the REST port, with every route that takes or shows whole videos."""

import functools
from pathlib import Path
from typing import Any

import yaml
from aiohttp import web
from aiohttp.typedefs import Handler
from tensorflow_serving.apis import model_pb2

from pipeline.errors import CutlineError
from pipeline.home import data_home
from serving.library.results import ConflictError
from serving.library.searching import Catalogue
from serving.server.core import Core
from serving.server.exports import render
from serving.server.jobs import Jobs, job_routes
from serving.server.library_routes import LibraryRoutes
from serving.server.protocol import Arrays, ServingError, invalid
from serving.server.uploads import UploadRoutes, UploadStore
from serving.server.workers import Workers, remove_abandoned_folders
from tracks.cues import UNSURE_BELOW

_STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; media-src 'self' blob:; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'"
)
# No other site may show these videos in a page of its own, and a file is never run as a page.
_PRIVATE = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


def add_page(app: web.Application, core: Core, catalogue: Catalogue | None = None) -> None:
    """With a `catalogue`, the page also browses and searches that index, and plays its videos."""
    options = core.options

    async def predict(signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        spec = model_pb2.ModelSpec(name=options.model_name, signature_name=signature)
        outputs, used = await core.predict(spec, lambda _: inputs)
        return outputs, used.version.value

    remove_abandoned_folders()
    workers = Workers(predict)
    jobs = Jobs(workers, options)
    uploads = UploadRoutes(UploadStore(data_home() / "uploads"), jobs)

    async def settings(_: web.Request) -> web.Response:
        return web.json_response(
            {
                "max_bytes": options.max_upload_mb << 20,
                "max_minutes": options.max_upload_minutes,
                "has_index": catalogue is not None,
                "has_key": options.key is not None,
                "unsure_below": UNSURE_BELOW,
            }
        )

    async def health(_: web.Request) -> web.Response:
        version = max(core.registry.loaded, default=None)
        if version is None:
            raise web.HTTPServiceUnavailable(text="No version of the model is loaded")
        workers.check()
        return web.json_response({"status": "ok", "version": version, "jobs": jobs.unfinished})

    async def openapi(_: web.Request) -> web.Response:
        return web.json_response(_description())

    async def stop(_: web.Application) -> None:
        await jobs.close()
        await uploads.close()
        workers.close()

    app.on_cleanup.append(stop)
    app.add_routes([web.get("/", _static), web.get("/static/{name}", _static)])
    app.add_routes([web.get("/health", health), web.get("/openapi.json", openapi)])
    app.add_routes([web.get("/settings", settings), web.post("/render", render), *job_routes(jobs)])
    stored = [*uploads.routes(), *(LibraryRoutes(catalogue, workers).routes() if catalogue else ())]
    app.add_routes(web.route(route.method, route.path, _private(route.handler)) for route in stored)


def _private(handler: Any) -> Handler:
    """Wraps a route to what people have stored: its errors get a status, its replies `_PRIVATE`."""

    async def wrapped(request: web.Request) -> web.StreamResponse:
        try:
            response: web.StreamResponse = await handler(request)
        except ServingError:
            raise
        except ConflictError as error:
            raise web.HTTPConflict(text=str(error)) from None
        except CutlineError as error:
            raise invalid(str(error)) from None
        response.headers.update(_PRIVATE)
        return response

    return wrapped


async def _static(request: web.Request) -> web.FileResponse:
    files = {path.name: path for path in _STATIC.iterdir()}
    if not (path := files.get(request.match_info.get("name", "index.html"))):
        raise web.HTTPNotFound
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
    return web.FileResponse(path, headers=headers)


@functools.cache
def _description() -> Any:
    return yaml.safe_load((_STATIC / "openapi.yaml").read_bytes())
