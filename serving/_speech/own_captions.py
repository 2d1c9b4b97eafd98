"""Tells Cutline's own captions and descriptions from subtitles of what is said.

They may have been written by a shell's `>`, edited, renamed, or put into the video since, so a
receipt or a note is not enough: they are also known by their form.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pipeline.outputs import is_ours
from preprocessing.video import open_video
from serving._tracks.media import probe
from tracks.cues import Cue

_NOTE = re.compile(
    rb"^(NOTE Made by Cutline: track (?!speech)|Kind: *(descriptions|chapters|metadata))", re.M
)
_CAPTION = re.compile(
    r"(an?|two|three|four|several|some|someone|people|there (is|are)|text reads)\b"
    r"|(the|this|in (the|this)) (video|image|scene|screen|picture|clip)\b"
    r"|(\w+ ){1,4}(is|are) \w+ing\b",
    re.IGNORECASE,
)
_SLACK = 0.06  # Seconds. Times are rounded, and a container may move them by a frame.
_ENOUGH_CUES = 5


def is_marked(path: Path) -> bool:
    """Whether a file is as Cutline wrote it, or says at its top that it is not of speech."""
    with path.open("rb") as file:
        return bool(_NOTE.search(file.read(512).replace(b"\0", b""))) or is_ours(path)


def are_readings(cues: Sequence[Cue]) -> bool:
    """Whether the cues are a camera's log, such as a drone's positions, and not what is said.

    Each holds coordinates, or fills several numbers into a form that other cues have too.
    """
    forms = ["".join(filter(str.isalpha, cue.text)) for cue in cues]
    counts = Counter(forms)
    readings = sum(
        len(re.findall(r"\d[.,]\d{4}", cue.text)) >= 2
        or len(re.findall(r"\d+", cue.text)) >= (2 if counts[form] > 1 else 8)
        for cue, form in zip(cues, forms, strict=True)
    )
    return readings > 0.8 * len(cues)


def are_scene_captions(cues: Sequence[Cue], video: Path) -> bool:
    """Whether nearly all cues read like captions, or many do and they cover the video exactly.

    A long caption is spread over several cues, and only the first of them reads like one.
    """
    share = sum(bool(_CAPTION.match(cue.text)) for cue in cues) / max(1, len(cues))
    if len(cues) >= _ENOUGH_CUES and share >= 0.8:
        return True
    has_gaps = any(abs(b.start - a.end) > _SLACK for a, b in itertools.pairwise(cues))
    if share < 0.25 or has_gaps or not probe(video).has_pictures:
        return False
    pictures = open_video(video)
    ends_with_it = abs(cues[-1].end - pictures.start - pictures.duration) < _SLACK
    return ends_with_it and cues[0].start < pictures.start + _SLACK
