"""What passes between the page and its routes: JSON, thumbnails and training files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from aiohttp import web

from preprocessing.video import Video
from preprocessing.video.sampling import jpeg
from serving.captioning.formats import csv_row
from serving.protocol.status import invalid

_THUMBNAIL_SIDE, _THUMBNAIL_QUALITY = 480, 70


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


def thumbnails(video: Video, times: Iterable[float]) -> Iterator[bytes]:
    """A small JPEG of what a player shows at each of the ascending `times`."""
    for picture in video.pictures(min(max(t - video.start, 0), video.duration) for t in times):
        small = picture.copy()
        small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        yield jpeg(small, _THUMBNAIL_QUALITY)


def training_file(rows: Iterable[tuple[Path | str, float, float, str]]) -> str:
    """A captions file that `--dataset=folder` reads."""
    lines = (csv_row([str(video), start, end, caption]) for video, start, end, caption in rows)
    return "video,start,end,caption\n" + "".join(lines)
