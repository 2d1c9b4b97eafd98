"""The tracks that a captioner makes: a sentence for each scene, or one for the whole video."""

import base64
import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import VideoError
from pipeline.progress import progress
from preprocessing.video import Video, open_video
from preprocessing.video.excerpts import Span
from preprocessing.video.sampling import midpoints
from tracks.cues import Caption, Cue, Track
from tracks.models import Captioner, Clip
from tracks.scenes.finder import ALGORITHM, OnProgress, Scene, scenes

_EARLIER_SCENES = 6  # How many a captioner is told of: enough to keep to one name for a character.


class SceneMaker:
    """Finds and captions the scenes in one pass. See `finder.scenes` for the options.

    A cue's details hold the scene's shots, and the times and vectors of its frames.
    """

    name = "scenes"

    def __init__(
        self,
        captioner: Captioner,
        *,
        rate: float | None = None,
        longest: float | None = None,
        on_progress: OnProgress = lambda *_: None,
    ) -> None:
        self._captioner, self.on_progress = captioner, on_progress
        self._rate, self._longest = rate, longest

    @property
    def needs(self) -> tuple[str, ...]:
        return ("speech", "text") if self._captioner.reads_tracks else ()

    def provenance(self, video: Path) -> Mapping[str, Any]:
        """Its "backbone" is the one whose vectors the cues hold."""
        finder = self._captioner.finder
        return {
            **self._captioner.provenance,
            "finder": finder.identity,
            "backbone": finder.contract.backbone,
            "rate": self._rate,
            "longest": self._longest,
            "algorithm": ALGORITHM,
        }

    def make(
        self,
        video: Path,
        tracks: Mapping[str, Track],
        done: Sequence[Cue],
        opened: Video | None = None,
    ) -> Iterator[Cue]:
        waiting: deque[Scene] = deque()
        opened, earlier = opened or open_video(video), deque(done, _EARLIER_SCENES)
        after = done[-1].end if done else 0.0

        def clips(found: Iterable[Scene]) -> Iterator[Clip]:
            for scene in found:
                waiting.append(scene)
                span = scene.start, scene.end
                speech, text = _words_in(span, tracks)
                yield Clip(
                    video, span, scene.frames, speech, text, tuple(earlier), opened, scene.view
                )

        # A describer is far slower than the finder, so its progress is that of its captions.
        finder: object = self._captioner.finder
        is_slow = finder is not self._captioner
        seconds, total = 0, round(opened.duration) or 1
        on_frames = (lambda *_: self.on_progress(seconds, total)) if is_slow else self.on_progress
        with closing(self._scenes(opened, after, on_frames)) as found:
            for result in self._captioner.caption_clips(clips(found)):
                earlier.append(cue := _cue_of(waiting.popleft(), _or_raise(result)))
                yield cue
                if is_slow:
                    seconds = round(total * min(1, (cue.end - opened.start) / opened.duration))
                    self.on_progress(seconds, total)

    def _scenes(
        self, video: Video, after: float, on_frames: OnProgress
    ) -> Generator[Scene, None, None]:
        finder, rate, longest = self._captioner.finder, self._rate, self._longest
        return scenes(finder, video, rate=rate, longest=longest, on_progress=on_frames, after=after)


class SummaryMaker:
    """Captions a whole video from its scenes. The times of the one cue are not used."""

    name = "summary"

    def __init__(self, captioner: Captioner) -> None:
        self._captioner = captioner
        self.needs = ("scenes", *SceneMaker(captioner).needs)

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": 1}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        if not done:
            yield Cue.of(self.caption(video, tracks), 0, 0)

    def caption(self, path: Path, tracks: Mapping[str, Track]) -> Caption:
        """Captions the scenes' vectors that are nearest to evenly spread times."""
        cues = tracks["scenes"].cues
        if len(cues) == 1:
            return cues[0].caption
        video, count = open_video(path), self._captioner.finder.contract.sampling.max_frames
        wanted = midpoints(count, video.duration, video.start)
        kept: dict[float, np.ndarray] = {}
        for scene in map(scene_of, cues):
            for time in wanted[(scene.start <= wanted) & (wanted < scene.end)]:
                nearest = np.abs(scene.times - time - 1e-3).argmin()  # Ties go to the later one.
                kept[scene.times[nearest]] = scene.frames[nearest]
        span = video.start, video.start + video.duration
        whole = Clip(path, span, np.stack([*kept.values()]), *_words_in(span, tracks), opened=video)
        return _or_raise(*self._captioner.caption_clips([whole]))


