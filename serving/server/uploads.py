"""The videos that were added on the page: the store of their tracks and edits, and its routes.

Each upload is one JSON file in the user's data folder. The video itself stays in the browser.
"""

import asyncio
import json
import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from pipeline.atomic import locked, write_text
from pipeline.errors import CorruptError, CutlineError
from serving.library.edits import revised, undone
from serving.library.results import IndexedCue
from serving.server.exports import chosen_tracks, tracks_as_file
from serving.server.jobs import Job, Jobs
from serving.server.protocol import invalid
from serving.server.receiving import MOST_SECONDS, cues_of, json_body, number
from tracks.catalog import TRACKS
from tracks.cues import UNSURE_BELOW

log = logging.getLogger("cutline")
_UPLOAD = "/uploads/{id:[0-9a-z]{1,32}}"
_CUE = _UPLOAD + "/cues/{track}/{place:[0-9]{1,9}}"
_STATES = ("unfinished", "done", "failed", "cancelled")
_SECONDS_BETWEEN_LOOKS = 0.2  # At a job, for a track that it has finished.
FORMAT_VERSION = 1


@dataclass
class StoredUpload:
    """What is known of one upload.

    Attributes:
        added: Milliseconds since 1970.
        state: "unfinished" until a job has ended as "done", "failed" or "cancelled".
        caption: The model's sentence for the whole video.
        tracks: The model's cues, as `POST /describe` gives them.
        edits: For each "track/place", the texts that a person has saved there, oldest first.
        notes: Warnings, and why a track is missing.
    """

    id: str
    name: str
    added: float
    state: str = "unfinished"
    error: str | None = None
    duration: float | None = None
    caption: str | None = None
    tracks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    edits: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def cue(self, track: str, place: int) -> IndexedCue:
        """Returns the cue with its last edit. Its id is its place in the track."""
        made = self.tracks[track][place]
        text = [made["text"], *self.edits.get(f"{track}/{place}", ())][-1]
        if text == made["text"]:
            return IndexedCue(place, made["start"], made["end"], text, made.get("confidence"), None)
        return IndexedCue(place, made["start"], made["end"], text, None, made["text"])

    def edited_tracks(self) -> dict[str, list[IndexedCue]]:
        return {
            track: [self.cue(track, place) for place in range(len(cues))]
            for track, cues in self.tracks.items()
        }

    def add_tracks(self, tracks: Mapping[str, list[dict[str, Any]]]) -> None:
        """A track that is here already stays, since its edits belong to its very cues."""
        self.tracks = {**tracks, **self.tracks}


class UploadStore:
    """Threads and processes may share one folder, which is made at the first write."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._among_threads = folder, threading.Lock()

    def read(self, upload_id: str) -> StoredUpload:
        file = self._file(upload_id)
        try:
            fields = json.loads(file.read_bytes())
            if fields.pop("format_version") > FORMAT_VERSION:
                raise CutlineError(f"{file}: has a newer format than this release; upgrade Cutline")
            return StoredUpload(**fields)
        except FileNotFoundError:
            raise web.HTTPNotFound(text="There is no such upload, or it was removed.") from None
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise CorruptError(f"{file}: damaged ({error})") from None

    def newest_first(self) -> tuple[list[StoredUpload], list[str]]:
        """Returns the uploads, and a message for each file that cannot be read."""
        uploads, problems = [], []
        for file in self._folder.glob("[0-9a-z]*.json"):
            try:
                uploads.append(self.read(file.stem))
            except web.HTTPNotFound:
                continue  # It has just been removed.
            except CutlineError as error:
                problems.append(str(error))
        return sorted(uploads, key=lambda upload: -upload.added), problems

    def add(self, upload: StoredUpload) -> None:
        """If that id is stored already, it only gains the tracks and typed texts that it lacks."""
        with self._locked():
            if not self._file(upload.id).exists():
                return self._write(upload)
            stored = self.read(upload.id)
            stored.add_tracks(upload.tracks)
            for key, texts in upload.edits.items():
                known = stored.edits.get(key, [])
                stored.edits[key] = known + [text for text in texts if text not in known]
            self._write(stored)

    @contextmanager
    def changing(self, upload_id: str) -> Iterator[StoredUpload]:
        """Yields the upload, and stores it afterwards. Nobody else writes in between."""
        with self._locked():
            yield (upload := self.read(upload_id))
            self._write(upload)

    def remove(self, upload_id: str) -> None:
        with self._locked():
            self._file(upload_id).unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._among_threads, locked(self._folder, wait=True):
                yield
        except OSError as error:
            text = f"The server cannot write to {self._folder} ({error.strerror})"
            raise web.HTTPInsufficientStorage(text=text) from None

    def _write(self, upload: StoredUpload) -> None:
        fields = {"format_version": FORMAT_VERSION, **asdict(upload)}
        write_text(self._file(upload.id), json.dumps(fields), overwrite=True)

    def _file(self, upload_id: str) -> Path:
        return self._folder / f"{upload_id}.json"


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
            track: [{**upload.tracks[track][cue.id], **cue.as_json()} for cue in cues]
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
                return upload.cue(track, place).as_json()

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
