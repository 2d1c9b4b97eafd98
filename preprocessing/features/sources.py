"""Where a clip's streams come from: its video, unless the user has features that are ready-made."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.cache import Arrays
from pipeline.errors import VideoError
from preprocessing.datasets import Clip
from preprocessing.features.extraction import extract_streams
from preprocessing.features.ready_made import Store, open_store
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import samplers, streams
from preprocessing.video import open_video
from preprocessing.video.identity import video_digest


@dataclass(frozen=True)
class FeatureSource:
    """Makes every stream from the video. A subclass supplies some from `stores`, by stream."""

    stores: Mapping[str, Store] = field(default_factory=dict)

    @property
    def object_labels(self) -> tuple[str, ...]:
        """The labels of the objects that it supplies, in place of a detector's."""
        return ()

    def applied(self, spec: FeatureSpec) -> FeatureSpec:
        """`spec`, with the streams that this source supplies."""
        return replace(spec, ready_made=())

    def covers(self, spec: FeatureSpec, clip: Clip) -> bool:
        """Whether it has each of the clip's streams."""
        return clip.video is not None or not samplers(streams(spec))

    def digests(self, clip: str) -> list[str]:
        """Of what it supplies for the clip, apart from the video."""
        return []

    def described(self, clip: Clip) -> list[Any]:
        """All of a clip and its sources that a record or a score depends on, for a digest."""
        try:
            contents = [video_digest(clip.video) if clip.video else None, *self.digests(clip.id)]
        except VideoError:
            contents = [None]  # Extraction meets the same error, and lists it.
        return [clip.id, clip.split, clip.captions, *contents]

    def streams(self, spec: FeatureSpec, clip: str, video: Path | None) -> Arrays:
        """Each stream's activations [steps, width]."""
        return extract_streams(spec, video) if video and samplers(streams(spec)) else {}


@dataclass(frozen=True)
class ReadyMadeSource(FeatureSource):
    """`aliases` has other names under which a store may know a clip, such as MSVD's vid1."""

    aliases: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def object_labels(self) -> tuple[str, ...]:
        return self.stores["objects"].labels if "objects" in self.stores else ()

    def applied(self, spec: FeatureSpec) -> FeatureSpec:
        widths = tuple((name, store.width) for name, store in self.stores.items())
        objects = "yolo" if "objects" in self.stores else spec.objects
        return replace(spec, ready_made=widths, objects=objects)

    def covers(self, spec: FeatureSpec, clip: Clip) -> bool:
        return super().covers(spec, clip) and not self._lacking(clip.id)

    def digests(self, clip: str) -> list[str]:
        return [store.digest(self._key(name, clip)) for name, store in self.stores.items()]

    def streams(self, spec: FeatureSpec, clip: str, video: Path | None) -> Arrays:
        if lacking := self._lacking(clip):
            raise VideoError(f"{video or clip}: the ready-made {lacking[0]} features lack {clip}")
        found = super().streams(spec, clip, video)
        filmed = video and "objects" in self.stores and video.exists()
        frames = len(open_video(video).timestamps) if video and filmed else None
        return found | {
            n: store.read(self._key(n, clip), frames) for n, store in self.stores.items()
        }

    def _key(self, stream: str, clip: str) -> str:
        return self.aliases.get(stream, {}).get(clip, clip)

    def _lacking(self, clip: str) -> list[str]:
        return [name for name, store in self.stores.items() if self._key(name, clip) not in store]


def open_source(ready_made: Mapping[str, Path]) -> FeatureSource:
    """`ready_made` names a file or folder for each stream that the user supplies."""
    stores = {name: open_store(Path(path), name) for name, path in sorted(ready_made.items())}
    return ReadyMadeSource(stores) if stores else FeatureSource()
