"""The routes behind the page's search. A request names a scene, and never a path."""

import asyncio
import dataclasses
import mimetypes
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.errors import CutlineError
from preprocessing.video import open_video
from serving.library.searching import Catalogue, clean_caption
from serving.protocol.status import invalid
from serving.server._page_data import json_body, thumbnails, training_file
from serving.server.options import is_loopback

_SCENE = "/library/scenes/{scene:[0-9]{1,18}}"
_RESULTS, _THUMBNAILS_AT_ONCE = 12, 2
# No other site may show these videos in a page of its own, and a file is never run as a page.
_PRIVATE = {"Cross-Origin-Resource-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}


class LibraryRoutes:
    def __init__(self, catalogue: Catalogue, host: str) -> None:
        self._catalogue, self._on_loopback = catalogue, is_loopback(host)
        self._decoders = asyncio.Semaphore(_THUMBNAILS_AT_ONCE)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/library", self._guarded(self._counts)),
            web.get("/library/search", self._guarded(self._search)),
            web.get("/library/corrections.csv", self._guarded(self._corrections)),
            web.get(f"{_SCENE}/video", self._guarded(self._video)),
            web.get(f"{_SCENE}/thumbnail", self._guarded(self._thumbnail)),
            web.post(f"{_SCENE}/caption", self._guarded(self._correct)),
        ]

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            # A site can point its own name at 127.0.0.1, and its page would then count as ours.
            if self._on_loopback and not is_loopback(request.url.host or ""):
                raise web.HTTPForbidden(text="Open this page as localhost, or serve with --host")
            try:
                response = await handler(request)
            except CutlineError as error:
                raise invalid(str(error)) from None
            response.headers.update({**_PRIVATE, "Cache-Control": "private, no-cache"})
            return response

        return guarded

    async def _counts(self, _: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._catalogue.counts))

    async def _search(self, request: web.Request) -> web.Response:
        def moments() -> list[dict[str, Any]]:
            return [
                {
                    **dataclasses.asdict(moment),
                    "video": str(moment.video),
                    "available": self._catalogue.file_showing(moment.scene) is not None,
                    "damage": self._catalogue.damage(moment.scene),
                }
                for moment in self._catalogue.search(request.query.get("q", ""), _RESULTS)
            ]

        return web.json_response({"moments": await asyncio.to_thread(moments)})

    async def _video(self, request: web.Request) -> web.FileResponse:
        path = await self._file(request)
        kind = mimetypes.types_map.get(path.suffix.lower(), "")
        kind = kind if kind.startswith("video/") else "application/octet-stream"
        return _OwnBytes(path, headers={"Content-Type": kind})

    async def _thumbnail(self, request: web.Request) -> web.Response:
        path = await self._file(request)
        try:
            time = float(request.query.get("time", "0"))
        except ValueError:
            raise invalid("time is a number of seconds") from None
        async with self._decoders:
            (picture,) = await asyncio.to_thread(lambda: [*thumbnails(open_video(path), [time])])
        return web.Response(body=picture, content_type="image/jpeg")

    async def _correct(self, request: web.Request) -> web.Response:
        caption = (await json_body(request)).get("caption")
        if not isinstance(caption, str):
            raise invalid('Send {"caption": "the new sentence"}')
        await asyncio.to_thread(self._catalogue.correct, int(request.match_info["scene"]), caption)
        return web.json_response({"caption": clean_caption(caption)})

    async def _corrections(self, _: web.Request) -> web.Response:
        text = training_file(await asyncio.to_thread(self._catalogue.corrections))
        return web.Response(
            body=text.encode(errors="replace"),
            content_type="text/csv",
            charset="utf-8",
            headers={"Content-Disposition": 'attachment; filename="captions.csv"'},
        )

    async def _file(self, request: web.Request) -> Path:
        scene = int(request.match_info["scene"])
        if path := await asyncio.to_thread(self._catalogue.file_showing, scene):
            return path
        raise web.HTTPNotFound(text="That video is not in the index, or has been moved or changed")


class _OwnBytes(web.FileResponse):
    """aiohttp would send clip.mp4.gz in place of clip.mp4, and that file is not in the index."""

    async def prepare(self, request: web.BaseRequest) -> Any:
        headers = request.headers.copy()
        headers.popall("Accept-Encoding", None)
        return await super().prepare(request.clone(headers=headers))
