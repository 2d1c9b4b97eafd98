"""TFX's evaluator and pusher: publish a job's model only if it is no worse than the served one."""

import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import CorruptError, CutlineError, VideoError, one_line
from pipeline.locks import locked
from pipeline.progress import progress
from preprocessing.datasets import Dataset
from serving.captioning.signature_engine import SignatureEngine
from serving.protocol.tensors import Arrays
from serving.rollout import base_path
from serving.server.servable import Servable
from trainer.export.saved_model import export_job
from trainer.job.sources import dataset_of
from trainer.metrics.bootstrap import Interval, interval
from trainer.metrics.coco import Scorer

log = logging.getLogger("cutline")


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


def push(job_dir: Path, base: Path, dataset: Dataset | None = None, force: bool = False) -> Verdict:
    """Both models caption the validation videos of `dataset`, the job's own by default."""
    candidate = export_job(job_dir)
    dataset = dataset or dataset_of(job_dir)
    with locked(base):
        ours = _scores(candidate, dataset)
        served_version, theirs = _served_scores(base, dataset)
        if served_version is not None and not ours and not force:
            raise CutlineError(
                f"{job_dir}: no validation video to compare it with version {served_version} on; "
                "name some with --dataset and --data-dir, or publish unscored with --force"
            )
        gains = [ours[clip] - theirs[clip] for clip in ours if clip in theirs]
        version = base_path.publish(candidate, base) if force or sum(gains) >= -1e-9 else None
    difference = interval(gains) if gains else None
    return Verdict(version, len(ours), _mean(ours), served_version, _mean(theirs), difference)


def _served_scores(base: Path, dataset: Dataset) -> tuple[int | None, dict[str, float]]:
    for version, folder in base_path.versions(base).items():
        try:
            return version, _scores(folder, dataset)
        except CorruptError as error:  # A server passes over it too.
            log.warning("warning: %s; comparing with the version before it", one_line(error))
    return None, {}


def _scores(export: Path, dataset: Dataset) -> dict[str, float]:
    videos = {clip.id: clip.video for clip in dataset.split("val") if clip.video}
    said = {}
    with closing(Servable(export)) as servable, progress(str(export), len(videos), "clips") as step:
        engine = _Loaded(servable)
        if engine.contract.ready_made:  # It cannot watch a video.
            return {}
        captions = engine.caption_many(videos.values())
        for clip, caption in zip(videos, captions, strict=True):
            if isinstance(caption, VideoError):
                log.warning("warning: left out %s", one_line(caption))
            else:
                said[clip] = str(caption)
            step(1)
    # Training captions lend their frequencies: a few validation clips alone would give none.
    references = {**dataset.references("train"), **dataset.references("val")}
    return Scorer().cider_by_clip(said, references) if said else {}


def _mean(scores: dict[str, float]) -> float | None:
    return sum(scores.values()) / len(scores) if scores else None
