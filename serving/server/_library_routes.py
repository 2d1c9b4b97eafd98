"""The routes by which the page browses, searches and edits an index."""

import asyncio
from dataclasses import asdict
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.errors import CutlineError
from serving.library.edits import clean_caption
from serving.library.results import ConflictError, IndexedVideo
from serving.library.searching import MAX_TOP, Catalogue
from serving.server._library_files import LibraryFiles
from serving.server._moments import MomentExport
from serving.server._page_data import json_body, number
from serving.server._worker import Workers
from serving.server.protocol import ServingError, invalid

_SCENE = "/library/scenes/{scene:[0-9]{1,18}}"
_VIDEO = "/library/videos/{video:[0-9]{1,18}}"
_CUE = "/library/cues/{cue:[0-9]{1,18}}"
_USUAL_PAGE, _LARGEST_PAGE = 12, 200
# No other site may show these videos in a page of its own, and a file is never run as a page.
_PRIVATE = {"Cross-Origin-Resource-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}


class LibraryRoutes:
    def __init__(self, catalogue: Catalogue, workers: Workers) -> None:
        self._catalogue, self._workers = catalogue, workers

    def routes(self) -> list[web.RouteDef]:
        files = LibraryFiles(self._catalogue)
        reading: dict[str, Handler] = {
            "/library": self._counts,
            "/library/search": self._search,
            "/library/corrections.csv": self._corrections,
            "/library/videos": self._videos,
            _VIDEO: self._video,
            f"{_VIDEO}/file": files.video,
            f"{_VIDEO}/thumbnail": files.thumbnail,
            f"{_SCENE}/video": files.video,
            f"{_SCENE}/thumbnail": files.thumbnail,
        }
        posting: dict[str, Handler] = {
            _CUE: self._edit,
            f"{_CUE}/undo": self._undo,
            f"{_SCENE}/caption": self._correct,
            "/library/export": MomentExport(self._catalogue, self._workers).answer,
        }
        return [
            *(web.get(path, self._guarded(handler)) for path, handler in reading.items()),
            *(web.post(path, self._guarded(handler)) for path, handler in posting.items()),
        ]

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            try:
                response = await handler(request)
            except ServingError:
                raise
            except ConflictError as error:
                raise web.HTTPConflict(text=str(error)) from None
            except CutlineError as error:
                raise invalid(str(error)) from None
            response.headers.update({**_PRIVATE, "Cache-Control": "private, no-cache"})
            return response

        return guarded

    async def _counts(self, _: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._catalogue.counts))

    async def _videos(self, request: web.Request) -> web.Response:
        offset, limit = _page(request, most=10**9)

        def page() -> dict[str, Any]:
            videos = self._catalogue.videos(offset, limit + 1)
            entries = [self._entry(video) for video in videos[:limit]]
            return {"videos": entries, "has_more": len(videos) > limit}

        return web.json_response(await asyncio.to_thread(page))

    async def _video(self, request: web.Request) -> web.Response:
        def whole(video: int) -> dict[str, Any]:
            entry, tracks = self._entry(self._catalogue.video(video)), self._catalogue.tracks(video)
            return {**entry, "tracks": {name: [*map(asdict, tracks[name])] for name in tracks}}

        return web.json_response(await asyncio.to_thread(whole, int(request.match_info["video"])))

    def _entry(self, video: IndexedVideo) -> dict[str, Any]:
        available = self._catalogue.file_of(video.id) is not None
        return {**asdict(video), "path": str(video.path), "available": available}

    async def _search(self, request: web.Request) -> web.Response:
        offset, limit = _page(request, most=MAX_TOP - _LARGEST_PAGE - 1)
        text, only_fitting = request.query.get("q", ""), request.query.get("only_fitting") == "true"

        def page() -> dict[str, Any]:
            found = self._catalogue.search(
                text, limit + 1, offset=offset, only_fitting=only_fitting
            )
            moments = [
                {
                    **asdict(moment),
                    "video": str(moment.video),
                    "available": self._catalogue.file_of(moment.video_id) is not None,
                    "damage": self._catalogue.video(moment.video_id).damage,
                }
                for moment in found[:limit]
            ]
            return {"moments": moments, "has_more": len(found) > limit}

        return web.json_response(await asyncio.to_thread(page))

    async def _edit(self, request: web.Request) -> web.Response:
        body, cue = await json_body(request), int(request.match_info["cue"])
        text, expected = body.get("text"), body.get("expected")
        if not isinstance(text, str) or not isinstance(expected, str | None):
            raise invalid('Send {"text": "the new words", "expected": "those that they replace"}')
        edited = await asyncio.to_thread(self._catalogue.edit, cue, text, expected)
        return web.json_response(asdict(edited))

    async def _undo(self, request: web.Request) -> web.Response:
        await json_body(request)
        cue = await asyncio.to_thread(self._catalogue.undo, int(request.match_info["cue"]))
        return web.json_response(asdict(cue))

    async def _correct(self, request: web.Request) -> web.Response:
        caption = (await json_body(request)).get("caption")
        if not isinstance(caption, str):
            raise invalid('Send {"caption": "the new sentence"}')
        await asyncio.to_thread(self._catalogue.correct, int(request.match_info["scene"]), caption)
        return web.json_response({"caption": clean_caption(caption)})

    async def _corrections(self, _: web.Request) -> web.Response:
        return web.Response(
            body=await asyncio.to_thread(self._catalogue.corrections_csv),
            content_type="text/csv",
            charset="utf-8",
            headers={"Content-Disposition": 'attachment; filename="captions.csv"'},
        )


def _page(request: web.Request, most: int) -> tuple[int, int]:
    """The offset, up to `most`, and the limit."""
    offset = number(request.query.get("offset", 0), "offset", most)
    return int(offset), int(number(request.query.get("limit", _USUAL_PAGE), "limit", _LARGEST_PAGE))
