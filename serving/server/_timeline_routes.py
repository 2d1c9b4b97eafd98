"""`/timeline` and `/export`: one video's captioned parts, and subtitles of corrected ones."""

import asyncio
import functools
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import web
from grpc import StatusCode

from pipeline.errors import CutlineError
from serving.library.edits import clean_caption
from serving.server import _tasks
from serving.server._page_data import json_body, training_file
from serving.server._upload import Upload, save_body
from serving.server._worker import Workers
from serving.server.options import ServerOptions
from serving.server.protocol import ServingError, invalid
from tracks.cues import Cue
from tracks.formats import subtitles as formats

_LINES = "application/x-ndjson"
_SECONDS_BETWEEN_LINES = 0.5


def timeline_routes(
    workers: Workers, slots: asyncio.Semaphore, options: ServerOptions
) -> list[web.RouteDef]:
    async def timeline(request: web.Request) -> web.StreamResponse:
        # Another site's page cannot send this type without a preflight, which is never granted.
        if request.headers.get("Content-Type") != "application/octet-stream":
            raise invalid("Send the video as the body, with Content-Type: application/octet-stream")
        if slots.locked():
            message = "Other videos are being captioned; try again"
            raise ServingError(StatusCode.UNAVAILABLE, message)
        name, in_lines = (
            request.query.get("name", "upload"),
            request.headers.get("Accept") == _LINES,
        )
        async with slots:
            with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
                upload = Upload(Path(folder) / "upload", name, thumbnails=in_lines)
                await save_body(request, upload.path, name, options)
                task = functools.partial(_tasks.timeline, upload, options)
                if not in_lines:
                    return web.json_response(await workers.run(task, name))
                latest = {"share": 0.0}
                work = asyncio.create_task(workers.run(task, name, latest.update))
                try:
                    return await _as_it_goes(request, work, latest)
                finally:
                    work.cancel()

    return [web.post("/timeline", timeline), web.post("/export", _export)]


async def _as_it_goes(
    request: web.Request, work: asyncio.Task[Any], latest: dict[str, float]
) -> web.StreamResponse:
    """Lines of JSON: `progress` from 0 to 1, and last the `result` or `error`."""
    response = web.StreamResponse(headers={"Content-Type": _LINES})
    await response.prepare(request)

    async def send(**line: Any) -> None:
        await response.write(json.dumps(line).encode() + b"\n")

    with suppress(ConnectionError):  # The caller has hung up.
        while not work.done():
            await send(progress=round(latest["share"], 3))
            await asyncio.wait([work], timeout=_SECONDS_BETWEEN_LINES)
        try:
            await send(result=work.result())
        except ServingError as error:  # The status has been sent, so only a line can still say it.
            await send(error=str(error))
    return response


async def _export(request: web.Request) -> web.Response:
    """Subtitles and a training file for parts whose captions were corrected."""
    body = await json_body(request)
    try:
        parts = [
            Cue(float(part["start"]), float(part["end"]), clean_caption(part["caption"]))
            for part in body["segments"]
        ]
        rows = [(str(body["name"]), part.start, part.end, part.caption) for part in parts]
        files = {"vtt": formats.vtt(parts), "csv": training_file(rows)}
    except CutlineError as error:
        raise invalid(str(error)) from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise invalid("Send a name, and segments that have a start, an end and a caption") from None
    return web.json_response({**files, "captions": [part.caption for part in parts]})
