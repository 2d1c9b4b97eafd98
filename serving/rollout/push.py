"""TFX's evaluator and pusher: publish a job's model only if it is no worse than the served one."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pipeline.atomic import locked
from pipeline.errors import CorruptError, CutlineError, VideoError, one_line
from pipeline.progress import progress
from preprocessing.datasets import Clip, Dataset
from preprocessing.features.sources import FeatureSource, open_source
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import streams
from serving.rollout import base_path
from serving.server.client import SignatureEngine
from serving.server.protocol import Arrays
from serving.server.servable import Servable
from tracks.cues import Caption
from trainer import storage
from trainer.export.saved_model import GRAPH, check_operations, export_job, versions
from trainer.job import settings, sources
from trainer.metrics.bootstrap import Interval, interval
from trainer.metrics.coco import Scorer

log = logging.getLogger("cutline")
_NO_CLIPS = Dataset("none", ())


@dataclass(frozen=True)
class Verdict:
    """Scores are CIDEr on `clips` validation clips. `version` is None if the push was refused."""

    version: int | None
    clips: int
    candidate: float | None
    served_version: int | None = None
    served: float | None = None
    difference: Interval | None = None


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
        with closing(Servable(export, tuned=False)) as servable:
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


def push(
    job_dir: Path,
    base: Path,
    dataset: Dataset | None = None,
    force: bool = False,
    features: Mapping[str, Path] | None = None,
) -> Verdict:
    """Both models caption the validation clips of `dataset`, the job's own by default.

    `features` says where ready-made features are, if not where the job found them.
    """
    base_path.check_base_path(base)
    candidate = export_job(job_dir)
    check_operations(candidate / GRAPH)
    trial = _trial(job_dir, dataset, features or {})
    with locked(base):
        ours = trial.scores(candidate)
        served_version, theirs = _served_scores(base, trial)
        gains = [ours[clip] - theirs[clip] for clip in ours if clip in theirs]
        if served_version is not None and not gains and not force:
            raise CutlineError(
                f"{job_dir}: no validation video to compare it with version {served_version} on; "
                "name some with --dataset and --data-dir (and --features, for a model of "
                "ready-made ones), or publish unscored with --force"
            )
        version = base_path.publish(candidate, base) if force or sum(gains) >= -1e-9 else None
    difference = interval(gains) if gains else None
    return Verdict(version, len(ours), _mean(ours), served_version, _mean(theirs), difference)


def _trial(job_dir: Path, dataset: Dataset | None, features: Mapping[str, Path]) -> Trial:
    if (job_dir / GRAPH).exists():  # An export alone does not say how features are made.
        return Trial(dataset or _NO_CLIPS, FeatureSpec(), FeatureSource())
    spec, data_dir = storage.settings(storage.locate(job_dir)[1])[1], None
    if settings.is_job(job_dir):
        dataset = dataset or sources.dataset_of(job_dir)
        data_dir = settings.read(job_dir)["data_dir"]
        remembered = settings.ready_made_paths(job_dir)
        if not features and all(path.exists() for path in remembered.values()):
            features = remembered
    dataset, source = dataset or _NO_CLIPS, open_source(features)
    if features and source.applied(spec) != spec:
        raise CutlineError(
            f"{job_dir}: learned from other ready-made features; "
            f"its streams and widths are {dict(spec.ready_made) or 'none'}"
        )
    return Trial(dataset, spec, sources.matched(source, dataset, data_dir and Path(data_dir)))


def _served_scores(base: Path, trial: Trial) -> tuple[int | None, dict[str, float]]:
    """Of the newest whole version: the embedded server's, and the last that a real one loaded."""
    for version, folder in versions(base).items():
        try:
            return version, trial.scores(folder)
        except CorruptError as error:
            log.warning(
                "warning: %s; comparing with the version before it. TensorFlow Serving cannot "
                "start while version %d is the newest",
                one_line(error),
                version,
            )
    return None, {}


def _mean(scores: dict[str, float]) -> float | None:
    return sum(scores.values()) / len(scores) if scores else None
