"""The page at the REST port, and the upload route behind it."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from aiohttp import web
from grpc import StatusCode
from tensorflow_serving.apis import model_pb2

from pipeline.errors import VideoError
from preprocessing.video import open_video
from serving.captioning import formats
from serving.captioning.results import Segment, Timeline
from serving.captioning.signature_engine import SignatureEngine
from serving.protocol.status import ServingError, invalid
from serving.protocol.tensors import Arrays
from serving.server.core import Core

MAX_UPLOAD_BYTES, MAX_UPLOAD_MINUTES, MAX_UPLOADS = 1 << 30, 30, 2
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "media-src blob:; img-src data:; connect-src 'self'"
)


class _Served(SignatureEngine):
    """This server's own model, called from a thread and queued like any client."""

    def __init__(self, core: Core) -> None:
        self._core, self._loop = core, asyncio.get_running_loop()
        self.abandoned = False

    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        if self.abandoned:
            raise ServingError(StatusCode.CANCELLED, "The page was closed")
        spec = model_pb2.ModelSpec(name=self._core.options.model_name, signature_name=signature)
        call = self._core.predict(spec, lambda _: inputs)
        outputs, used = asyncio.run_coroutine_threadsafe(call, self._loop).result()
        return outputs, used.version.value


def add_page(app: web.Application, core: Core) -> None:
    uploads = asyncio.Semaphore(MAX_UPLOADS)

    async def page(_: web.Request) -> web.FileResponse:
        headers = {"Content-Security-Policy": _POLICY}
        return web.FileResponse(Path(__file__).with_name("page.html"), headers=headers)

    async def timeline(request: web.Request) -> web.Response:
        # Another site's page cannot send this type without a preflight, which is never granted.
        if request.headers.get("Content-Type") != "application/octet-stream":
            raise invalid("Send the video as the body, with Content-Type: application/octet-stream")
        if uploads.locked():
            raise ServingError(
                StatusCode.UNAVAILABLE, "Other videos are being captioned; try again"
            )
        async with uploads:
            return web.json_response(await _caption_upload(request, _Served(core)))

    app.add_routes([web.get("/", page), web.post("/timeline", timeline)])


async def _caption_upload(request: web.Request, engine: _Served) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
        path = Path(folder) / "upload"
        with path.open("wb") as file:
            async for chunk in request.content.iter_chunked(1 << 20):
                size = max(request.content_length or 0, file.tell() + len(chunk))
                if size > MAX_UPLOAD_BYTES:
                    raise web.HTTPRequestEntityTooLarge(MAX_UPLOAD_BYTES, size)
                file.write(chunk)
        try:
            result = await asyncio.to_thread(_timeline, engine, path)
        except VideoError as error:
            raise invalid(
                str(error).replace(str(path), request.query.get("name", "upload"))
            ) from None
        finally:
            engine.abandoned = True
    return {**formats.as_json(result), "vtt": formats.vtt(result.segments)}


def _timeline(engine: _Served, path: Path) -> Timeline:
    duration = open_video(path).duration
    if duration > 60 * MAX_UPLOAD_MINUTES:
        raise VideoError(f"{path}: over {MAX_UPLOAD_MINUTES} minutes; use cutline query --timeline")
    if engine.contract.timeline_rate:
        return engine.timeline(path)
    caption = engine.caption(path)
    return Timeline(caption, (Segment(0.0, duration, caption),))
