"""Tells the user which descriptions found no pause."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pipeline.errors import one_line
from tracks.cues import Cue, clock

log = logging.getLogger("cutline")


def report_left_out(video: Path, cues: Sequence[Cue]) -> None:
    if cues:
        count = f"{len(cues)} descriptions fit" if cues[1:] else "1 description fits"
        log.warning(
            "warning: %s: %s no pause; --extended holds the picture for them",
            one_line(video),
            count,
        )
    for cue in cues:
        log.warning("  %s  %s", clock(cue.start)[:8], one_line(cue.text))
