"""Gathered moments: what the index now says of them, and their export as clips or an edit list.

A browser keeps a moment for longer than an index keeps its numbers or a file its name. So a moment
holds its video's digest, and in place of words the `origin` of them: a track, a span and its cues.
"""

import asyncio
import functools
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import web

from pipeline.errors import CutlineError
from serving.library.results import IndexedCue, IndexedVideo
from serving.library.searching import Catalogue
from serving.server.protocol import invalid
from serving.server.receiving import cues_of, json_body, number
from serving.server.workers import Channel, Workers, scratch_folder
from tracks.cues import Cue
from tracks.formats.clips import write_clips
from tracks.formats.edit_lists import EDIT_LISTS, edit_list
from tracks.formats.footage import Clip

_MOST_MOMENTS = 10_000
_MOST_MINUTES_OF_CLIPS = 60
_LONGEST_HANDLES = 60  # Seconds.
_ARCHIVES_AT_ONCE = 2
_CHUNK_BYTES = 1 << 20
Moment = Mapping[str, Any]


class MomentRoutes:
    def __init__(self, catalogue: Catalogue, workers: Workers) -> None:
        self._catalogue, self._workers = catalogue, workers
        self._slots = asyncio.Semaphore(_ARCHIVES_AT_ONCE)

    async def look_up(self, request: web.Request) -> web.Response:
        moments = _moments_in(await json_body(request))
        reader = _Reader(self._catalogue)
        found = await asyncio.to_thread(lambda: [reader.current(moment) for moment in moments])
        return web.json_response({"moments": found})

    async def export(self, request: web.Request) -> web.StreamResponse:
        body = await json_body(request)
        kind = body.get("format")
        if kind not in ("clips", *EDIT_LISTS):
            raise invalid(f"format must be one of clips, {', '.join(EDIT_LISTS)}")
        handles = number(body.get("handles", 0), "handles", _LONGEST_HANDLES)
        moments, reader = _moments_in(body), _Reader(self._catalogue)
        clips = await asyncio.to_thread(lambda: [reader.clip(moment) for moment in moments])
        if kind != "clips":
            return await asyncio.to_thread(edit_list_as_file, clips, kind, handles)
        if sum(clip.end - clip.start + 2 * handles for clip in clips) > 60 * _MOST_MINUTES_OF_CLIPS:
            raise invalid(f"These clips last over {_MOST_MINUTES_OF_CLIPS} minutes; save fewer")
        async with self._slots:
            with scratch_folder() as folder:
                task = functools.partial(_write_archive, clips, handles, folder)
                return await _send_archive(request, await self._workers.run(task, "the clips"))


def edit_list_as_file(clips: Sequence[Clip], kind: str, handles: float = 0) -> web.Response:
    encoding = "utf-8-sig" if kind == "csv" else "utf-8"  # Excel needs the mark.
    body = edit_list(clips, kind, handles=handles).encode(encoding, "replace")
    return web.Response(body=body, headers=_attachment(EDIT_LISTS[kind]))


class _Reader:
    """Looks up the moments of one request, and reads each video's tracks once."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._entry = functools.cache(catalogue.video)
        self._tracks = functools.cache(catalogue.tracks)
        self._file = functools.cache(catalogue.file_of)

    def current(self, moment: Moment) -> dict[str, Any]:
        """Returns the moment's video and words as they are now, or why it cannot be saved."""
        name = moment.get("name") or f"video {moment['video']}"
        if not (video := self._video(moment)):
            return {"problem": f"{name}: not in the index, or its drive is away"}
        path = self._file(video.id)
        found = {
            "video": video.id,
            "digest": video.digest,
            "name": (path or video.path).name,
            "problem": None if path else f"{name}: moved or changed; run cutline index again",
        }
        track, cues = self._origin(video.id, moment)
        if cues:
            span = {"start": cues[0].start, "end": max(cue.end for cue in cues)}
            found |= {
                "origin": {"track": track, "cues": [cue.id for cue in cues], **span},
                "text": " ".join(cue.text for cue in cues if cue.text),
                "confidence": cues[0].confidence,
                "original": cues[0].original,
            }
        return found

    def clip(self, moment: Moment) -> Clip:
        """Its text is the index's if the moment has an origin, and otherwise the sender's."""
        found = self.current(moment)
        if found["problem"] or not (path := self._file(found["video"])):
            raise invalid(found["problem"])
        text = (found if moment.get("origin") else moment).get("text", "")
        return Clip(path, moment["start"], moment["end"], text)

    def _video(self, moment: Moment) -> IndexedVideo | None:
        digest = moment.get("digest")
        with suppress(CutlineError):
            if digest and (video := self._catalogue.video_with(digest)):
                return self._entry(video)
            # The number may be another video's by now. The name or the words must bear it out.
            entry = self._entry(moment["video"])
            if moment.get("name") in (None, entry.path.name):
                return entry
            tracks = {} if digest else self._tracks(entry.id)
            if any(_quoted(cues, moment) for cues in tracks.values()):
                return entry
        return None

    def _origin(self, video: int, moment: Moment) -> tuple[str, list[IndexedCue]]:
        """Returns the track and the cues that the moment's words come from."""
        tracks = self._tracks(video)
        if origin := moment.get("origin"):
            cues = _touching(tracks.get(track := origin.get("track"), []), origin)
            named = [cue for cue in cues if cue.id in origin.get("cues", ())]
            # A search names no cues, and a track that is made again has new ones.
            return track, named or _quoted(cues, moment) or _mostly_in(cues, origin)
        # Only the words are known. If no cue has them any longer, someone has edited them since.
        found = [(track, _quoted(cues, moment)) for track, cues in tracks.items()]
        for track, cues in tracks.items():
            found.append((track, [cue for cue in _mostly_in(cues, moment) if cue.original]))
        return next((one for one in found if one[1]), ("", []))


