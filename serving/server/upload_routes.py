"""The routes by which the page adds videos, and reads, edits and saves their tracks."""

import asyncio
import logging
from dataclasses import asdict
from typing import Any

from aiohttp import web

from pipeline.errors import CutlineError
from serving.library.edits import revised, undone
from serving.server.exports import chosen_tracks, tracks_as_file
from serving.server.jobs import Job, Jobs
from serving.server.json_input import MOST_SECONDS, cues_of, json_body, number
from serving.server.protocol import invalid
from serving.server.upload_store import StoredUpload, UploadStore
from tracks.catalog import TRACKS
from tracks.cues import UNSURE_BELOW

log = logging.getLogger("cutline")
_UPLOAD = "/uploads/{id:[0-9a-z]{1,32}}"
_CUE = _UPLOAD + "/cues/{track}/{place:[0-9]{1,9}}"
_STATES = ("unfinished", "done", "failed", "cancelled")
_SECONDS_BETWEEN_LOOKS = 0.2  # At a job, for a track that it has finished.


class UploadRoutes:
    def __init__(self, store: UploadStore, jobs: Jobs) -> None:
        self._store, self._jobs = store, jobs
        self._active: dict[str, Job | None] = {}  # By upload. None while its video is arriving.
        self._followers: set[asyncio.Task[None]] = set()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/uploads", self._list),
            web.put(_UPLOAD, self._add),
            web.get(_UPLOAD, self._read),
            web.delete(_UPLOAD, self._remove),
            web.post(f"{_UPLOAD}/job", self._start),
            web.get(f"{_UPLOAD}/job", self._poll),
            web.delete(f"{_UPLOAD}/job", self._cancel),
            web.get(f"{_UPLOAD}/export", self._export),
            web.post(_CUE, self._edit),
            web.post(f"{_CUE}/undo", self._edit),
        ]

    async def close(self) -> None:
        """Waits until what the stopped jobs had made is stored."""
        await asyncio.gather(*self._followers)

    async def _list(self, _: web.Request) -> web.Response:
        uploads, problems = await asyncio.to_thread(self._store.newest_first)
        return web.json_response({"uploads": [*map(_summary, uploads)], "problems": problems})

    async def _add(self, request: web.Request) -> web.Response:
        upload = _parsed(request.match_info["id"], await json_body(request))
        await asyncio.to_thread(self._store.add, upload)
        return web.json_response({})

    async def _read(self, request: web.Request) -> web.Response:
        upload = await self._stored(request)
        tracks = {
            track: [{**upload.tracks[track][cue.id], **asdict(cue)} for cue in cues]
            for track, cues in upload.edited_tracks().items()
        }
        return web.json_response({**_summary(upload), "notes": upload.notes, "tracks": tracks})

    async def _remove(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._store.remove, request.match_info["id"])
        return await self._stop(request)

    async def _start(self, request: web.Request) -> web.Response:
        if (upload_id := request.match_info["id"]) in self._active:
            raise web.HTTPConflict(text="This video is being worked on already")
        self._active[upload_id] = None
        try:
            await self._set_state(upload_id, "unfinished")
            self._active[upload_id] = job = await self._jobs.submit(request)
        except BaseException:
            del self._active[upload_id]
            raise
        self._followers.add(follower := asyncio.create_task(self._follow(upload_id, job)))
        follower.add_done_callback(self._followers.discard)
        return web.json_response({}, status=202)

    async def _poll(self, request: web.Request) -> web.Response:
        """The state is "working" while the server has the video, and otherwise the stored one."""
        active = dict(self._active)  # Before the store is read, since a job may end meanwhile.
        upload = await self._stored(request)
        job = active.get(upload.id)
        return web.json_response(
            {
                "state": "working" if upload.id in active else upload.state,
                "progress": job and job.as_json()["progress"],
                "made": list(upload.tracks),
            }
        )

    async def _cancel(self, request: web.Request) -> web.Response:
        await self._set_state(request.match_info["id"], "cancelled")
        return await self._stop(request)

    async def _stop(self, request: web.Request) -> web.Response:
        if job := self._active.get(request.match_info["id"]):
            await self._jobs.cancel(job)
        return web.json_response({})

    async def _export(self, request: web.Request) -> web.Response:
        upload, kind = await self._stored(request), request.query.get("format")
        tracks = chosen_tracks(upload.edited_tracks(), request.query.get("track"))
        duration = upload.duration or 0
        return await asyncio.to_thread(tracks_as_file, kind, upload.name, duration, tracks)

    async def _edit(self, request: web.Request) -> web.Response:
        body, is_undo = await json_body(request), request.path.endswith("/undo")
        text, expected = "" if is_undo else body.get("text"), body.get("expected")
        if not isinstance(text, str) or not isinstance(expected, str):
            raise invalid('Send {"text": "the new words", "expected": "those that they replace"}')
        track, place = request.match_info["track"], int(request.match_info["place"])

        def change() -> dict[str, Any]:
            with self._store.changing(request.match_info["id"]) as upload:
                if place >= len(upload.tracks.get(track, ())):
                    raise web.HTTPNotFound(text=f"This upload has no cue {track}/{place}")
                original = upload.tracks[track][place]["text"]
                texts = upload.edits.get(f"{track}/{place}", [])
                upload.edits[f"{track}/{place}"] = list(
                    undone(original, texts, expected)
                    if is_undo
                    else revised(track, original, texts, text, expected)
                )
                return asdict(upload.cue(track, place))

        return web.json_response(await asyncio.to_thread(change))

    async def _follow(self, upload_id: str, job: Job) -> None:
        """Stores each track as it is finished, whether or not a page is open."""
        made = None
        try:
            while True:
                await asyncio.wait([job.task], timeout=_SECONDS_BETWEEN_LOOKS)
                now = job.as_json(partial=True)
                is_over = now["state"] not in ("queued", "running")
                if now["made"] != made or is_over:
                    made = now["made"]
                    if not await asyncio.to_thread(self._keep, upload_id, now) or is_over:
                        return
        except web.HTTPNotFound:
            return  # The upload has been removed.
        except (web.HTTPError, CutlineError) as error:
            log.error("error: %s", getattr(error, "text", error))
        finally:
            self._jobs.forget(job)
            del self._active[upload_id]

    def _keep(self, upload_id: str, job: dict[str, Any]) -> bool:
        """Stores a job's result so far. Returns whether the upload still waits for more."""
        result = job["result"]
        with self._store.changing(upload_id) as upload:
            upload.add_tracks(result["tracks"])
            upload.duration = result["duration"] or upload.duration
            if caption := result["caption"]:
                is_unsure = (caption["confidence"] or 1) < UNSURE_BELOW
                upload.caption = caption["text"] + " (?)" * is_unsure
            absent = [f"The {n} track is left out: {why}" for n, why in result["left_out"].items()]
            upload.notes = [*result["warnings"], *absent]
            # A job that the server's own stop has cancelled stays unfinished, and is sent again.
            if job["state"] in ("done", "failed"):
                upload.state, upload.error = job["state"], job["error"]
            return upload.state == "unfinished"

    async def _set_state(self, upload_id: str, state: str) -> None:
        def change() -> None:
            with self._store.changing(upload_id) as upload:
                if upload.state != "done":
                    upload.state, upload.error = state, None

        await asyncio.to_thread(change)

    async def _stored(self, request: web.Request) -> StoredUpload:
        return await asyncio.to_thread(self._store.read, request.match_info["id"])


