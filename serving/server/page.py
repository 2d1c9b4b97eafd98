"""The page at the REST port, and the routes behind its part for captioning a video."""

import asyncio
import json
import logging
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import web
from grpc import StatusCode

from pipeline.errors import CutlineError, VideoError, one_line
from serving.captioning import formats
from serving.captioning.results import Caption, Segment
from serving.library.searching import Catalogue, clean_caption
from serving.protocol.status import ServingError, invalid
from serving.server._library_routes import LibraryRoutes
from serving.server._page_data import json_body, training_file
from serving.server._upload import Upload
from serving.server.core import Core

log = logging.getLogger("cutline")
MAX_UPLOAD_BYTES, MAX_UPLOAD_MINUTES, MAX_UPLOADS = 1 << 30, 30, 2
_STATIC = Path(__file__).with_name("static")
_LINES = "application/x-ndjson"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; media-src 'self' blob:; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'"
)


def add_page(app: web.Application, core: Core, catalogue: Catalogue | None = None) -> None:
    """With a `catalogue`, the page also searches it, and plays its videos."""
    uploads = asyncio.Semaphore(MAX_UPLOADS)

    async def settings(_: web.Request) -> web.Response:
        limits = {"max_bytes": MAX_UPLOAD_BYTES, "max_minutes": MAX_UPLOAD_MINUTES}
        return web.json_response({**limits, "has_index": catalogue is not None})

    async def timeline(request: web.Request) -> web.StreamResponse:
        # Another site's page cannot send this type without a preflight, which is never granted.
        if request.headers.get("Content-Type") != "application/octet-stream":
            raise invalid("Send the video as the body, with Content-Type: application/octet-stream")
        if uploads.locked():
            raise ServingError(
                StatusCode.UNAVAILABLE, "Other videos are being captioned; try again"
            )
        async with uploads:
            return await _caption_upload(request, core)

    app.add_routes([web.get("/", _static), web.get("/static/{name}", _static)])
    app.add_routes([web.get("/settings", settings), web.post("/timeline", timeline)])
    app.add_routes([web.post("/export", _export)])
    if catalogue:
        app.add_routes(LibraryRoutes(catalogue, core.options.host).routes())


async def _static(request: web.Request) -> web.FileResponse:
    files = {path.name: path for path in _STATIC.iterdir()}
    if not (path := files.get(request.match_info.get("name", "index.html"))):
        raise web.HTTPNotFound
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
    return web.FileResponse(path, headers=headers)


async def _caption_upload(request: web.Request, core: Core) -> web.StreamResponse:
    name = request.query.get("name", "upload")
    with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
        path = Path(folder) / "upload"
        await _receive(request, name, path)
        with Upload(core, path, name, MAX_UPLOAD_MINUTES) as upload:
            if request.headers.get("Accept") == _LINES:
                return await _as_it_goes(request, upload)
            try:
                return web.json_response(await upload.result())
            except VideoError as error:
                raise invalid(str(error)) from None


async def _receive(request: web.Request, name: str, path: Path) -> None:
    with path.open("wb") as file:
        async for chunk in request.content.iter_chunked(1 << 20):
            size = max(request.content_length or 0, file.tell() + len(chunk))
            if size > MAX_UPLOAD_BYTES:
                text = f"{name}: over {MAX_UPLOAD_BYTES >> 20:,} MB; use cutline query --timeline"
                raise web.HTTPRequestEntityTooLarge(MAX_UPLOAD_BYTES, size, text=text)
            file.write(chunk)


async def _as_it_goes(request: web.Request, upload: Upload) -> web.StreamResponse:
    """Lines of JSON: `progress` from 0 to 1, and last the `result`, with thumbnails, or `error`."""
    response = web.StreamResponse(headers={"Content-Type": _LINES})
    await response.prepare(request)

    async def send(**line: Any) -> None:
        await response.write(json.dumps(line).encode() + b"\n")

    async def report(share: float) -> None:
        await send(progress=round(share, 3))

    with suppress(ConnectionError):  # The page was closed.
        try:
            await send(result=await upload.result(report, for_the_page=True))
        except CutlineError as error:
            await send(error=str(error))
        except ConnectionError:
            raise
        except Exception:  # The status has been sent, so only a line can still say it.
            log.exception("error: captioning %s failed", one_line(upload.name))
            await send(error=f"The server failed on {upload.name}. Try again; its log says more.")
    return response


async def _export(request: web.Request) -> web.Response:
    """Subtitles and a training file for parts whose captions were corrected on the page."""
    body = await json_body(request)
    try:
        parts = [
            Segment(
                float(part["start"]), float(part["end"]), Caption(clean_caption(part["caption"]))
            )
            for part in body["segments"]
        ]
        rows = [(str(body["name"]), part.start, part.end, part.caption) for part in parts]
        files = {"vtt": formats.vtt(parts), "csv": training_file(rows)}
    except CutlineError as error:
        raise invalid(str(error)) from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise invalid("Send a name, and segments that have a start, an end and a caption") from None
    return web.json_response({**files, "captions": [part.caption for part in parts]})
