"""Gets one video's tracks from the track store, in the form that an index takes them."""

import base64
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import MissingError, VideoError
from preprocessing.video import Video, open_video
from serving.captioning.engine import Engine
from serving.library import _vectors
from serving.library._contents import SCENES, Contents, Frames, Stamp
from tracks.catalog import Catalog, TrackOptions, open_catalog
from tracks.cues import Cue, Track
from tracks.scenes.maker import scene_of
from tracks.store import TrackStore

FRAMES_A_SECOND = 1.0
LONGEST_SCENE = 16.0  # Seconds. A scene keeps eight frames, which should miss nothing between them.


@dataclass(frozen=True)
class Job:
    """The tracks to make of one file. `held` are those of the index that they may read."""

    path: Path
    stamp: Stamp
    digest: str
    tracks: tuple[str, ...]
    held: Contents = field(default_factory=Contents)


@dataclass
class Outcome:
    """What came of a job.

    Attributes:
        contents: None if the video cannot be read.
        missing: For each track that was left out, the extra or the download that it needs.
        errors: Why the video, or one of its tracks, could not be read.
    """

    contents: Contents | None
    missing: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


class Extractor:
    """Loads the engine when it is first needed. Can be sent to another process until then."""

    def __init__(self, load_engine: Callable[[], Engine]) -> None:
        self._load_engine = load_engine

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self._load_engine,)

    @functools.cached_property
    def engine(self) -> Engine:
        return self._load_engine()

    @functools.cached_property
    def makers(self) -> dict[str, Any]:
        options = TrackOptions(self.engine, FRAMES_A_SECOND, LONGEST_SCENE)
        return open_catalog(options).store.makers

    def provenance(self, path: Path, name: str) -> dict[str, Any]:
        """Leaves out the other tracks of the index, since a change of those is seen there."""
        maker = self.makers[name]
        steps = [need for need in maker.needs if need not in (SCENES, "speech", "text")]
        own = {**maker.provenance(path), **{step: self.provenance(path, step) for step in steps}}
        describes = self.engine.finder is not self.engine
        return {**own, "describes": describes} if name == SCENES else own

    def __call__(self, job: Job) -> Outcome:
        try:
            outcome = self._extract(job)
        except VideoError as error:
            return Outcome(None, errors=[str(error)])
        if not job.stamp.matches(job.path):
            cause = "changed while it was read; index again when it is complete"
            return Outcome(None, errors=[f"{job.path}: {cause}"])
        return outcome

    def _extract(self, job: Job) -> Outcome:
        held = {name: _Held(_with_vectors(job.held, name)) for name in job.held.tracks}
        catalog = Catalog(TrackStore({**self.makers, **held}.values()))
        outcome = Outcome(contents := Contents())
        for name in job.tracks:
            provenance = self.provenance(job.path, name)
            try:
                track = catalog.track(job.path, name)
            except (MissingError, VideoError) as error:
                if name == SCENES:
                    raise
                if isinstance(error, MissingError):
                    outcome.missing[name], contents.left_out[name] = str(error), provenance
                else:
                    outcome.errors.append(f"{error} (so it has no {name} track)")
                    del catalog.store.makers[name]
                continue
            if name == SCENES:
                video = open_video(job.path)
                contents.frames, contents.damage = _frames(video, track), video.damage
            # The vectors are stored apart, and of speech only the words' times are read again.
            cues = (replace(cue, details=_only(cue.details, "words")) for cue in track.cues)
            keeps_details = name not in (SCENES, "speech")
            contents.tracks[name] = Track(
                name, track.cues if keeps_details else (*cues,), provenance
            )
        return outcome


@dataclass(frozen=True)
class _Held:
    """Stands in for the maker of a track that the index has, so that it is not made again."""

    track: Track
    needs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.track.name

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"indexed": self.track.provenance}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        return iter(self.track.cues[len(done) :])


_EXTRACTORS: dict[str, Extractor] = {}


def _shared(load_engine: Callable[[], Engine]) -> Extractor:
    """A worker loads its models once, however many jobs it is sent."""
    return _EXTRACTORS.setdefault(repr(load_engine), Extractor(load_engine))


def _frames(video: Video, scenes: Track) -> list[Frames]:
    seen = [scene_of(cue) for cue in scenes.cues]
    if scenes.provenance["backbone"] == _vectors.BACKBONE:
        return [Frames(s.times, _vectors.unit(s.frames[:, : _vectors.WIDTH])) for s in seen]
    # This model's own vectors cannot be compared with a text.
    vectors = _vectors.of_frames(video, [t - video.start for s in seen for t in s.times])
    by_scene = np.split(vectors, np.cumsum([len(scene.times) for scene in seen]))
    return [Frames(scene.times, own) for scene, own in zip(seen, by_scene, strict=False)]


def _with_vectors(held: Contents, name: str) -> Track:
    """Gives the scenes' cues the details that `scene_of` reads."""
    track = held.tracks[name]
    cues = []
    for cue, (times, vectors) in zip(
        track.cues, held.frames if name == SCENES else (), strict=False
    ):
        packed = base64.b64encode(vectors.astype("<f2").tobytes()).decode()
        cues.append(replace(cue, details={"shots": [], "times": times.tolist(), "vectors": packed}))
    return replace(track, cues=tuple(sorted(cues or track.cues, key=lambda cue: cue.start)))


def _only(details: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {key: details[key]} if key in details else {}
