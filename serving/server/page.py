"""The page at the REST port, and the routes behind it and for applications."""

import asyncio
from pathlib import Path

from aiohttp import web
from tensorflow_serving.apis import model_pb2

from serving.library.searching import Catalogue
from serving.server._describe_routes import describe_routes
from serving.server._jobs import Jobs
from serving.server._library_routes import LibraryRoutes
from serving.server._render_route import render
from serving.server._timeline_routes import timeline_routes
from serving.server._worker import Workers
from serving.server.core import Core
from serving.server.options import ServerOptions
from serving.server.protocol import Arrays
from tracks.cues import UNSURE_BELOW

MAX_UPLOAD_BYTES = ServerOptions.max_upload_mb << 20
MAX_UPLOAD_MINUTES = ServerOptions.max_upload_minutes
MAX_UPLOADS = 2
"""That are worked on at once."""
_STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; media-src 'self' blob:; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'"
)


def add_page(app: web.Application, core: Core, catalogue: Catalogue | None = None) -> None:
    """With a `catalogue`, the page also browses and searches it, and plays its videos."""
    options = core.options

    async def predict(signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        spec = model_pb2.ModelSpec(name=options.model_name, signature_name=signature)
        outputs, used = await core.predict(spec, lambda _: inputs)
        return outputs, used.version.value

    workers, slots = Workers(predict), asyncio.Semaphore(MAX_UPLOADS)
    jobs = Jobs(workers, slots, options)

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

    async def stop(_: web.Application) -> None:
        await jobs.close()
        workers.close()

    app.on_cleanup.append(stop)
    app.add_routes([web.get("/", _static), web.get("/static/{name}", _static)])
    app.add_routes([web.get("/settings", settings), *describe_routes(core, jobs)])
    app.add_routes([web.post("/render", render), *timeline_routes(workers, slots, options)])
    if catalogue:
        app.add_routes(LibraryRoutes(catalogue, workers).routes())


async def _static(request: web.Request) -> web.FileResponse:
    files = {path.name: path for path in _STATIC.iterdir()}
    if not (path := files.get(request.match_info.get("name", "index.html"))):
        raise web.HTTPNotFound
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
    return web.FileResponse(path, headers=headers)
