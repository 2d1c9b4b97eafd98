"""Captions in JSON: by clip, as a list of objects or JSON Lines, and the public datasets' forms."""

import functools
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations.fields import Columns, Role, Row, read_span
from preprocessing.video.excerpts import Span

_WRAPPERS = ("sentences", "annotations", "data", "database", "videos", "images")
_columns = functools.lru_cache(256)(Columns.find)


def json_rows(text: str, role: Role = "captions") -> Iterator[Row]:
    documents = _documents(text)
    if not all(isinstance(document, list | dict) for document in documents):
        raise CutlineError("expected a JSON list of captions, or an object of them by clip id")
    for number, document in enumerate(documents, 1):
        if isinstance(document, list):
            yield from _listed(document, {}, role)
        elif _is_line(document, role, alone=len(documents) == 1):
            yield from _entry(document, f"entry {number}", role)
        else:
            yield from _wrapped(document, role)


def _is_line(document: dict[str, Any], role: Role, alone: bool) -> bool:
    """Whether this is a line of JSON Lines, which may be the only one, or a whole file's worth."""
    columns = _columns(tuple(document), role)
    if not alone and not any(key in _WRAPPERS for key in document):
        return True
    if not columns or not columns.captions:
        return False
    key, clip = list(document.items())[columns.clip[0]]
    return isinstance(clip, str) and (key != "name" or not document.keys() & set(_WRAPPERS))


def _wrapped(document: dict[str, Any], role: Role) -> Iterator[Row]:
    for key in _WRAPPERS:
        inner = document.get(key)
        if isinstance(inner, list) and all(isinstance(entry, dict) for entry in inner):
            return _listed(inner, document, role)
        if isinstance(inner, dict) and all(isinstance(v, dict | list) for v in inner.values()):
            return _by_clip(inner, role)
    return _by_clip(document, role)


def _by_clip(document: dict[str, Any], role: Role) -> Iterator[Row]:
    for clip, value in document.items():
        fields = value if isinstance(value, dict) else {"captions": value}
        yield from _entry(_under(clip, fields), f"clip {clip!r}", role)


def _listed(entries: list[Any], document: dict[str, Any], role: Role) -> Iterator[Row]:
    """Beside the captions, MSR-VTT lists each video's split, and COCO each image's file."""
    splits: dict[str, dict[str, None]] = {}
    for video in _objects(document.get("videos")):
        if "video_id" in video and "split" in video:
            splits.setdefault(str(video["video_id"]), {})[str(video["split"])] = None
    described = _objects(document.get("images")) + _objects(document.get("videos"))
    files = {str(one.get("id")): str(one["file_name"]) for one in described if "file_name" in one}
    for number, entry in enumerate(entries, 1):
        for row in _entry(entry, f"entry {number}", role, files):
            yield from (replace(row, split=split) for split in splits.get(row.clip, ()))
            if row.clip not in splits:
                yield row


def _entry(
    entry: Any, place: str, role: Role, files: dict[str, str] | None = None
) -> Iterator[Row]:
    """The captions of one object. They may be objects in turn, each with its own times."""
    columns = _columns(tuple(entry), role) if isinstance(entry, dict) else None
    if not columns or not columns.captions:
        raise CutlineError(f'{place}: expected an object with "id" and "caption"')
    values = list(entry.values())
    if not all(isinstance(values[n], str) for n in columns.clip):
        raise CutlineError(f"{place}: the id is neither text nor a number")
    clip = "_".join(values[n] for n in columns.clip)
    split, language, file = (
        "" if n is None else str(values[n] or "")
        for n in (columns.split, columns.language, columns.file)
    )
    file = (files or {}).get(clip, file)
    whole = columns.span(values, place) or _pair(entry.get("segment"), place)
    items = [item for n in columns.captions for item in _as_list(values[n])]
    for item, span in zip(items, _spans(entry, len(items), place), strict=True):
        if isinstance(item, dict):
            for row in _entry(_under(clip, _with_caption(item)), place, role):
                fields = (
                    row.split or split,
                    row.language or language,
                    file,
                    row.span or span or whole,
                )
                yield Row.of(clip, row.caption, place, *fields)
        elif isinstance(item, str | None):
            yield Row.of(clip, item or "", place, split, language, file, span or whole)
        else:
            raise CutlineError(f"{place}: a caption is text, not {type(item).__name__}")


def _under(clip: str, fields: dict[str, Any]) -> dict[str, Any]:
    """`fields` as an entry for `clip`, whatever ids they hold themselves."""
    return {"video_id": clip} | fields | {"video_id": clip}


def _with_caption(item: dict[str, Any]) -> dict[str, Any]:
    """YouCook2 gives its test videos' segments without their sentences."""
    return {"sentence": "", **item} if item.keys() <= {"id", "segment"} else item


def _spans(entry: dict[str, Any], count: int, place: str) -> list[Span | None]:
    """ActivityNet's times, in a list of their own beside the sentences."""
    stamps = entry.get("timestamps", entry.get("timestamp"))
    if not isinstance(stamps, list) or not stamps:
        return [None] * count
    if not isinstance(stamps[0], list):
        return [_pair(stamps, place)] * count
    if len(stamps) != count:
        raise CutlineError(f"{place}: {len(stamps)} timestamps for {count} sentences")
    return [_pair(stamp, place) for stamp in stamps]


def _pair(times: Any, place: str) -> Span | None:
    if not isinstance(times, list):
        return None
    if len(times) != 2:
        raise CutlineError(f"{place}: expected a start and an end, found {len(times)} times")
    return read_span(times[0], times[1], place)


def _as_list(value: Any) -> list[Any]:
    return (value or [""]) if isinstance(value, list) else [value]


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in _as_list(value) if isinstance(item, dict)]


def _documents(text: str) -> list[Any]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_int=str, parse_float=str)
    documents, position = [], 0
    try:
        while position < len(text):
            if text[position].isspace():
                position += 1
            else:
                document, position = decoder.raw_decode(text, position)
                documents.append(document)
    except json.JSONDecodeError as error:
        raise CutlineError(f"line {error.lineno}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise CutlineError("the JSON is nested too deeply") from None
    return documents


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique: dict[str, Any] = {}
    for key, value in pairs:
        if key in unique:
            raise CutlineError(f"the key {key!r} appears twice in one object; merge the two")
        unique[key] = value
    return unique
