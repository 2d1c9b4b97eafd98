"""A scene finder and a captioner, run together over a video."""

import functools
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.progress import progress
from preprocessing.video import Video, open_video
from preprocessing.video._midpoints import midpoints
from serving.captioning._captioners import Captioner, FromFrames
from serving.captioning._trained import TrainedModel
from serving.captioning.results import Caption, Segment, Timeline
from tracks.scenes.finder import OnProgress, Scene, scenes
from tracks.scenes.samples import Segmenter

Captioned = tuple[Scene, Caption]


@dataclass(frozen=True)
class SceneCaptioner:
    """`segmenter` is the model that the scenes are found with, and `captioner` captions them."""

    segmenter: Segmenter
    captioner: Captioner

    def timeline(
        self, path: Path | Video, longest: float | None, on_progress: OnProgress | None
    ) -> Timeline:
        """Every scene's caption, and the whole video's. See `scenes` for the arguments."""
        video = open_video(Path(path)) if isinstance(path, str | Path) else path
        segments: list[Segment] = []

        def noted(parts: Iterable[Captioned]) -> Iterator[Captioned]:
            for scene, caption in parts:
                segments.append(Segment(scene.start, scene.end, caption))
                yield scene, caption

        with ExitStack() as stack:
            name = path.name if isinstance(path, Path) else ""
            on_progress = on_progress or stack.enter_context(progress_bar(name))
            parts = stack.enter_context(closing(self.scenes(video, on_progress, longest)))
            return Timeline(self.summary(video, noted(parts)), tuple(segments))

    def scenes(
        self,
        video: Video,
        on_progress: OnProgress,
        longest: float | None = None,
        rate: float | None = None,
        after: float = 0.0,
    ) -> Generator[Captioned, None, None]:
        """Yields each scene with its caption, as soon as it has ended. See `finder.scenes`."""
        # A describer is far slower than the finder, so its progress is that of its captions.
        is_slow, total, done = isinstance(self.captioner, FromFrames), round(video.duration) or 1, 0
        on_frames = (lambda *_: on_progress(done, total)) if is_slow else on_progress
        found = scenes(
            self.segmenter, video, rate=rate, longest=longest, on_progress=on_frames, after=after
        )
        with closing(found):
            for scene in found:
                yield scene, self.captioner.caption(video, scene)
                if is_slow:
                    done = round(total * min(1, (scene.end - video.start) / video.duration))
                    on_progress(done, total)

    def summary(self, video: Video, parts: Iterable[Captioned]) -> Caption:
        """Captions the whole video, from the parts' samples nearest to evenly spread times."""
        wanted = midpoints(self.segmenter.contract.sampling.max_frames, video.duration, video.start)
        kept: dict[float, np.ndarray] = {}
        captions = []
        for scene, caption in parts:
            captions.append(caption)
            for time in wanted[(scene.start <= wanted) & (wanted < scene.end)]:
                nearest = np.abs(scene.times - time - 1e-3).argmin()  # Ties go to the later one.
                kept[scene.times[nearest]] = scene.frames[nearest]
        if len(captions) == 1:
            return captions[0]
        times, vectors = np.array([*kept]), np.stack([*kept.values()])
        whole = Scene(video.start, video.start + video.duration, times, vectors)
        return self.captioner.caption(video, whole)


@functools.cache
def packaged_model() -> TrainedModel:
    """It finds the scenes for a describer, which has no boundary detector."""
    return TrainedModel()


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
