"""A caption's fields, and the names under which they go round."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from pipeline.errors import CutlineError
from preprocessing.video.filenames import clip_id

MAX_CAPTION_CHARACTERS = 2000

# Best first: beside "video_id", a column "id" numbers the captions.
_CLIP = (
    "videoid", "clipid", "imageid", "vidid", "filename", "videofile", "videofilename", "videoname",
    "clipname", "videopath", "filepath", "video", "clip", "file", "path", "vid", "videos", "id",
    "name", "key",
)  # fmt: skip
_CAPTION = re.compile(
    r"(captions?|descriptions?|sentences?|text|captiontext|desc|annotations?|references?|"
    r"predictions?|hypothesis)\d*"
)
_WEAK_CAPTION = re.compile(r"labels?|\d+")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Row:
    """One caption. `place` is where the file has it, for messages: "line 3"."""

    clip: str
    caption: str
    place: str
    split: str = ""
    language: str = ""

    @classmethod
    def of(cls, clip: str, caption: str, place: str, split: str = "", language: str = "") -> "Row":
        """A row with its id and spacing made regular."""
        if len(caption) > MAX_CAPTION_CHARACTERS:
            raise CutlineError(
                f"{place}: a caption of {len(caption)} characters, over the limit of "
                f"{MAX_CAPTION_CHARACTERS}; is a closing quote missing?"
            )
        clip, caption = (_text(value) for value in (clip.strip(), " ".join(caption.split())))
        if not clip:
            raise CutlineError(f"{place}: a caption without a clip id")
        clip, split, language = map(sys.intern, (clip_id(clip), split.strip(), language.strip()))
        return cls(clip, caption, place, split, language)

    @property
    def is_english(self) -> bool:
        """True also where the file names no language."""
        return self.language.lower() in ("", "english", "en")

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

    @classmethod
    def find(cls, names: Iterable[str]) -> "Columns | None":
        keys = [re.sub(r"[\W_]+", "", name.lower()) for name in names]

        def first(*wanted: str) -> int | None:
            return next((keys.index(key) for key in wanted if key in keys), None)

        clip = first(*_CLIP)
        if clip is None:
            return None
        captions = [n for n, key in enumerate(keys) if _CAPTION.fullmatch(key)]
        if len({keys[n].rstrip("0123456789") for n in captions}) > 1:
            captions = [n for n in captions if keys[n].startswith("caption")] or captions
        captions = captions or [n for n, key in enumerate(keys) if _WEAK_CAPTION.fullmatch(key)]
        is_corpus = {"videoid", "start", "end", "language", "description"} <= set(keys)
        return cls(
            (clip, keys.index("start"), keys.index("end")) if is_corpus else (clip,),
            tuple(captions),
            first("split", "subset", "set", "partition"),
            first("language", "lang"),
        )


def _text(value: str) -> str:
    """Composed accents, and no lone surrogate from a JSON escape."""
    return unicodedata.normalize("NFC", value.encode("utf-8", "replace").decode())
