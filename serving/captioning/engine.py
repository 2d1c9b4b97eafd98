"""The interface of every captioner, and the trained models behind it.

`Engine` asks a model for one method. `TrainedModel` is the kind that Cutline trains, which also
encodes frames and finds scenes, and `LocalModel` runs one in this process.
"""

import functools
import itertools
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pipeline.errors import CutlineError, VideoError
from pipeline.manifest import fingerprint
from preprocessing.backbones import NETWORKS
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.features.contract import Contract, Features, Frames, padded
from preprocessing.features.key_frames import as_key_frames
from preprocessing.features.sources import open_source
from preprocessing.features.streams import streams
from preprocessing.runtime.gpu import Runtime, naming_lack_of_memory
from preprocessing.video import VideoInput, as_path, name_of, open_video
from serving.captioning.frame_encoder import (
    FrameEncoder,
    StreamEncoder,
    TowerEncoder,
    attempt,
    read_ahead,
    sample,
)
from serving.captioning.timeline import timeline
from tracks.cues import Caption, Timeline
from tracks.models import Clip, Segmenter
from tracks.scenes.finder import OnProgress
from tracks.scenes.samples import joined, steps_at
from trainer import storage
from trainer.export.lite_model import lite_boundaries, lite_caption
from trainer.export.styles import PLAIN, style_of, styled, vocabulary_of
from trainer.models import contract_of, is_grounded, reads_in_order, uses_key_frames

if TYPE_CHECKING:
    from trainer.models.captioner import Captioner

T = TypeVar("T")
_Sampled = tuple[Contract, Path, Frames | VideoError]
FAST_FRAMES = 5  # Of the eight that a caption reads, those that `--fast` samples.
VIDEOS_AT_ONCE = 4  # In one batch: enough to fill a GPU, and few enough to report progress.
_REVISION = 2  # Raise it when the same model comes to say something else of the same frames.


