"""The text on the screen, in two tracks.

`readings` is the slow one: a log of the lines that came and went, kept as it is made. `text` is
worked out from the whole log, since only that tells a logo from a bullet.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from preprocessing.video import open_video
from tracks.cues import Cue, Track
from tracks.text import code
from tracks.text.lines import Box, Line, Reading
from tracks.text.passages import Passage, laid_out, link
from tracks.text.transcription import Read, transcribed

if TYPE_CHECKING:
    from tracks.text.ocr import Recogniser


class _WithRecogniser:
    @functools.cached_property
    def _recogniser(self) -> "Recogniser":
        from tracks.text.ocr import Recogniser  # SciPy is slow to import.

        return Recogniser()


class ReadingMaker(_WithRecogniser):
    name = "readings"
    needs = ()

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"model": "PP-OCRv6 small", "algorithm": 7}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        from tracks.text.reader import read_screen  # SciPy is slow to import.

        recogniser = self._recogniser
        for reading in read_screen(open_video(video), recogniser, [*map(_reading, done)]):
            details = asdict(reading)
            yield Cue(details.pop("time"), reading.time, details=details)


class TextMaker(_WithRecogniser):
    """A cue for each line, bullet, paragraph or block of code, by start and in reading order.

    Its details are `box` (left, top, right and bottom, in shares of the picture), `heading`, and
    `standing` for a logo or a footer, which has one cue however often it is shown. `window` marks
    the one cue of a program's labels. Code has `code`, the second at which it is best shown.
    """

    name = "text"
    needs = ("readings",)

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": 6}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        readings = [*map(_reading, tracks["readings"].cues)]
        listings = code.listings(readings)
        passages = [p for p in laid_out(link(readings), listings) if p.end > p.start]
        cues = [*map(_passage_cue, passages)]
        if steps := code.steps(listings):
            self._recogniser.forget()
            cues += _code_cues(video, steps, self._recogniser.read)
        yield from sorted(cues, key=lambda cue: cue.start)[len(done) :]


def _passage_cue(passage: Passage) -> Cue:
    details = {"box": passage.box, "heading": passage.is_heading, "standing": passage.is_standing}
    details |= {"window": True} if passage.is_window else {}
    start, end = round(passage.start, 3), round(passage.end, 3)
    return Cue(start, end, passage.text, passage.confidence, details)


def _code_cues(video: Path, steps: list[code.Listing], read: Read) -> Iterator[Cue]:
    opened = open_video(video)
    pictures = opened.pictures(step.time - opened.start for step in steps)
    for step, picture in zip(steps, pictures, strict=True):
        text = transcribed(step, picture, read)
        confidence = min(line.confidence for line in step.lines)
        details = {"box": step.box, "code": round(step.time, 3)}
        yield Cue(round(step.start, 3), round(step.end, 3), text, confidence, details)


def _reading(cue: Cue) -> Reading:
    new = (Line(**{**line, "box": Box(*line["box"])}) for line in cue.details["new"])
    gone = map(tuple, cue.details["gone"])
    return Reading(cue.start, tuple(new), tuple(gone), cue.details["is_covered"])
