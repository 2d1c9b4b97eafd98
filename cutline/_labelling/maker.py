"""The `labels` track: several captions for training, of a whole video or of each scene."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from preprocessing.video import open_video
from serving.captioning.describer.model import Describer
from tracks.cues import Cue, Track
from tracks.models import Clip


class LabelMaker:
    """Each cue has up to `count` sentences under "captions".

    In a store that makes no scenes, the one cue is the whole video.
    """

    name = "labels"
    needs = ("scenes",)

    def __init__(self, describer: Describer, count: int) -> None:
        self._describer, self._count = describer, count

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {**self._describer.provenance, "count": self._count, "algorithm": 1}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        opened = open_video(video)
        whole = Cue(opened.start, opened.start + opened.duration)
        for part in (tracks["scenes"].cues if tracks else (whole,))[len(done) :]:
            clip = Clip(video, (part.start, part.end), opened=opened)
            captions = self._describer.varied(clip, self._count)
            yield Cue(part.start, part.end, details={"captions": captions})
