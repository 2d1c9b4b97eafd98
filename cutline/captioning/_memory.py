"""Results of earlier runs, kept in the cache so that a rerun does only what is new or changed."""

import logging
from pathlib import Path
from typing import Any

import cutline
from cutline.captioning._options import Options
from cutline.captioning._rendering import Result
from pipeline.cache import cache_home
from pipeline.errors import CutlineError
from pipeline.manifest import Format, fingerprint
from serving.captioning.engine import Engine
from serving.captioning.results import Caption, Segment, Timeline

log = logging.getLogger("cutline")
_FORMAT = Format("caption", 1)


class Memory:
    """A file for each video, written as soon as it is captioned, so that a kill loses little."""

    def __init__(self, engine: Engine, options: Options) -> None:
        self._engine, self._is_used = engine, options.resumes
        self._settings = [cutline.__version__, options.timeline, options.longest_part]
        self._states: dict[Path, Any] = {}

    def recall(self, video: Path) -> Result | None:
        """The earlier result, if neither the video nor the model has changed since."""
        if not self._is_used:
            return None
        try:
            # Noted before captioning, so that a file that grows meanwhile is done again next time.
            self._states[video] = _state(video)
        except OSError:
            return None
        entry = self._entry(video)
        try:
            stored = _FORMAT.read_file(entry)
        except (CutlineError, OSError):
            return None
        if stored["video"] != self._states[video]:
            return None
        caption = _caption(stored["caption"])
        parts = tuple(Segment(start, end, _caption(own)) for start, end, own in stored["parts"])
        return Timeline(caption, parts) if parts else caption

    def keep(self, video: Path, result: Result) -> None:
        if not self._is_used or video not in self._states:
            return
        caption, parts = (
            (result.caption, result.segments) if isinstance(result, Timeline) else (result, ())
        )
        content = {
            "video": self._states[video],
            "caption": _stored(caption),
            "parts": [[part.start, part.end, _stored(part.caption)] for part in parts],
        }
        try:
            _FORMAT.write_file(self._entry(video), content)
        except OSError as error:
            log.warning(
                "warning: %s: %s, so a rerun will start again", cache_home(), error.strerror
            )
            self._is_used = False

    def _entry(self, video: Path) -> Path:
        key = fingerprint([str(video.resolve()), video.name, self._engine.identity, self._settings])
        return cache_home() / "captions" / f"v{_FORMAT.version}" / f"{key}.json"


def _state(video: Path) -> str:
    """Of a file, or of the frames in a folder."""
    files = sorted(video.iterdir()) if video.is_dir() else [video]
    return fingerprint([(f.name, (s := f.stat()).st_size, s.st_mtime_ns) for f in files])


def _stored(caption: Caption) -> list[Any]:
    others = [[str(other), other.score] for other in caption.alternatives]
    return [str(caption), caption.score, others, caption.confidence]


def _caption(stored: list[Any]) -> Caption:
    text, score, others, confidence = stored
    return Caption(text, score, [Caption(*other) for other in others], confidence)
