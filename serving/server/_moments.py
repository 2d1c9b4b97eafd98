"""`POST /library/export`: moments of indexed videos as clips in a ZIP, or as an edit list."""

import asyncio
import functools
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from aiohttp import web

from pipeline.errors import CutlineError
from serving.library.searching import Catalogue
from serving.server._page_data import cues_of, json_body, number
from serving.server._worker import Channel, Workers
from serving.server.protocol import invalid
from tracks.formats.clips import write_clips
from tracks.formats.edit_lists import EDIT_LISTS, edit_list
from tracks.formats.footage import Clip

_MOST_MOMENTS, _MOST_MINUTES_OF_CLIPS, _LONGEST_HANDLES = 10_000, 60, 60
_AT_ONCE, _CHUNK_BYTES = 2, 1 << 20


class MomentExport:
    def __init__(self, catalogue: Catalogue, workers: Workers) -> None:
        self._catalogue, self._workers = catalogue, workers
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        body = await json_body(request)
        kind, handles = body.get("format"), body.get("handles", 0)
        if kind not in ("clips", *EDIT_LISTS):
            raise invalid(f"format must be one of clips, {', '.join(EDIT_LISTS)}")
        handles = number(handles, "handles", _LONGEST_HANDLES)
        clips = await asyncio.to_thread(self._clips, body.get("moments"))
        if kind != "clips":
            text = await asyncio.to_thread(edit_list, clips, kind, handles=handles)
            encoding = "utf-8-sig" if kind == "csv" else "utf-8"  # Excel needs the mark.
            return web.Response(
                body=text.encode(encoding, "replace"), headers=_file(EDIT_LISTS[kind])
            )
        if sum(clip.end - clip.start + 2 * handles for clip in clips) > 60 * _MOST_MINUTES_OF_CLIPS:
            raise invalid(f"These clips last over {_MOST_MINUTES_OF_CLIPS} minutes; save fewer")
        async with self._slots:
            with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
                task = functools.partial(_zipped, clips, handles, Path(folder))
                return await _sent(request, await self._workers.run(task, "the clips"))

    def _clips(self, moments: Any) -> list[Clip]:
        cues, file_of = cues_of(moments, "moments"), functools.cache(self._catalogue.file_of)
        if not 1 <= len(cues) <= _MOST_MOMENTS:
            raise invalid(f"Send from 1 to {_MOST_MOMENTS:,} moments")
        clips = []
        for moment, cue in zip(moments, cues, strict=True):
            video = int(number(moment.get("video"), "video", 10**15))
            path, name = file_of(video), moment.get("name")
            # A browser keeps its moments for longer than an index may keep its numbers.
            if path is None or name not in (None, path.name):
                raise invalid(f"{name or video}: not in the index, or moved or changed since")
            clips.append(Clip(path, cue.start, cue.end, cue.text))
        return clips


def _zipped(clips: list[Clip], handles: float, folder: Path, _: Channel) -> Path:
    """In a worker: writes the clips and their archive into `folder`."""
    with zipfile.ZipFile(folder / "clips.zip", "w") as archive:
        for written in write_clips(clips, folder, handles=handles):
            if isinstance(written, CutlineError):
                raise written
            archive.write(written, written.name.encode(errors="replace").decode())
            written.unlink()
    return folder / "clips.zip"


async def _sent(request: web.Request, archive: Path) -> web.StreamResponse:
    """Sends it before returning, since its folder is then removed."""
    response = web.StreamResponse(headers={**_file(".zip"), "Content-Type": "application/zip"})
    response.content_length = archive.stat().st_size
    await response.prepare(request)
    with archive.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            await response.write(chunk)
    return response


def _file(suffix: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="moments{suffix}"'}