def _summary(upload: StoredUpload) -> dict[str, Any]:
    """What a card shows. A person's caption of a scene replaces the model's of the whole video."""
    scenes = upload.tracks.get("scenes", [])
    cues = (upload.cue("scenes", place) for place in range(len(scenes)))
    return {
        **{key: getattr(upload, key) for key in ("id", "name", "state", "error", "duration")},
        "caption": next((cue.text for cue in cues if cue.original is not None), upload.caption),
        "thumbnail": scenes[0].get("thumbnail") if scenes else None,
    }


def _parsed(upload_id: str, body: dict[str, Any]) -> StoredUpload:
    """A new upload has a name and a time. One that a browser had kept brings all that is known."""
    given = {key: body[key] for key in StoredUpload.__annotations__ if body.get(key) is not None}
    upload = StoredUpload(**{"name": None, "added": 0, **given, "id": upload_id})
    upload.added = number(upload.added, "added", 10**14)
    upload.duration = upload.duration and number(upload.duration, "duration", MOST_SECONDS)
    is_sound = (
        upload.state in _STATES
        and isinstance(upload.tracks, dict)
        and {*upload.tracks} <= {*TRACKS}
        and isinstance(upload.edits, dict)
        and all(map(_are_texts, [*upload.edits.values(), upload.notes]))
        and _are_texts([upload.name, upload.caption or "", upload.error or ""])
    )
    if not is_sound:
        raise invalid("Send the upload's name, and any tracks and edits as the page keeps them")
    for track, entries in upload.tracks.items():
        for cue, entry in zip(cues_of(entries, track), entries, strict=True):
            entry.update(start=cue.start, end=cue.end, text=cue.text, confidence=cue.confidence)
    return upload


def _are_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(text, str) for text in value)
