"""The track of what a listener who cannot see the picture is told."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.errors import one_line
from tracks.cues import Cue, Track, clock
from tracks.descriptions.pauses import Pauses, SoundSurvey, survey
from tracks.descriptions.wording import (
    Candidate,
    scene_candidates,
    speaking_seconds,
    text_candidates,
)
from tracks.media import chosen_soundtrack
from tracks.text.lines import is_lettering


class DescriptionMaker:
    """Words the scenes and the text on the screen for a narrator, and times them to the pauses.

    A cue lasts as long as it takes to say. Its details hold "kind" ("scene" or "text"), "shown"
    (the span that it tells of) and "fits", which is false if no pause has room for it.

    Args:
        soundtrack: The one whose pauses are used, counted from 1.
    """

    name = "descriptions"
    needs = ("scenes", "speech", "text")

    def __init__(self, *, soundtrack: int | None = None) -> None:
        self._soundtrack = soundtrack

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": 5, "soundtrack": self._soundtrack}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        scenes, speech, texts = (tracks[n].cues if n in tracks else () for n in self.needs)
        if scenes or texts:
            sound = survey(video, speech, chosen_soundtrack(video, self._soundtrack))
            scenes = tuple(scene for scene in scenes if not is_lettering(scene, texts))
            cues = place(text_candidates(texts, speech), scene_candidates(scenes, speech), sound)
            yield from cues[len(done) :]


def fitting(cues: Iterable[Cue]) -> list[Cue]:
    """The descriptions that can be spoken while the video plays on."""
    return [cue for cue in cues if cue.details.get("fits", True)]


def report_unfitted(video: Path, cues: Iterable[Cue]) -> None:
    """Logs the others."""
    report_left_out(video, [cue for cue in cues if not cue.details.get("fits", True)])


# JOINED Puts descriptions into the pauses of the speech.
_LEAD, _OVERRUN = 0.5, 1.5  # Seconds that a description may begin early, and end late.
_REST = 2.0  # Seconds after a scene's description in which the soundtrack is left alone.
_ALIKE = 0.6  # The share of a sentence's words that, once told, make it a repetition.
_REMEMBERED = 60.0  # Seconds.


def place(texts: Iterable[Candidate], scenes: Iterable[Candidate], sound: SoundSurvey) -> list[Cue]:
    """Returns the descriptions in order. Text has the first choice of pauses, as it is surer.

    One that fits no pause has "fits": False in its details, and starts where the video can be held.
    """
    pauses, cues = Pauses(sound), []
    told: list[Candidate] = []
    unfitted: list[Candidate] = []
    for candidate in (*texts, *scenes):
        if _repeats(candidate, told):
            continue
        if cue := _fitted(candidate, pauses):
            pauses.take(cue.start, cue.end + (_REST if candidate.kind == "scene" else 0))
            told.append(candidate)
            cues.append(cue)
        else:
            unfitted.append(candidate)
    for candidate in unfitted:
        if not _repeats(candidate, told):
            told.append(candidate)
            hold = sound.break_near(candidate.start, candidate.end)
            cues.append(_cue(candidate, candidate.wordings[0], hold, False))
    return sorted(cues, key=lambda cue: cue.start)


def _fitted(candidate: Candidate, pauses: Pauses) -> Cue | None:
    """The fullest wording that can be spoken while the thing is on the screen."""
    for text in candidate.wordings:
        seconds = speaking_seconds(text)
        # Text is still worth reading out when it has just gone. A scene is not.
        latest = candidate.end + (_OVERRUN if candidate.kind == "text" else _OVERRUN - seconds)
        for earliest in (candidate.start, max(0.0, candidate.start - _LEAD)):
            if (start := pauses.find(earliest, max(latest, candidate.start), seconds)) is not None:
                return _cue(candidate, text, start, True)
    return None


def _cue(candidate: Candidate, text: str, start: float, fits: bool) -> Cue:
    details = {"fits": fits, "kind": candidate.kind, "shown": [candidate.start, candidate.end]}
    end = start + speaking_seconds(text)
    return Cue(round(start, 3), round(end, 3), text, candidate.confidence, details)


def _repeats(candidate: Candidate, told: Sequence[Candidate]) -> bool:
    """The same words are never said twice, and a scene's nearly the same not soon."""
    for other in told:
        is_recent = max(candidate.start - other.end, other.start - candidate.end) < _REMEMBERED
        may_differ = is_recent and candidate.kind == "scene"
        is_alike = len(candidate.terms & other.terms) >= _ALIKE * len(candidate.terms)
        if (may_differ and is_alike) or not {*candidate.wordings}.isdisjoint(other.wordings):
            return True
    return False


# JOINED Tells the user which descriptions found no pause.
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
