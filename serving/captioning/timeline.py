"""A video's scenes, with captions or without, made at once and kept nowhere."""

from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path

from preprocessing.video import Video, VideoInput, as_path
from tracks.cues import Timeline, Track
from tracks.models import Captioner
from tracks.scenes import finder
from tracks.scenes.finder import OnProgress, Scene
from tracks.scenes.maker import SceneMaker, SummaryMaker, progress_bar


def scenes(
    model: Captioner,
    path: VideoInput,
    *,
    rate: float | None = None,
    longest: float | None = None,
    on_progress: OnProgress | None = None,
    after: float = 0.0,
) -> Generator[Scene, None, None]:
    """Yields the scenes that `model` would caption, each as soon as it has ended.

    The options are those of `finder.scenes`.
    """
    with as_path(path) as file:
        yield from finder.scenes(
            model.finder, file, rate=rate, longest=longest, on_progress=on_progress, after=after
        )


def timeline(
    model: Captioner,
    path: Path,
    longest: float | None,
    on_progress: OnProgress | None,
    opened: Video | None = None,
) -> Timeline:
    """Captions each scene and the whole video. Without `on_progress`, progress goes to stderr.

    Pass the `opened` video to read its `damage` afterwards.
    """
    with nullcontext(on_progress) if on_progress else progress_bar(path.name) as report:
        maker = SceneMaker(model, longest=longest, on_progress=report)
        cues = tuple(maker.make(path, {}, (), opened))
    return Timeline(SummaryMaker(model).caption(path, {"scenes": Track("scenes", cues)}), cues)
