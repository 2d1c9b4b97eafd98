"""`POST /render`: tracks that the page holds, with their edits, as a file to save."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from serving.server._page_data import MOST_SECONDS, cues_of, json_body, number, training_file
from serving.server.protocol import invalid
from tracks.catalog import TRACKS
from tracks.cues import Cue
from tracks.formats.subtitles import SUBTITLES, subtitles
from tracks.formats.transcript import TRANSCRIPTS, Description

_OF_ONE_TRACK = (*SUBTITLES, "training")
_FORMATS = (*TRANSCRIPTS, "json", *_OF_ONE_TRACK)


async def render(request: web.Request) -> web.Response:
    text = await asyncio.to_thread(_rendered, await json_body(request))
    return web.Response(
        body=text.encode(errors="replace"), headers={"Content-Disposition": "attachment"}
    )


def _rendered(body: Mapping[str, Any]) -> str:
    kind, name, given = body.get("format"), body.get("video"), body.get("tracks")
    if kind not in _FORMATS:
        raise invalid(f"format must be one of {', '.join(_FORMATS)}")
    if not isinstance(name, str) or not isinstance(given, dict) or not {*given} <= {*TRACKS}:
        raise invalid(f"Send the video's name, and tracks from among {', '.join(TRACKS)}")
    tracks = {track: _kept(track, cues_of(cues, track)) for track, cues in given.items()}
    if kind in _OF_ONE_TRACK:
        if len(tracks) != 1:
            raise invalid(f"{kind} holds one track, and {len(tracks)} were sent")
        ((track, cues),) = tracks.items()
        if kind == "training":
            return "\ufeff" + training_file((name, cue.start, cue.end, cue.text) for cue in cues)
        return subtitles(track, cues, kind)
    description = Description(name, number(body.get("duration"), "duration", MOST_SECONDS), tracks)
    return json.dumps(description.as_json()) if kind == "json" else description.transcript(kind)


def _kept(track: str, cues: list[Cue]) -> tuple[Cue, ...]:
    """A person removes a cue by blanking it. Shots never have a text."""
    return tuple(cue for cue in cues if cue.text.strip() or track == "shots")
