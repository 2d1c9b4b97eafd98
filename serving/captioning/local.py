"""A trained model in this process. It is loaded when the first readable video arrives."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.cache import Arrays
from pipeline.errors import CutlineError, VideoError
from pipeline.manifest import fingerprint
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.features.extraction import streams_of
from preprocessing.features.sources import open_source
from preprocessing.features.streams import streams
from preprocessing.runtime.gpu import has_gpu, naming_lack_of_memory
from preprocessing.runtime.lite import cores
from preprocessing.video import open_video
from preprocessing.video.filenames import video_id
from serving.captioning._key_frames import nearest_key_frames
from serving.captioning.engine import Engine, VideoPath, caption_readable
from serving.captioning.results import Caption
from trainer import storage
from trainer.export.contract import Contract, contract_of
from trainer.export.lite_model import lite_boundaries, lite_caption
from trainer.export.padding import Features, Frames, by_input, padded
from trainer.models import KINDS, reads_in_order

if TYPE_CHECKING:
    from trainer.models.captioner import Captioner

FAST_FRAMES = 5
_MOST_VIDEOS_AHEAD, _FRAMES_REMEMBERED = 8, 8


class LocalModel(Engine):
    """The model of a job directory, or the packaged one.

    Args:
        beam: The beam's width, in place of the model's own. One is greedy search.
        n_best: Widens the beam, if need be, to give this many alternatives.
        features: Where to find each stream that the model learned from ready-made. A clip's are
            looked up by its file's name, and the file need not exist if no stream needs it.
        fast: Look at fewer frames, in 8 bits on the CPU. Only for a model that averages them, such
            as the packaged one.
        precise: Run the backbone as a server does: in float32, and on every frame.
    """

    def __init__(
        self,
        job_dir: Path | None = None,
        beam: int | None = None,
        n_best: int = 1,
        features: Mapping[str, Path] | None = None,
        fast: bool = False,
        precise: bool = False,
    ) -> None:
        self._stored = storage.locate(job_dir)
        architecture, self._features, self._vocabulary, decoding = storage.settings(self._stored[1])
        self._decoding = replace(decoding, beam=max(beam or decoding.beam, n_best))
        self._architecture, self._fast = architecture, fast
        first, *others = streams(self._features)
        towers = None if others or first.name != "appearance" else PICTURE_TEXT.get(first.backbone)
        if fast and (reads_in_order(architecture) or not towers):
            raise CutlineError(f"{job_dir}: this model reads its frames in order, so no --fast")
        self._towers = towers and replace(
            towers, in_8_bits=(towers.in_8_bits or fast) and not precise
        )
        self._last_seen: dict[bytes, np.ndarray] = {}
        self._options = [
            self._decoding.beam,
            fast,
            precise,
            sorted(map(str, (features or {}).items())),
        ]
        self._source, wanted = open_source(features or {}), self._features
        labels = zip(wanted.object_labels, self._source.object_labels, strict=False)
        if features and (
            self._source.applied(wanted) != wanted or any(a and a != b for a, b in labels)
        ):
            raise CutlineError(
                f"{job_dir or 'the packaged model'}: learned from other ready-made features or "
                f"labels; its streams and widths are {dict(wanted.ready_made) or 'none'}"
            )

    @property
    def contract(self) -> Contract:
        return contract_of(self._architecture, self._features, self._decoding)

    @functools.cached_property
    def identity(self) -> str:
        return fingerprint([storage.identity(self._stored[1]), self._options])

    @functools.cached_property
    def model(self) -> "Captioner":
        return storage.load_model(*self._stored)

    def caption_many(self, videos: Iterable[VideoPath]) -> Iterator[Caption | VideoError]:
        if not self._towers or has_gpu():
            yield from super().caption_many(videos)
            return
        for seen in self._seen_ahead(map(Path, videos)):
            yield seen if isinstance(seen, VideoError) else self.from_features([seen])[0]

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        return self.from_features([self._seen(video) for video in videos])

    def from_features(self, videos: Sequence[Features]) -> list[Caption]:
        with naming_lack_of_memory("hide the GPU with CUDA_VISIBLE_DEVICES="):
            found = self._caption(padded(videos))
        return [
            Caption.best_of([self._vocabulary.decode(ids) for ids in sentences], scores, confidence)
            for sentences, scores, confidence in zip(*found, strict=True)
        ]

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        seen = self._seen(frames)
        return np.concatenate(list(seen.values()), 1), self.boundary_probability(seen)

    def boundary_probability(self, video: Features) -> np.ndarray:
        """[frames]: how likely each is to begin a segment."""
        probability: np.ndarray = self._boundaries(padded([video]))[0]
        return probability

    def _caption_batch(self, paths: list[Path]) -> list[Caption | VideoError]:
        if self._source.stores:
            return caption_readable(paths, self._read_ready_made, self.from_features)
        return super()._caption_batch(paths)

    def _read_ready_made(self, path: Path) -> Features:
        return self._source.streams(self._features, video_id(path.name), path)

    def _sample(self, path: Path) -> Frames:
        return list(self._jpegs(path)) if self._towers else super()._sample(path)

    def _jpegs(self, path: Path) -> Iterator[bytes]:
        video, sampling = open_video(path), self._features.sampling
        times = sampling.times(video)
        if self._fast:  # Some of the very same frames, so that the caption changes least.
            spread = np.linspace(0, len(times) - 1, FAST_FRAMES).round().astype(int)
            times = times[np.unique(spread)]
        return sampling.jpegs_at(video, times)

    def _seen(self, video: Frames) -> Arrays:
        if not self._towers:
            return streams_of(self.model.features, by_input(video))
        # A timeline's windows overlap, and it repeats a frame's bytes while nothing moves.
        jpegs, known = by_input(video)["frames"], dict(self._last_seen)
        new = [jpeg for jpeg in dict.fromkeys(jpegs) if jpeg not in known]
        known.update(zip(new, self._towers.begin(new), strict=True))
        self._last_seen = {jpeg: known[jpeg] for jpeg in jpegs[-_FRAMES_REMEMBERED:]}
        return {"appearance": np.stack([known[jpeg] for jpeg in jpegs])}

    def _seen_ahead(self, paths: Iterator[Path]) -> Iterator[np.ndarray | VideoError]:
        """Each video's activations in turn, while the next ones are decoded."""
        # The first one downloads and converts the backbone, here, where that can be interrupted.
        for path in paths:
            yield (seen := self._watch(path))
            if not isinstance(seen, VideoError):
                break
        ahead = min(cores() + 1, _MOST_VIDEOS_AHEAD)
        waiting: deque[Future[np.ndarray | VideoError]] = deque()
        with ThreadPoolExecutor(ahead) as pool:
            for path in paths:
                waiting.append(pool.submit(self._watch, path))
                if len(waiting) == ahead:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def _watch(self, path: Path) -> np.ndarray | VideoError:
        assert self._towers is not None
        try:
            if reads_in_order(self._architecture) or not self._towers.in_8_bits:
                return self._towers.pictures(self._jpegs(path))
            jpegs = list(self._jpegs(path))
            keys, places = np.unique(nearest_key_frames(jpegs), return_inverse=True)
            return self._towers.pictures(jpegs[n] for n in keys).take(places, axis=0)
        except VideoError as error:
            return error

    @property
    def _is_converted(self) -> bool:
        """The papers' models stay on Keras: they are retrained too often for converting to pay."""
        return KINDS[self._architecture.model].has_memories and not has_gpu()

    @functools.cached_property
    def _caption(self) -> Callable[..., Any]:
        if self._is_converted:
            return lite_caption(self._stored, self._decoding)
        from preprocessing.runtime.graphs import compiled

        caption = functools.partial(self.model.caption, options=self._decoding)
        return compiled(caption, self.model, eager_first=True)

    @functools.cached_property
    def _boundaries(self) -> Callable[..., Any]:
        if self._is_converted:
            return lite_boundaries(self._stored)
        from preprocessing.runtime.graphs import compiled

        return compiled(self.model.boundary_probability)
