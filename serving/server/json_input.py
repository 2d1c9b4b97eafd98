"""Reads what a request sends as JSON, and refuses what is wrong in one sentence."""

from typing import Any

from aiohttp import web

from preprocessing.video.movie import MAX_HOURS
from serving.server.protocol import invalid
from tracks.cues import Cue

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
