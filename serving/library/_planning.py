"""Which tracks an indexed video lacks."""

import json
from collections.abc import Sequence
from pathlib import Path

from serving.library import _store
from serving.library._contents import SCENES, Contents
from serving.library._database import Database
from serving.library._extraction import Extractor, Outcome
from tracks.catalog import TRACKS

USUAL_TRACKS = (SCENES, "speech", "text", "chapters")


class Planner:
    """Plans one run.

    Args:
        tracks: Those that are wanted besides the scenes. None for the usual ones.
    """

    def __init__(
        self, database: Database, extract: Extractor, tracks: Sequence[str] | None
    ) -> None:
        self._database, self._extract = database, extract
        named = {SCENES, *(USUAL_TRACKS if tracks is None else tracks)}
        named |= {need for name in named for need in extract.makers[name].needs}
        self.tracks = tuple(name for name in TRACKS if name in named)
        self._still_missing: set[str] = set()

    def lacking(self, video: int, path: Path) -> tuple[str, ...]:
        """Returns the tracks that are absent, outdated, or made from one that is."""
        made, names = _store.made(self._database, video), list[str]()
        for name in self.tracks:
            if name == SCENES:  # Watching again is slow, so only the describer's captions merit it.
                wanted = self._extract.engine.finder is not self._extract.engine
                is_lacking = wanted and not made[name].provenance.get("describes")
            elif name not in made or set(self._extract.makers[name].needs) & set(names):
                is_lacking = True
            else:
                provenance = json.loads(json.dumps(self._extract.provenance(path, name)))
                may_be_at_hand = made[name].is_left_out and name not in self._still_missing
                is_lacking = may_be_at_hand or provenance != made[name].provenance
            names += [name] * is_lacking
        return tuple(names)

    def held(self, video: int, lacking: Sequence[str]) -> Contents:
        """Returns the index's tracks that the `lacking` ones are made from."""
        needs = {need for name in lacking for need in self._extract.makers[name].needs}
        return _store.read(self._database, video, sorted(needs - set(lacking)))

    def learn(self, outcome: Outcome) -> None:
        """A track that still cannot be made is not tried on every video that lacks it."""
        self._still_missing.update(outcome.missing)