class Engine(ABC):
    """A captioner. To bring a model, subclass this and write `caption_clip`.

    Where a method takes a video, that is a path, a file's bytes, or an open binary file.

    Attributes:
        reads_tracks: Set it to be given a clip's speech and screen text.
    """

    reads_tracks = False

    @abstractmethod
    def caption_clip(self, clip: Clip) -> str:
        """Returns one sentence. A `Caption` can also carry a confidence and alternatives."""

    def caption_clips(self, clips: Iterable[Clip]) -> Iterator[Caption | VideoError]:
        """Yields each clip's caption, or why it cannot be read. Override it to work in batches."""
        for clip in clips:
            result = attempt(self.caption_clip, clip)
            yield result if isinstance(result, Caption | VideoError) else Caption(result)

    @functools.cached_property
    def identity(self) -> str:
        """Names the model and its options in the cache. By default nothing is ever reused."""
        return uuid.uuid4().hex

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {"model": self.identity, "revisions": [_REVISION]}

    @property
    def finder(self) -> Segmenter:
        """The model that finds the scenes."""
        return packaged_model()

    def caption(self, video: VideoInput) -> Caption:
        """One sentence for a video file, a still image or a folder of frames."""
        (result,) = self.caption_many([video])
        if isinstance(result, VideoError):
            raise result
        return result

    def caption_many(self, videos: Iterable[VideoInput]) -> Iterator[Caption | VideoError]:
        """For each video in turn its caption, or the reason why it cannot be read."""
        in_hand: deque[tuple[Path, str, ExitStack]] = deque()

        def clips() -> Iterator[Clip]:
            for video in videos:
                copy = ExitStack()
                in_hand.append((path := copy.enter_context(as_path(video)), name_of(video), copy))
                yield Clip(path)

        try:
            for result in self.caption_clips(clips()):
                path, name, copy = in_hand.popleft()
                copy.close()
                if isinstance(result, VideoError) and Path(name) != path:
                    result.args = (str(result).replace(str(path), name),)
                yield result
        finally:
            for _, _, copy in in_hand:
                copy.close()

    def timeline(
        self,
        video: VideoInput,
        *,
        longest: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Timeline:
        """Cuts the video into scenes, and captions each.

        Args:
            longest: The most seconds that one scene may last.
            on_progress: Is given the work done and its total. It may raise, to cancel.
        """
        with as_path(video) as path:
            return self.with_one_model(lambda: timeline(self, path, longest, on_progress))

    def with_one_model(self, work: Callable[[], T]) -> T:
        """Runs work that samples frames for the model and then calls it. A server's may change."""
        return work()


class TrainedModel(Engine):
    """A model with an export's signatures, wherever it runs. Its contract says how to sample."""

    @property
    @abstractmethod
    def contract(self) -> Contract: ...

    @abstractmethod
    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        """Captions videos that have been sampled."""

    @abstractmethod
    def from_features(self, videos: Sequence[Features]) -> list[Caption]:
        """Captions videos that are given as activations."""

    @abstractmethod
    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        """Returns (the streams side by side [frames, widths], boundary probabilities [frames])."""

    @property
    def provenance(self) -> Mapping[str, Any]:
        networks = (NETWORKS.get(stream.backbone) for stream in self.contract.streams)
        revisions = [network.revision if network else 0 for network in networks]
        return {"model": self.identity, "revisions": [_REVISION, *revisions]}

    @property
    def finder(self) -> Segmenter:
        return super().finder if self.contract.describes else self

    def caption_clip(self, clip: Clip) -> Caption:
        if clip.span is None:
            return self.caption(clip.path)
        if clip.vectors is not None and self.finder is self:
            return self.from_features([_by_stream(self.contract, clip.vectors)])[0]
        steps = steps_at(self.contract, clip.video, clip.times(self.contract.sampling.max_frames))
        return self.from_frames([joined(list(steps))])[0]

    def caption_clips(self, clips: Iterable[Clip]) -> Iterator[Caption | VideoError]:
        for are_whole, group in itertools.groupby(clips, lambda clip: clip.span is None):
            if are_whole:
                yield from self._caption_files(clip.path for clip in group)
            else:
                yield from super().caption_clips(group)

    def boundaries(self, video: VideoInput) -> tuple[np.ndarray, np.ndarray]:
        """The times of the frames that `caption` sees, and each one's boundary probability."""
        with as_path(video) as path:
            opened = open_video(path)
            times = self.contract.sampling.times(opened)
            if self.contract.timeline_rate is None:
                return times, np.zeros(len(times))
            return times, self.segment(joined(list(steps_at(self.contract, opened, times))))[1]

    def _caption_files(self, paths: Iterable[Path]) -> Iterator[Caption | VideoError]:
        def read(contract: Contract, path: Path) -> _Sampled:
            return contract, path, attempt(functools.partial(sample, contract), path)

        def captions(batch: list[_Sampled]) -> list[Caption | VideoError]:
            # A server's model may have changed since the videos were read.
            current = (
                one if one[0] == self.contract else read(self.contract, one[1]) for one in batch
            )
            return _in_one_batch([frames for _, _, frames in current], self.from_frames)

        sampled = read_ahead(lambda one: read(*one), ((self.contract, path) for path in paths))
        while batch := list(itertools.islice(sampled, VIDEOS_AT_ONCE)):
            yield from self.with_one_model(functools.partial(captions, batch))


class LocalModel(TrainedModel):
    """The model of a job directory, or the packaged one. Weights are loaded on first use.

    Args:
        beam: The beam's width, in place of the model's own. One is greedy search.
        n_best: Widens the beam, if need be, to give this many alternatives.
        features: Where to find each stream that the model learned from ready-made. A clip's are
            looked up by its file's name, and the file need not exist if no stream needs it.
        fast: Look at fewer frames, in 8 bits on the CPU. Only for a model that averages them, such
            as the packaged one.
        precise: Run the backbone in float32, and on every frame.
        style: "plain" says only what the frames support, and "benchmark" what metrics like best.
            By default it is plain, if the model has that.
        runtime: The device and precision, in place of those that suit this machine.
    """

    def __init__(
        self,
        job_dir: Path | None = None,
        beam: int | None = None,
        n_best: int = 1,
        features: Mapping[str, Path] | None = None,
        fast: bool = False,
        precise: bool = False,
        *,
        style: str | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        self._stored = _, manifest = storage.locate(job_dir)
        architecture, spec, _, decoding = storage.settings(manifest)
        self._style = style_of(manifest, style)
        self._vocabulary = vocabulary_of(manifest, self._style)
        self._decoding = replace(decoding, beam=max(beam or decoding.beam, n_best))
        self._contract = contract_of(architecture, spec, self._decoding)
        ready_made = sorted(map(str, (features or {}).items()))
        self._options = [self._decoding.beam, fast, precise, ready_made]

        first, *others = streams(spec)
        towers = None if others or first.name != "appearance" else PICTURE_TEXT.get(first.backbone)
        if fast and (reads_in_order(architecture) or not towers):
            raise CutlineError(f"{job_dir}: this model reads its frames in order, so no --fast")
        source = open_source(features or {})
        labels = zip(spec.object_labels, source.object_labels, strict=False)
        if features and (source.applied(spec) != spec or any(a and a != b for a, b in labels)):
            raise CutlineError(
                f"{job_dir or 'the packaged model'}: learned from other ready-made features or "
                f"labels; its streams and widths are {dict(spec.ready_made) or 'none'}"
            )

        in_8_bits = towers is not None and (towers.in_8_bits or fast) and not precise
        runtime = runtime or Runtime.here(in_8_bits)
        # The papers' models stay on Keras: they are retrained too often for converting to pay.
        self._on_litert = runtime.device == "cpu" and is_grounded(architecture)
        self._encoder: FrameEncoder = StreamEncoder(spec, self._contract, source)
        self._key_frames = (fast or uses_key_frames(architecture, spec)) and not precise
        if towers:
            most = FAST_FRAMES if fast else None
            self._encoder = TowerEncoder(towers, runtime, spec.sampling, self._key_frames, most)

    @property
    def contract(self) -> Contract:
        return self._contract

    @functools.cached_property
    def identity(self) -> str:
        style = [PLAIN] if self._style == PLAIN else []
        return fingerprint([storage.identity(self._stored[1]), self._options, *style])

    @functools.cached_property
    def model(self) -> "Captioner":
        return storage.load_model(*self._stored)

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        chosen = (as_key_frames(video) if self._key_frames else video for video in videos)
        return self.from_features([self._encoder.encode(video) for video in chosen])

    def from_features(self, videos: Sequence[Features]) -> list[Caption]:
        with naming_lack_of_memory("hide the GPU with CUDA_VISIBLE_DEVICES="):
            found = self._decoder(padded(videos))
        return [
            Caption.best_of([self._vocabulary.decode(ids) for ids in sentences], scores, confidence)
            for sentences, scores, confidence in zip(*found, strict=True)
        ]

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        vectors = self._encoder.encode(frames)
        return np.concatenate(list(vectors.values()), 1), self.boundary_probability(vectors)

    def boundary_probability(self, video: Features) -> np.ndarray:
        """[frames]: how likely each is to begin a segment."""
        probability: np.ndarray = self._detector(padded([video]))[0]
        return probability

    def _caption_files(self, paths: Iterable[Path]) -> Iterator[Caption | VideoError]:
        encoded = self._encoder.encode_videos(paths)
        while batch := list(itertools.islice(encoded, 1 if self._on_litert else VIDEOS_AT_ONCE)):
            yield from _in_one_batch(batch, self.from_features)

    @functools.cached_property
    def _decoder(self) -> Callable[..., Any]:
        if self._on_litert:
            return lite_caption(self._stored, self._decoding, self._style)
        from preprocessing.runtime.graphs import compiled

        layer = styled(self.model, self._stored[1], self._style)
        caption = functools.partial(layer.caption, options=self._decoding)
        return compiled(caption, layer, eager_first=True)

    @functools.cached_property
    def _detector(self) -> Callable[..., Any]:
        if self._on_litert:
            return lite_boundaries(self._stored)
        from preprocessing.runtime.graphs import compiled

        return compiled(self.model.boundary_probability)


@functools.cache
def packaged_model() -> LocalModel:
    """Returns the one that finds the scenes for captioners without a boundary detector."""
    return LocalModel()


def _by_stream(contract: Contract, side_by_side: np.ndarray) -> Features:
    """Returns activations as `segment` gives them, in the form that `from_features` takes."""
    if len(contract.streams) == 1:
        return side_by_side
    parts = np.split(side_by_side, np.cumsum([stream.width for stream in contract.streams]), 1)
    return {stream.name: part for stream, part in zip(contract.streams, parts, strict=False)}


def _in_one_batch(
    videos: Sequence[T | VideoError], caption: Callable[[list[T]], list[Caption]]
) -> list[Caption | VideoError]:
    """Captions the videos in one batch. The errors among them keep their places."""
    readable = [video for video in videos if not isinstance(video, VideoError)]
    captions = iter(caption(readable) if readable else [])
    return [video if isinstance(video, VideoError) else next(captions) for video in videos]
