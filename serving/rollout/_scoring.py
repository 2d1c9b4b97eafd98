"""Has an export caption validation clips, just as a server would run it."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import VideoError, one_line
from pipeline.progress import progress
from preprocessing.datasets import Clip, Dataset
from preprocessing.features.sources import FeatureSource
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import streams
from serving.captioning.signature_engine import SignatureEngine
from serving.protocol.tensors import Arrays
from serving.server.servable import Servable
from tracks.cues import Caption
from trainer.metrics.coco import Scorer

log = logging.getLogger("cutline")


class _Loaded(SignatureEngine):
    def __init__(self, servable: Servable) -> None:
        self._servable = servable

    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        return self._servable.run(signature, inputs), 0


@dataclass(frozen=True)
class Trial:
    """The clips to compare on. `spec` and `source` say how the candidate's features are made."""

    dataset: Dataset
    spec: FeatureSpec
    source: FeatureSource

    def scores(self, export: Path) -> dict[str, float]:
        """CIDEr for each validation clip that the export can be shown."""
        said = {}
        with closing(Servable(export)) as servable:
            engine = _Loaded(servable)
            clips = self._clips_for(engine)
            with progress(str(export), len(clips), "clips") as step:
                for clip, caption in zip(clips, self._captions(engine, clips), strict=True):
                    if isinstance(caption, VideoError):
                        log.warning("warning: left out %s", one_line(caption))
                    else:
                        said[clip.id] = str(caption)
                    step(1)
        # Training captions lend their frequencies: a few validation clips alone would give none.
        references = {**self.dataset.references("train"), **self.dataset.references("val")}
        return Scorer().cider_by_clip(said, references) if said else {}

    def _clips_for(self, engine: _Loaded) -> list[Clip]:
        clips = self.dataset.split("val")
        if not engine.contract.ready_made:
            return [clip for clip in clips if clip.video]
        wanted, at_hand = set(engine.contract.streams), set(streams(self.spec))
        if not self.source.stores or not wanted <= at_hand:
            return []
        return [clip for clip in clips if self.source.covers(self.spec, clip)]

    def _captions(self, engine: _Loaded, clips: list[Clip]) -> Iterator[Caption | VideoError]:
        if not engine.contract.ready_made:
            yield from engine.caption_many([clip.video for clip in clips if clip.video])
            return
        names = [stream.name for stream in engine.contract.streams]
        for clip in clips:
            try:
                features = self.source.streams(self.spec, clip.id, clip.video)
            except VideoError as error:
                yield error
            else:
                yield from engine.from_features([{name: features[name] for name in names}])
