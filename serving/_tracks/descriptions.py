"""The track of what a listener who cannot see the picture is told."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from serving._narration.pauses import survey
from serving._narration.placement import place
from serving._narration.report import report_left_out
from serving._narration.wording import scene_candidates, text_candidates
from serving._speech.soundtrack_choice import chosen_soundtrack
from tracks.cues import Cue, Track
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