def _touching(cues: Sequence[IndexedCue], span: Moment) -> list[IndexedCue]:
    return [cue for cue in cues if cue.start <= span["end"] and span["start"] <= cue.end]


def _mostly_in(cues: Sequence[IndexedCue], span: Moment) -> list[IndexedCue]:
    """Returns the cues whose middle lies in the span, or else those that show at its middle."""
    inside = [cue for cue in cues if span["start"] <= (cue.start + cue.end) / 2 <= span["end"]]
    middle = (span["start"] + span["end"]) / 2
    return inside or [cue for cue in cues if cue.start <= middle <= cue.end]


def _quoted(cues: Sequence[IndexedCue], moment: Moment) -> list[IndexedCue]:
    """Returns the run of cues in the moment's span that its text quotes, as edited or as made."""
    middle = (moment["start"] + moment["end"]) / 2
    near = _touching(cues, moment)
    # Neighbours may have the same words, so runs that begin by the middle are tried last to first.
    for first in sorted(range(len(near)), key=lambda n: (near[n].start > middle, -near[n].start)):
        rest = moment["text"]
        for count, cue in enumerate(near[first:], 1):
            words = next((t for t in (cue.text, cue.original) if t and rest.startswith(t)), None)
            if words is None:
                break
            if not (rest := rest.removeprefix(words).lstrip()):
                return near[first : first + count]
    return []


def _moments_in(body: Mapping[str, Any]) -> list[Moment]:
    """Returns the request's moments, with every field that is read here checked."""
    cues = cues_of(body.get("moments"), "moments")
    if not 1 <= len(cues) <= _MOST_MOMENTS:
        raise invalid(f"Send from 1 to {_MOST_MOMENTS:,} moments")
    return [_checked(moment, cue) for moment, cue in zip(body["moments"], cues, strict=True)]


def _checked(moment: Moment, cue: Cue) -> Moment:
    if origin := moment.get("origin"):
        (span,) = cues_of([origin], "origin")
        if not isinstance(origin.get("cues", []), list):
            raise invalid("origin: cues must be a list of their numbers")
        origin = {**origin, "start": span.start, "end": span.end}
    names = moment.get("name"), moment.get("digest"), (origin or {}).get("track")
    if not all(isinstance(name, str | None) for name in names):
        raise invalid("A moment's name, digest and track must be strings")
    video = int(number(moment.get("video"), "video", 10**15))
    checked = {"video": video, "start": cue.start, "end": cue.end, "text": cue.text}
    return {**moment, **checked, "origin": origin}


def _write_archive(clips: list[Clip], handles: float, folder: Path, _: Channel) -> Path:
    """In a worker: writes the clips and their archive into `folder`."""
    with zipfile.ZipFile(folder / "clips.zip", "w") as archive:
        for written in write_clips(clips, folder, handles=handles):
            if isinstance(written, CutlineError):
                raise written
            archive.write(written, written.name.encode(errors="replace").decode())
            written.unlink()
    return folder / "clips.zip"


async def _send_archive(request: web.Request, archive: Path) -> web.StreamResponse:
    """Sends it before returning, since its folder is then removed."""
    headers = {**_attachment(".zip"), "Content-Type": "application/zip"}
    response = web.StreamResponse(headers=headers)
    response.content_length = archive.stat().st_size
    await response.prepare(request)
    with archive.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            await response.write(chunk)
    return response


def _attachment(suffix: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="moments{suffix}"'}
