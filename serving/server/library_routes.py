"""The routes that browse, search, play and edit an index. A request gives numbers, never a path."""

import asyncio
import mimetypes
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aiohttp import web

from pipeline.manifest import fingerprint
from preprocessing.video.identity import Stamp
from serving.library.edits import clean_caption
from serving.library.results import IndexedVideo
from serving.library.searching import MAX_TOP, Catalogue
from serving.server.exports import chosen_tracks, shown, tracks_as_file
from serving.server.moments import MomentRoutes, edit_list_as_file
from serving.server.protocol import invalid
from serving.server.receiving import MOST_SECONDS, json_body, number
from serving.server.thumbnails import thumbnail
from serving.server.workers import Workers
from tracks.formats.edit_lists import EDIT_LISTS
from tracks.formats.footage import Clip

_SCENE = "/library/scenes/{scene:[0-9]{1,18}}"
_VIDEO = "/library/videos/{video:[0-9]{1,18}}"
_CUE = "/library/cues/{cue:[0-9]{1,18}}"
_USUAL_PAGE = 12
_LARGEST_PAGE = 200
_THUMBNAILS_AT_ONCE = 2  # Each is decoded on a core of its own.
_NO_FILE = "That video is not in the index, or has been moved or changed"


class LibraryRoutes:
    def __init__(self, catalogue: Catalogue, workers: Workers) -> None:
        self._catalogue, self._moments = catalogue, MomentRoutes(catalogue, workers)
        self._decoders = asyncio.Semaphore(_THUMBNAILS_AT_ONCE)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/library", self._counts),
            web.get("/library/search", self._search),
            web.get("/library/corrections.csv", self._corrections),
            web.get("/library/videos", self._videos),
            web.get(_VIDEO, self._video),
            web.get(f"{_VIDEO}/export", self._export),
            web.get(f"{_VIDEO}/file", self._file),
            web.get(f"{_VIDEO}/thumbnail", self._thumbnail),
            web.get(f"{_SCENE}/video", self._file),
            web.get(f"{_SCENE}/thumbnail", self._thumbnail),
            web.post(_CUE, self._edit),
            web.post(f"{_CUE}/undo", self._undo),
            web.post(f"{_SCENE}/caption", self._correct),
            web.post("/library/moments", self._moments.look_up),
            web.post("/library/export", self._moments.export),
        ]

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
            return {
                **entry,
                "tracks": {name: [cue.as_json() for cue in tracks[name]] for name in tracks},
            }

        return web.json_response(await asyncio.to_thread(whole, int(request.match_info["video"])))

    def _entry(self, video: IndexedVideo) -> dict[str, Any]:
        available = self._catalogue.file_of(video.id) is not None
        return {**asdict(video), "path": str(video.path), "available": available}

    async def _search(self, request: web.Request) -> web.Response:
        offset, limit = _page(request, most=MAX_TOP - _LARGEST_PAGE - 1)
        text, only_fitting = request.query.get("q", ""), request.query.get("only_fitting") == "true"
        within = request.query.get("video")
        video = None if within is None else int(number(within, "video", 10**15))

        def page() -> dict[str, Any]:
            found = self._catalogue.search(
                text, limit + 1, offset=offset, only_fitting=only_fitting, video=video
            )
            videos = {n: self._entry(self._catalogue.video(n)) for n in {m.video_id for m in found}}
            moments = [
                {
                    **asdict(moment),
                    "video": str(moment.video),
                    **{n: videos[moment.video_id][n] for n in ("available", "damage", "digest")},
                }
                for moment in found[:limit]
            ]
            return {"moments": moments, "has_more": len(found) > limit}

        return web.json_response(await asyncio.to_thread(page))

    async def _edit(self, request: web.Request) -> web.Response:
        body, cue = await json_body(request), int(request.match_info["cue"])
        if not isinstance(text := body.get("text"), str):
            raise invalid('Send {"text": "the new words", "expected": "those that they replace"}')
        edited = await asyncio.to_thread(self._catalogue.edit, cue, text, _expected(body))
        return web.json_response(edited.as_json())

    async def _undo(self, request: web.Request) -> web.Response:
        expected, cue = _expected(await json_body(request)), int(request.match_info["cue"])
        restored = await asyncio.to_thread(self._catalogue.undo, cue, expected)
        return web.json_response(restored.as_json())

    async def _correct(self, request: web.Request) -> web.Response:
        body, scene = await json_body(request), int(request.match_info["scene"])
        if not isinstance(caption := body.get("caption"), str):
            raise invalid('Send {"caption": "the new sentence"}')
        caption = clean_caption(caption)
        await asyncio.to_thread(self._catalogue.edit, scene, caption, _expected(body))
        return web.json_response({"caption": caption})

    async def _corrections(self, _: web.Request) -> web.Response:
        return web.Response(
            body=await asyncio.to_thread(self._catalogue.corrections_csv),
            content_type="text/csv",
            charset="utf-8",
            headers={"Content-Disposition": 'attachment; filename="captions.csv"'},
        )

    async def _export(self, request: web.Request) -> web.Response:
        kind, track = request.query.get("format"), request.query.get("track")

        def export(video: int) -> web.Response:
            entry, path = self._catalogue.video(video), self._catalogue.file_of(video)
            tracks = chosen_tracks(self._catalogue.tracks(video), track)
            if kind not in EDIT_LISTS:
                return tracks_as_file(kind, str(path or entry.path), entry.duration, tracks)
            if track is None:
                raise invalid(f"{kind} holds one track; name it")
            if path is None:
                raise web.HTTPNotFound(text=_NO_FILE)
            clips = [Clip(path, c.start, c.end, c.text) for c in shown(track, tracks[track])]
            return edit_list_as_file(clips, kind)

        return await asyncio.to_thread(export, int(request.match_info["video"]))

    async def _file(self, request: web.Request) -> web.FileResponse:
        path = await self._path(request)
        kind = mimetypes.types_map.get(path.suffix.lower(), "")
        kind = kind if kind.startswith("video/") else "application/octet-stream"
        return _UncompressedFile(path, headers={"Content-Type": kind})

    async def _thumbnail(self, request: web.Request) -> web.Response:
        path = await self._path(request)
        time = number(request.query.get("time", 0), "time", MOST_SECONDS)
        stamp = fingerprint([str(path), *Stamp.of(path)])
        if any(tag.value == stamp for tag in request.if_none_match or ()):
            response = web.Response(status=304)
        else:
            async with self._decoders:
                picture = await asyncio.to_thread(thumbnail, path, stamp, time)
            response = web.Response(body=picture, content_type="image/jpeg")
        response.etag = stamp
        return response

    async def _path(self, request: web.Request) -> Path:
        ((kind, which),) = request.match_info.items()
        find = self._catalogue.file_showing if kind == "scene" else self._catalogue.file_of
        if path := await asyncio.to_thread(find, int(which)):
            return path
        raise web.HTTPNotFound(text=_NO_FILE)


class _UncompressedFile(web.FileResponse):
    """aiohttp would send clip.mp4.gz in place of clip.mp4, and that file is not in the index."""

    async def prepare(self, request: web.BaseRequest) -> Any:
        headers = request.headers.copy()
        headers.popall("Accept-Encoding", None)
        return await super().prepare(request.clone(headers=headers))


def _expected(body: dict[str, Any]) -> str | None:
    expected: str | None = body.get("expected")
    if not isinstance(expected, str | None):
        raise invalid('"expected" must be the text that is to be replaced')
    return expected


def _page(request: web.Request, most: int) -> tuple[int, int]:
    """Returns the offset, up to `most`, and the limit."""
    offset = number(request.query.get("offset", 0), "offset", most)
    return int(offset), int(number(request.query.get("limit", _USUAL_PAGE), "limit", _LARGEST_PAGE))
