"""Which describer a name stands for, and a faster model in front of one."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pipeline.errors import VideoError
from pipeline.manifest import fingerprint
from serving.captioning.describer.checkpoint import DEFAULT
from serving.captioning.engine import Engine
from tracks.cues import Caption
from tracks.models import Clip, Segmenter

if TYPE_CHECKING:
    from serving.captioning.describer.model import Describer


def open_describer(name: str | os.PathLike[str] | None = None, **options: Any) -> "Describer":
    """Returns the describer of that name, or the usual one. The options are `Describer`'s."""
    from serving.captioning.describer.model import Describer

    return Describer(name or DEFAULT, **options)


class DescriberIfUnsure(Engine):
    """Captions with `first`, and asks `describer` about each clip where that is unsure."""

    def __init__(self, first: Engine, describer: Engine) -> None:
        self._first, self._describer = first, describer
        self.reads_tracks = describer.reads_tracks

    @functools.cached_property
    def identity(self) -> str:
        return fingerprint([self._first.provenance, self._describer.provenance])

    @property
    def finder(self) -> Segmenter:
        return self._first.finder

    def caption_clip(self, clip: Clip) -> Caption:
        (result,) = self.caption_clips([clip])
        if isinstance(result, VideoError):
            raise result
        return result

    def caption_clips(self, clips: Iterable[Clip]) -> Iterator[Caption | VideoError]:
        clips, again = itertools.tee(clips)  # The first model keeps its batches.
        for result, clip in zip(self._first.caption_clips(clips), again, strict=True):
            if isinstance(result, Caption) and result.is_unsure:
                yield from self._describer.caption_clips([replace(clip, vectors=None)])
            else:
                yield result
