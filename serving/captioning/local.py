"""A trained model in this process. It is loaded when the first readable video arrives."""

import functools
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.cache import Arrays
from pipeline.errors import CutlineError, VideoError
from pipeline.manifest import fingerprint
from preprocessing.backbones.picture_text import picture_text
from preprocessing.features.extraction import streams_of
from preprocessing.features.sources import FeatureSources
from preprocessing.features.streams import streams
from preprocessing.video import open_video
from preprocessing.video.filenames import video_id
from serving.captioning.engine import Engine, caption_readable
from serving.captioning.results import Caption
from trainer import storage
from trainer.export.contract import Contract, contract_of
from trainer.export.padding import Features, Frames, by_input, padded

if TYPE_CHECKING:
    from trainer.models.captioner import Captioner

FAST_FRAMES = 5


class LocalModel(Engine):
    """The model of a job directory, or the packaged one.

    Args:
        beam: The beam's width, in place of the model's own. One is greedy search.
        n_best: Widens the beam, if need be, to give this many alternatives.
        features: Where to find each stream that the model learned from ready-made. A clip's are
            looked up by its file's name, and the file need not exist if no stream needs it.
        fast: Look at fewer frames, through SigLIP in 8 bits on the CPU. Only for a model that
            averages them, such as the packaged one.
    """

    def __init__(
        self,
        job_dir: Path | None = None,
        beam: int | None = None,
        n_best: int = 1,
        features: Mapping[str, Path] | None = None,
        fast: bool = False,
    ) -> None:
        self._stored = storage.locate(job_dir)
        self._architecture, self._features, _, decoding = storage.settings(self._stored[1])
        self._decoding = replace(decoding, beam=max(beam or decoding.beam, n_best))
        own = [(stream.name, stream.backbone) for stream in streams(self._features)]
        only_siglip = own == [("appearance", "siglip")]
        in_order = self._architecture.model != "hybrid" or {*self._architecture.parts} - {"recall"}
        if fast and (in_order or not only_siglip):
            raise CutlineError(f"{job_dir}: this model reads its frames in order, so no --fast")
        self._fast, self._on_onnx = fast, only_siglip and (fast or not shutil.which("nvidia-smi"))
        self._given, wanted = FeatureSources.open(features or {}), self._features
        labels = zip(wanted.object_labels, self._given.object_labels, strict=False)
        if features and (
            self._given.applied(wanted) != wanted or any(a and a != b for a, b in labels)
        ):
            raise CutlineError(
                f"{job_dir or 'the packaged model'}: learned from other ready-made features or "
                f"labels; its streams and widths are {dict(wanted.ready_made) or 'none'}"
            )

    @property
    def contract(self) -> Contract:
        return contract_of(self._architecture, self._features, self._decoding)

    @property
    def identity(self) -> str:
        return fingerprint([storage.identity(self._stored[1]), self._decoding.beam, self._fast])

    @functools.cached_property
    def model(self) -> "Captioner":
        return storage.load_model(*self._stored)

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        return self.from_features([self._seen(video) for video in videos])

    def from_features(self, videos: Sequence[Features]) -> list[Caption]:
        sentences, scores = self._search(padded(videos))
        return [
            Caption.best_of([self.model.vocabulary.decode(ids) for ids in own], own_scores)
            for own, own_scores in zip(sentences, scores, strict=True)
        ]

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        seen = self._seen(frames)
        return np.concatenate(list(seen.values()), 1), self.boundary_probability(seen)

    def boundary_probability(self, video: Features) -> np.ndarray:
        """[frames]: how likely each is to begin a segment."""
        probability: np.ndarray = self._boundaries(padded([video]))[0]
        return probability

    def _caption_batch(self, paths: list[Path]) -> list[Caption | VideoError]:
        if self._given.stores:
            return caption_readable(paths, self._read_given, self.from_features)
        if self._on_onnx:
            return caption_readable(paths, self._begin_video, self._finish)
        return super()._caption_batch(paths)

    def _read_given(self, path: Path) -> Features:
        return self._given.streams(self._features, video_id(path.name), path)

    def _seen(self, video: Frames) -> Arrays:
        spec, sampled = self.model.features, by_input(video)
        if self._on_onnx:
            return {"appearance": np.stack([*self._begin(sampled["frames"])])}
        return streams_of(spec, sampled)

    def _begin_video(self, path: Path) -> Iterator[np.ndarray]:
        video, sampling = open_video(path), self._features.sampling
        times = sampling.times(video)
        if self._fast:  # Some of the very same frames, so that the caption changes least.
            spread = np.linspace(0, len(times) - 1, FAST_FRAMES).round().astype(int)
            times = times[np.unique(spread)]
        return self._begin(sampling.jpegs_at(video, times))

    def _begin(self, jpegs: Iterable[bytes]) -> Iterator[np.ndarray]:
        towers = picture_text(self._features.backbone)
        return replace(towers, in_8_bits=towers.in_8_bits or self._fast).begin(jpegs)

    def _finish(self, begun: list[Iterator[np.ndarray]]) -> list[Caption]:
        _ = self.model  # The first time, this imports TensorFlow while the frames are seen.
        return self.from_features([np.stack([*vectors]) for vectors in begun])

    @functools.cached_property
    def _search(self) -> Callable[..., Any]:
        from preprocessing.runtime.graphs import compiled

        search = functools.partial(self.model.search, options=self._decoding)
        return compiled(search, self.model, eager_first=True)

    @functools.cached_property
    def _boundaries(self) -> Callable[..., Any]:
        from preprocessing.runtime.graphs import compiled

        return compiled(self.model.boundary_probability)
