"""Results as JSON and subtitles. A caption stays text in each."""

import html
from collections.abc import Sequence
from typing import Any

from serving.captioning.results import Caption, Segment, Timeline


def as_json(result: Caption | Timeline, n_best: int | None = None) -> dict[str, Any]:
    caption = result.caption if isinstance(result, Timeline) else result
    entry = _scored(caption)
    if n_best:
        entry["alternatives"] = [_scored(other) for other in caption.alternatives[:n_best]]
    if isinstance(result, Timeline):
        entry["segments"] = [
            {"start": part.start, "end": part.end, "caption": str(part.caption)}
            for part in result.segments
        ]
    return entry


def srt(segments: Sequence[Segment]) -> str:
    # SubRip has no escapes, so what players read as markup becomes look-alike characters.
    plain = str.maketrans("<>{}", "\u2039\u203a()")
    return "".join(
        f"{n}\n{_span(part, ',')}\n{_one_line(part).translate(plain)}\n\n"
        for n, part in enumerate(segments, 1)
    )


def vtt(segments: Sequence[Segment]) -> str:
    cues = (f"{_span(p, '.')}\n{html.escape(_one_line(p), quote=False)}\n\n" for p in segments)
    return "WEBVTT\n\n" + "".join(cues)


def clock(seconds: float, mark: str = ".") -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{mark}{milliseconds:03d}"


def _scored(caption: Caption) -> dict[str, Any]:
    return {"caption": str(caption), "score": round(caption.score, 4)}


def _span(part: Segment, mark: str) -> str:
    return f"{clock(part.start, mark)} --> {clock(part.end, mark)}"


def _one_line(part: Segment) -> str:
    return " ".join(part.caption.split())
