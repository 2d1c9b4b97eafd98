"""Which describer a name or an address stands for, and a faster model in front of one."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pipeline.errors import CutlineError, VideoError
from pipeline.manifest import fingerprint
from serving.captioning.describer.checkpoint import DEFAULT
from serving.captioning.describer.question import question_for
from serving.captioning.describer.remote import RemoteDescriber
from serving.captioning.endpoint import Endpoint, is_url
from serving.captioning.engine import Engine
from tracks.cues import Caption
from tracks.models import Clip, Segmenter
from trainer.export.styles import BENCHMARK, PLAIN

if TYPE_CHECKING:
    from serving.captioning.describer.local import LocalDescriber


def open_describer(
    name: str | os.PathLike[str] | None = None,
    model: str | None = None,
    *,
    context: str = "",
    detail: bool = False,
    prompt: str | None = None,
    beam: int | None = None,
    n_best: int = 1,
    style: str | None = None,
    **options: Any,
) -> "LocalDescriber | RemoteDescriber":
    """Returns the describer of that name or at that address, or else the usual one.

    The arguments are those of `cutline.load`. The further `options` are `LocalDescriber`'s.
    """
    question = question_for(detail, prompt)
    if is_url(name):
        if beam or n_best > 1:
            raise CutlineError("a server's model gives one sentence; drop --beam and --n-best")
        return RemoteDescriber(Endpoint(str(name), model), question, context)
    if model:
        raise CutlineError("--describer-model names a server's model; add --describer URL")
    from serving.captioning.describer.local import LocalDescriber

    if beam and style == PLAIN:
        raise CutlineError("the describer's plain style has no beam; drop --beam or --style")
    question = replace(question, beam=max(beam or question.beam, n_best))
    style = style or (BENCHMARK if beam else None)
    return LocalDescriber(name or DEFAULT, question, style=style, **options)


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