class CaptionMaker:
    """Captions a whole video without finding its scenes. The times of the one cue are not used."""

    name = "caption"
    needs: tuple[str, ...] = ()

    def __init__(self, captioner: Captioner) -> None:
        self._captioner = captioner
        self.expect([])

    def expect(self, videos: Sequence[Path]) -> None:
        """Says which videos will be asked for, in order, so that they can be decoded ahead."""
        self._expected = set(videos)
        self._coming = zip(videos, self._captioner.caption_clips(map(Clip, videos)), strict=True)

    def provenance(self, video: Path) -> Mapping[str, Any]:
        # The name counts, since ready-made features are looked up by it.
        return {**self._captioner.provenance, "name": video.name}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        if not done:
            yield Cue.of(_or_raise(self._result(video)), 0, 0)

    def _result(self, video: Path) -> Caption | VideoError:
        if video not in self._expected:
            (result,) = self._captioner.caption_clips([Clip(video)])
            return result
        self._expected.remove(video)
        result = next(result for path, result in self._coming if path == video)
        if not self._expected:
            next(self._coming, None)  # Lets the captioner finish, and report.
        return result


def scene_of(cue: Cue) -> Scene:
    """Returns the scene as the finder gave it, but for its vectors' rounding to 16 bits."""
    times = np.array(cue.details["times"])
    vectors = np.frombuffer(base64.b64decode(cue.details["vectors"]), "<f2").astype(np.float32)
    shots = tuple(cue.details["shots"])
    return Scene(cue.start, cue.end, times, vectors.reshape(len(times), -1), shots)


def shots_in(scenes: Sequence[Cue]) -> tuple[Cue, ...]:
    """Returns the spans of the `shots` track, which the pass that found `scenes` saw as well."""
    edges = [*(time for cue in scenes for time in cue.details["shots"]), scenes[-1].end]
    return tuple(itertools.starmap(Cue, itertools.pairwise(edges)))


@contextmanager
def progress_bar(name: str) -> Iterator[OnProgress]:
    """Yields an `on_progress` that shows on stderr how much of a video has been watched."""
    with progress(f"Watching {name}".strip(), 100, "%") as advance:
        shown = 0

        def on_progress(done: int, total: int) -> None:
            nonlocal shown
            advance(100 * done // total - shown)
            shown = 100 * done // total

        yield on_progress


def _cue_of(scene: Scene, caption: Caption) -> Cue:
    vectors = base64.b64encode(scene.frames.astype("<f2").tobytes()).decode()
    seen = {"shots": scene.shots, "times": scene.times.tolist(), "vectors": vectors}
    return Cue.of(caption, scene.start, scene.end, **seen)


def _words_in(span: Span, tracks: Mapping[str, Track]) -> tuple[tuple[Cue, ...], tuple[Cue, ...]]:
    """Returns the cues of speech and those of screen text that overlap the span."""

    def overlapping(name: str) -> tuple[Cue, ...]:
        cues = tracks[name].cues if name in tracks else ()
        return tuple(cue for cue in cues if cue.start < span[1] and span[0] < cue.end)

    return overlapping("speech"), overlapping("text")


def _or_raise(result: Caption | VideoError) -> Caption:
    if isinstance(result, VideoError):
        raise result
    return result
