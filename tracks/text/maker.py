"""The text on the screen, in two tracks.

`readings` is the slow one: a log of the lines that came and went, kept as it is made. `text` is
worked out from the whole log, since only that tells a logo from a bullet.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from preprocessing.video import open_video
from tracks.cues import Cue, Track
from tracks.text.lines import Box, Line, Reading
from tracks.text.ocr import MODEL, Engine
from tracks.text.passages import laid_out, link


class ReadingMaker:
    name = "readings"
    needs = ()

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"model": MODEL, "algorithm": 2}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        from tracks.text.reader import read_screen  # SciPy is slow to import.

        engine = self._engine
        for reading in read_screen(open_video(video), engine, [_reading(cue) for cue in done]):
            details = {"new": [asdict(line) for line in reading.new], "gone": reading.gone}
            yield Cue(reading.time, reading.time, details=details)

    @functools.cached_property
    def _engine(self) -> Engine:
        return Engine()


class TextMaker:
    """A cue for each line, bullet or paragraph, by start and then in reading order.

    Its details are `box` (left, top, right and bottom, in shares of the picture), `heading`, and
    `standing` for a logo or a footer, which has one cue however often it is shown.
    """

    name = "text"
    needs = ("readings",)

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": 1}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        passages = laid_out(link(map(_reading, tracks["readings"].cues)))
        for passage in [passage for passage in passages if passage.end > passage.start][
            len(done) :
        ]:
            details = {
                "box": list(passage.box),
                "heading": passage.is_heading,
                "standing": passage.is_standing,
            }
            start, end = round(passage.start, 3), round(passage.end, 3)
            yield Cue(start, end, passage.text, passage.confidence, details)


def _reading(cue: Cue) -> Reading:
    new = (Line(**{**line, "box": Box(*line["box"])}) for line in cue.details["new"])
    return Reading(cue.start, tuple(new), tuple(map(tuple, cue.details["gone"])))
