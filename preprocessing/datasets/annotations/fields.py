"""A caption's fields, and the names under which they go round."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pipeline.errors import CutlineError
from preprocessing.video.excerpts import Span, seconds_text
from preprocessing.video.filenames import clip_id

MAX_CAPTION_CHARACTERS = 2000
Role = Literal["captions", "references", "predictions"]

# Best first: beside "video_id", a column "id" numbers the captions.
_CLIP = (
    "videoid", "clipid", "imageid", "vidid", "filename", "videofile", "videofilename", "videoname",
    "clipname", "videopath", "filepath", "video", "clip", "file", "path", "vid", "videos", "id",
    "name", "key", "imagename", "imagepath", "image", "photo", "picture", "youtubeid",
)  # fmt: skip
_FILE = tuple(key for key in _CLIP if not key.endswith(("id", "key")))
_CAPTION = r"(captions?|descriptions?|sentences?|text|captiontext|desc|annotations?|encap)\d*"
_REFERENCE = r"(references?|refs?|groundtruths?|truth|gt|gold|targets?)(captions?)?\d*"
_PREDICTION = (
    r"(predictions?|predicted|preds?|hypothesis|hyp|generated|candidate|output)(captions?)?\d*"
)
_WEAK_CAPTION = r"labels?|comment|raw"
# The first kind of column that a file has is the one that is read.
_KINDS: dict[Role, tuple[str, ...]] = {
    "captions": (_CAPTION, _REFERENCE, _WEAK_CAPTION, _PREDICTION),
    "references": (_REFERENCE, _CAPTION, _WEAK_CAPTION, _PREDICTION),
    "predictions": (_PREDICTION, _CAPTION, _WEAK_CAPTION, _REFERENCE),
}
_UNITS = ("", "time", "s", "sec", "secs", "seconds", "times", "timestamp")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:e[-+]?\d\d?)?|\.\d+) ?s?")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Row:
    """One caption.

    Attributes:
        place: Where the file has it, for messages: "line 3".
        suffix: The extension that was written after the id, if any.
        file: The video's name, where the file has one beside the id.
        span: The part of the video that the caption is about, if not the whole.
    """

    clip: str
    caption: str
    place: str
    split: str = ""
    language: str = ""
    suffix: str = ""
    file: str = ""
    span: Span | None = None

    @classmethod
    def of(
        cls,
        clip: str,
        caption: str,
        place: str,
        split: str = "",
        language: str = "",
        file: str = "",
        span: Span | None = None,
    ) -> "Row":
        """A row with its id and spacing made regular."""
        if len(caption) > MAX_CAPTION_CHARACTERS:
            raise CutlineError(
                f"{place}: a caption of {len(caption)} characters, over the limit of "
                f"{MAX_CAPTION_CHARACTERS}; is a closing quote missing?"
            )
        clip, caption = (_text(value) for value in (clip.strip(), " ".join(caption.split())))
        if not clip:
            raise CutlineError(f"{place}: a caption without a clip id")
        name, mark, number = clip.rpartition("#")
        if mark and number.isdecimal() and name != clip_id(name):
            clip = name  # Flickr8k numbers each photograph's captions: dog.jpg#0.
        stem = clip_id(clip)
        names = stem, split.strip(), language.strip(), clip[len(stem) :], _text(file.strip())
        stem, split, language, suffix, file = map(sys.intern, names)
        return cls(stem, caption, place, split, language, suffix, file, span)

    @property
    def is_english(self) -> bool:
        """True also where the file names no language."""
        return bool(re.match(r"$|(en|eng|english)(?![a-z])", self.language.lower()))

    def standard_split(self) -> str | None:
        """One of train, val and test; None where the row names no split."""
        if self.split and self.split.lower() not in _SPLITS:
            raise CutlineError(f"{self.place}: split {self.split!r} is none of train, val and test")
        return _SPLITS.get(self.split.lower())


@dataclass(frozen=True)
class Columns:
    """Which of a header's, or a JSON object's, names hold each field."""

    clip: tuple[int, ...]  # Microsoft's corpus spreads the id over VideoID, Start and End.
    captions: tuple[int, ...]
    split: int | None
    language: int | None
    file: int | None = None
    start: int | None = None
    end: int | None = None

    @classmethod
    def find(cls, names: Iterable[str], role: Role = "captions") -> "Columns | None":
        keys = [re.sub(r"[\W_]+", "", name.lower()) for name in names]

        def first(*wanted: str) -> int | None:
            return next((keys.index(key) for key in wanted if key in keys), None)

        clip = first(*_CLIP)
        if clip is None:
            return None
        is_corpus = {"videoid", "start", "end", "language", "description"} <= set(keys)
        # MSR-VTT's times say where in a YouTube video its files were cut from.
        is_cut = is_corpus or {"videoid", "url", "category"} <= set(keys)
        captions = _caption_columns(keys, clip, role)
        if not captions and keys[clip] == "videoid" and "name" in keys:  # WebVid.
            captions = [keys.index("name")]
        file = first(*_FILE) if keys[clip] not in _FILE else None
        return cls(
            (clip, keys.index("start"), keys.index("end")) if is_corpus else (clip,),
            tuple(captions),
            first("split", "subset", "set", "partition"),
            first("language", "lang"),
            None if file in captions else file,
            None if is_cut else first(*(a + b for a in ("start", "begin") for b in _UNITS)),
            None if is_cut else first(*(a + b for a in ("end", "stop") for b in _UNITS)),
        )

    def span(self, values: Sequence[object], place: str) -> Span | None:
        """A start with no column of ends says where a clip was cut from, and is passed over."""
        if self.start is None or self.end is None:
            return None
        return read_span(values[self.start], values[self.end], place)


def read_span(start: object, end: object, place: str) -> Span | None:
    """Either may be empty, for the video's own start or end."""
    first, last = _seconds(start, place), _seconds(end, place)
    if first is None and last is None:
        return None
    return first or 0.0, math.inf if last is None else last


def part_id(clip: str, span: Span | None) -> str:
    """The id of a part of a video: talk_5_9.5, or talk_5_end."""
    times = (seconds_text(time) if time < math.inf else "end" for time in span or ())
    return "_".join([clip, *times])


def _seconds(value: object, place: str) -> float | None:
    if (text := str(value).strip().lower()) in ("", "none", "null", "nan", "na", "n/a"):
        return None
    if not (found := _TIME.fullmatch(text)):
        raise CutlineError(f"{place}: {text[:40]!r} is no time; write seconds, as 75.5, or 1:15.5")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups())
    return round(3600 * hours + 60 * minutes + seconds, 3)


def _caption_columns(keys: list[str], clip: int, role: Role) -> list[int]:
    for kind in _KINDS[role]:
        found = [n for n, key in enumerate(keys) if re.fullmatch(kind, key)]
        if found and (role, kind) == ("references", _PREDICTION) and len(keys) > len(found) + 1:
            return []  # The references are in a column of some other name.
        if len({keys[n].rstrip("0123456789") for n in found}) > 1:
            found = [n for n in found if keys[n].startswith("caption")] or found
        if found:
            return found
    numbered = [n for n, key in enumerate(keys) if key.isdecimal() and n > clip]
    return numbered if numbered and keys[numbered[0]] in ("0", "1") else []


def _text(value: str) -> str:
    """Composed accents, and no lone surrogate from a JSON escape."""
    return unicodedata.normalize("NFC", value.encode("utf-8", "replace").decode())
