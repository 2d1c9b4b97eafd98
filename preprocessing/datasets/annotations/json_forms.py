"""Captions in JSON: by clip, as a list of objects or JSON Lines, and COCO's and MSR-VTT's forms."""

import json
from collections.abc import Iterator
from typing import Any

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations.fields import Columns, Row


def json_rows(text: str) -> Iterator[Row]:
    documents = _documents(text)
    document = documents[0] if len(documents) == 1 else documents
    if isinstance(document, list):
        return _objects(document, {})
    if not isinstance(document, dict):
        raise CutlineError("expected a JSON list of captions, or an object of them by clip id")
    for key in ("sentences", "annotations", "data"):
        entries = document.get(key)
        if isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries):
            return _objects(entries, _splits(document.get("videos")))
    if (columns := Columns.find(document)) and columns.captions and "caption" in document:
        return _objects([document], {})  # JSON Lines with one line.
    return (
        Row.of(clip, caption, f"clip {clip!r}")
        for clip, value in document.items()
        for caption in _captions(value, f"clip {clip!r}")
    )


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


def _splits(videos: Any) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for video in videos if isinstance(videos, list) else []:
        if isinstance(video, dict) and "video_id" in video and "split" in video:
            splits.setdefault(str(video["video_id"]), []).append(str(video["split"]))
    return splits


def _objects(entries: list[Any], splits: dict[str, list[str]]) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], Columns | None] = {}
    for number, entry in enumerate(entries, 1):
        place = f"entry {number}"
        names = tuple(entry) if isinstance(entry, dict) else ()
        if names not in layouts:
            layouts[names] = Columns.find(names)
        columns = layouts[names]
        if not columns or not columns.captions:
            raise CutlineError(f'{place}: expected an object with "id" and "caption"')
        values = list(entry.values())
        if not all(isinstance(values[n], str) for n in columns.clip):
            raise CutlineError(f"{place}: the id is neither text nor a number")
        clip = "_".join(values[n] for n in columns.clip)
        own, language = (
            "" if n is None else str(values[n] or "") for n in (columns.split, columns.language)
        )
        captions = [caption for n in columns.captions for caption in _captions(values[n], place)]
        for split in dict.fromkeys(splits.get(clip, [own])):
            yield from (Row.of(clip, caption, place, split, language) for caption in captions)


def _captions(value: Any, place: str) -> list[str]:
    captions = []
    for item in value if isinstance(value, list) else [value]:
        caption = item.get("caption", item) if isinstance(item, dict) else item
        if not isinstance(caption, str | None):
            raise CutlineError(f"{place}: a caption is text, not {type(caption).__name__}")
        captions.append(caption or "")
    return captions or [""]
