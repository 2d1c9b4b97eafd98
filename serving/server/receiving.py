"""Reads what a request sends: JSON, or a video as its body or in a form."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import BadHttpMessage

from pipeline.errors import CutlineError
from preprocessing.video.movie import MAX_HOURS
from serving.captioning.describer.question import question_for
from serving.server.options import ServerOptions
from serving.server.protocol import invalid
from tracks.catalog import TRACKS
from tracks.cues import Cue

_PARAMETERS = ("tracks", "question", "language", "thumbnails", "name")
_CHUNK_BYTES = 1 << 20
_MOST_FIELD_BYTES = 1 << 16  # Room for the longest question, in any script.
_MOST_FIELDS = 32
_LONGEST_NAME = 1000  # Characters.
# A sender holds a place in the queue. One that sends less than this, about a kilobyte a second,
# in any one period has stalled, and loses it.
_STALL_SECONDS = 30
_LEAST_BYTES_PER_PERIOD = 1 << 15
_HOW = "send one, such as with curl -F video=@clip.mp4 or curl --data-binary @clip.mp4"
MOST_SECONDS = MAX_HOURS * 3600


async def json_body(request: web.Request) -> dict[str, Any]:
    # Another site's page cannot send this type without a preflight, which is never granted.
    if request.content_type != "application/json":
        raise invalid("Send JSON as the body, with Content-Type: application/json")
    try:
        body = await request.json()
    except (ValueError, LookupError, RecursionError) as error:
        raise invalid(f"JSON Parse error: {error}") from None
    if not isinstance(body, dict):
        raise invalid("The body must be a JSON object")
    return body


def number(value: Any, name: str, most: float) -> float:
    """`value`, from JSON or from an address, if it is a number from 0 to `most`."""
    try:
        if not isinstance(value, bool) and 0 <= float(value) <= most:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise invalid(f"{name} must be a number from 0 to {most:,.0f}")


def cues_of(entries: Any, name: str) -> list[Cue]:
    """The cues in a JSON list of objects with a start, an end, and perhaps a text."""
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise invalid(f"{name} must be a list of objects that have a start, an end and a text")
    cues = []
    for entry in entries:
        start, end = (number(entry.get(key), key, MOST_SECONDS) for key in ("start", "end"))
        text, confidence = entry.get("text", ""), entry.get("confidence")
        if end < start or not isinstance(text, str):
            raise invalid(f"{name}: a text must be a string, and no end may precede its start")
        sure = None if confidence is None else number(confidence, "confidence", 1)
        text = text.encode(errors="replace").decode()
        cues.append(Cue(start, end, text, sure, edited=entry.get("edited") is True))
    return cues


@dataclass(frozen=True)
class Upload:
    """A video that was sent, and what its sender wants to know.

    Attributes:
        path: Where it was saved.
        name: What its sender calls it, for messages.
        tracks: None for all that can be made.
    """

    path: Path
    name: str
    tracks: tuple[str, ...] | None = None
    question: str | None = None
    language: str | None = None
    thumbnails: bool = False


async def receive(request: web.Request, path: Path, options: ServerOptions) -> Upload:
    """Saves the video at `path`. Parameters come from the address and from the form's fields."""
    reading, arrived = asyncio.create_task(_read(request, path, options)), 0
    try:
        while True:
            await asyncio.wait([reading], timeout=_STALL_SECONDS)
            if reading.done():
                return reading.result()
            if request.content.total_bytes - arrived < _LEAST_BYTES_PER_PERIOD:
                raise web.HTTPRequestTimeout(text="The video stopped arriving; send it again")
            arrived = request.content.total_bytes
    finally:
        reading.cancel()


async def _read(request: web.Request, path: Path, options: ServerOptions) -> Upload:
    given = list(request.query.items())
    upload = _parsed(path, given)  # So that a wrong address is refused before the video is sent.
    _check_size((request.content_length or 0) - _MOST_FIELD_BYTES, upload.name, options)
    if request.content_type == "multipart/form-data":
        try:
            upload = _parsed(path, [*await _read_form(request, path, options), *given])
        except (ValueError, AssertionError, LookupError, RuntimeError, BadHttpMessage) as error:
            raise invalid(f"The form cannot be read ({error})") from None
    else:
        await _save(request.content.read, path, upload.name, options)
    if not path.exists() or not path.stat().st_size:
        raise invalid(f"{upload.name}: the video is missing or empty; {_HOW}")
    return upload


async def _read_form(
    request: web.Request, path: Path, options: ServerOptions
) -> list[tuple[str, str]]:
    """Saves the form's file, and returns its name followed by the other fields."""
    fields: list[tuple[str, str]] = []
    async for part in await request.multipart():
        if not isinstance(part, BodyPartReader) or len(fields) > _MOST_FIELDS:
            raise invalid(f"The form is nested, or has over {_MOST_FIELDS} fields")
        if part.name != "video" and part.filename is None:
            fields.append((part.name or "", await _text(part)))
        elif path.exists():
            raise invalid("The form has two files; send one video in each request")
        else:
            fields.insert(0, ("name", part.filename or "upload"))
            await _save(part.read_chunk, path, fields[0][1], options)
    return fields


async def _text(part: BodyPartReader) -> str:
    data = b""
    while not part.at_eof():
        data += await part.read_chunk()
        if len(data) > _MOST_FIELD_BYTES:
            raise invalid(f"The field {part.name} is over {_MOST_FIELD_BYTES >> 10} KB")
    return data.decode(part.get_charset("utf-8"))


async def _save(
    read: Callable[[int], Awaitable[bytes]], path: Path, name: str, options: ServerOptions
) -> None:
    try:
        with path.open("wb") as file:
            while chunk := await read(_CHUNK_BYTES):
                _check_size(file.tell() + len(chunk), name, options)
                file.write(chunk)
    except ConnectionError:
        raise
    except OSError as error:
        text = f"{name}: the server cannot store it ({error.strerror})"
        raise web.HTTPInsufficientStorage(text=text) from None


def _check_size(size: int, name: str, options: ServerOptions) -> None:
    if size > (most := options.max_upload_mb << 20):
        text = f"{name}: over {options.max_upload_mb:,} MB; serve with a higher --max-upload-mb"
        raise web.HTTPRequestEntityTooLarge(most, size, text=text)


def _parsed(path: Path, given: list[tuple[str, str]]) -> Upload:
    """Of a parameter that is given twice the last counts, but tracks add up."""
    last = dict(given)
    if unknown := sorted(last.keys() - {*_PARAMETERS}):
        raise invalid(f"There is no parameter {unknown[0]!r}; choose from {', '.join(_PARAMETERS)}")
    named = re.findall(r"[^\s,]+", ",".join(value for key, value in given if key == "tracks"))
    if unknown := sorted({*named} - {*TRACKS}):
        raise invalid(f"There is no track {unknown[0]!r}; choose from {', '.join(TRACKS)}")
    if (thumbnails := last.get("thumbnails", "false").lower()) not in ("true", "false"):
        raise invalid("thumbnails is true or false")
    try:
        question = question_for(prompt=last["question"]).text if last.get("question") else None
    except CutlineError as error:
        raise invalid(f"question: {error}") from None
    chooses = "tracks" in last or question is not None
    name = (last.get("name") or "upload")[:_LONGEST_NAME]
    return Upload(
        path,
        name.encode(errors="replace").decode(),
        tuple(track for track in TRACKS if track in named) if chooses else None,
        question,
        last.get("language") or None,
        thumbnails == "true",
    )
