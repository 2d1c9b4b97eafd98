"""A video's tracks as a file to save: a transcript, subtitles, or captions to train on."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from aiohttp import web

from serving.library.results import IndexedCue
from serving.server.protocol import invalid
from serving.server.receiving import MOST_SECONDS, cues_of, json_body, number
from tracks.catalog import TRACKS
from tracks.cues import Cue
from tracks.formats.subtitles import SUBTITLES, subtitles
from tracks.formats.tables import csv_row
from tracks.formats.transcript import TRANSCRIPTS, Description

_OF_ONE_TRACK = (*SUBTITLES, "training")
FORMATS = (*TRANSCRIPTS, "json", *_OF_ONE_TRACK)
Tracks = Mapping[str, Sequence[Cue]]


async def render(request: web.Request) -> web.Response:
    """`POST /render`, for tracks that a program holds."""
    body = await json_body(request)
    kind, name, given = body.get("format"), body.get("video"), body.get("tracks")
    if not isinstance(name, str) or not isinstance(given, dict) or not {*given} <= {*TRACKS}:
        raise invalid(f"Send the video's name, and tracks from among {', '.join(TRACKS)}")
    tracks = {track: cues_of(cues, track) for track, cues in given.items()}
    duration = number(body.get("duration", 0), "duration", MOST_SECONDS)
    return await asyncio.to_thread(tracks_as_file, kind, name, duration, tracks)


def chosen_tracks(stored: Mapping[str, Sequence[IndexedCue]], track: str | None) -> Tracks:
    """Returns the one `track`, or for None all that have cues, with people's edits marked."""
    if track is not None and track not in stored:
        raise invalid(f"This video has no track {track!r}; choose from {', '.join(stored)}")
    return {
        name: [
            Cue(cue.start, cue.end, cue.text, cue.confidence, cue.details, cue.original is not None)
            for cue in cues
        ]
        for name, cues in stored.items()
        if name == track or (track is None and cues and name in TRACKS)
    }


def tracks_as_file(kind: object, video: str, duration: float, tracks: Tracks) -> web.Response:
    text = _rendered(kind, video, duration, {name: shown(name, tracks[name]) for name in tracks})
    return web.Response(
        body=text.encode(errors="replace"), headers={"Content-Disposition": "attachment"}
    )


def shown(track: str, cues: Sequence[Cue]) -> tuple[Cue, ...]:
    """Leaves out the cues that a person has removed by blanking them. Shots never have a text."""
    return tuple(cue for cue in cues if cue.text.strip() or track == "shots")


def training_file(rows: Iterable[tuple[Path | str, float, float, str]]) -> str:
    """Returns a captions file that `--dataset=folder` reads."""
    lines = (csv_row([str(video), start, end, caption]) for video, start, end, caption in rows)
    return "video,start,end,caption\n" + "".join(lines)


def _rendered(
    kind: object, video: str, duration: float, tracks: Mapping[str, tuple[Cue, ...]]
) -> str:
    if not isinstance(kind, str) or kind not in FORMATS:
        raise invalid(f"format must be one of {', '.join(FORMATS)}")
    if kind not in _OF_ONE_TRACK:
        description = Description(Path(video).name, duration, tracks)
        return json.dumps(description.as_json()) if kind == "json" else description.transcript(kind)
    if len(tracks) != 1:
        raise invalid(f"{kind} holds one track, and {len(tracks)} were given")
    ((track, cues),) = tracks.items()
    if kind == "training":  # Excel needs the mark.
        return "\ufeff" + training_file((video, cue.start, cue.end, cue.text) for cue in cues)
    return subtitles(track, cues, kind)
