"""Finished jobs on one self-contained HTML page."""

import base64
import functools
import io
import itertools
import json
import logging
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cutline.pictures.charts import curves
from cutline.pictures.film_strip import boundary_strip
from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.progress import track
from preprocessing.datasets import Dataset
from serving.captioning.engine import LocalModel
from trainer import storage
from trainer.experiments.folds import dataset_of
from trainer.experiments.published import SCORES
from trainer.job.settings import is_job
from trainer.metrics.bootstrap import interval
from trainer.metrics.coco import METRICS, Scorer

log = logging.getLogger("cutline")
_PAPERS = {"boundary": "Boundary-aware encoder (paper)", "gru-eve": "GRU-EVE (paper)"}
_STYLE = (
    "body{font:16px/1.5 system-ui,sans-serif;max-width:64rem;margin:2rem auto;padding:0 1rem}"
    "img{width:100%}td,th{padding:.2rem .8rem;text-align:left;border-bottom:1px solid #ddd}"
    "table{border-collapse:collapse}small{color:#555}"
)
_SHOWN = 3


class _Job:
    """A job brings its test scores. A bare model, such as the packaged one, earns them now."""

    def __init__(self, folder: Path, dataset: Dataset | None) -> None:
        self.name, self.history = str(folder), storage.locate(folder)[1].get("history", [])
        self.model = LocalModel(folder)
        if is_job(folder):
            self.dataset = dataset_of(folder)
            self.said, self.scores = _stored_results(folder)
        elif dataset:
            self.dataset, self.said = dataset, _captions(self.model, dataset)
            self.scores = Scorer().scores(self.said, dataset.references("test"))
        else:
            raise CutlineError(f"{folder}: comes with no clips; name a job beside it, or --dataset")

    @functools.cached_property
    def cider(self) -> dict[str, float]:
        references = self.dataset.references("test")
        if missing := self.said.keys() - references.keys():
            raise CutlineError(f"{self.name}: {min(missing)} is no longer in its test split")
        return Scorer().cider_by_clip(self.said, references) if self.said else {}


def _stored_results(folder: Path) -> tuple[dict[str, str], dict[str, Any]]:
    try:
        scores = json.loads((folder / "metrics.json").read_bytes())["test"]
        predictions = json.loads((folder / "predictions.json").read_bytes())
        return {entry["image_id"]: entry["caption"] for entry in predictions}, scores
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise CutlineError(f"{folder}: has no scores yet; run its training again") from error


def _captions(model: LocalModel, dataset: Dataset) -> dict[str, str]:
    videos = {clip.id: clip.video for clip in dataset.split("test") if clip.video}
    said, clips = {}, track(list(videos), "Captioning", "clips")
    for clip, caption in zip(clips, model.caption_many(videos.values()), strict=True):
        if isinstance(caption, VideoError):
            log.warning("warning: left out %s", one_line(caption))
        else:
            said[clip] = str(caption)
    return said


def report(job_dirs: Sequence[Path], dataset: Dataset | None = None) -> str:
    """A model that is no job is scored on `dataset`, by default that of the first job."""
    if dataset is None and not all(map(is_job, job_dirs)):
        dataset = next((dataset_of(folder) for folder in job_dirs if is_job(folder)), None)
    jobs = [_Job(folder, dataset) for folder in job_dirs]
    histories = {job.name: job.history for job in jobs if job.history}
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Cutline report</title>',
        f"<style>{_STYLE}</style><h1>Cutline report</h1><h2>Test scores</h2>",
        _scores(jobs),
        "<p><small>Brackets are 95% intervals over clips. A score on part of a test split is not "
        "comparable with a paper's.</small></p>",
        _differences(jobs),
        f"<h2>Training</h2>{_image(curves(histories), 'curves')}" if histories else "",
        *map(_examples, jobs),
    ]
    return "\n".join(parts) + "\n"


def _scores(jobs: list[_Job]) -> str:
    rows = [
        [job.name, job.scores["clips"], *(job.scores[metric] for metric in METRICS[:3]), cider]
        for job in jobs
        for cider in [interval(job.cider.values()) if job.cider else None]
    ]
    for dataset in dict.fromkeys(job.dataset.name for job in jobs):
        theirs = SCORES.get(dataset, {})
        rows += [[name, "all", *theirs[row]] for row, name in _PAPERS.items() if row in theirs]
    return _table(["model", "clips", *METRICS], rows)


def _differences(jobs: list[_Job]) -> str:
    rows = []
    for a, b in itertools.combinations(jobs, 2):
        shared = [clip for clip in a.cider if clip in b.cider and a.dataset.name == b.dataset.name]
        if shared:
            rows.append(
                [b.name, a.name, len(shared), interval(b.cider[c] - a.cider[c] for c in shared)]
            )
    header = ["job", "less", "shared clips", "CIDEr"]
    return f"<h2>Paired differences</h2>{_table(header, rows)}" if rows else ""


def _examples(job: _Job) -> str:
    clips = {clip.id: clip for clip in job.dataset.split("test")}
    ranked, parts = sorted(job.cider, key=job.cider.__getitem__, reverse=True), []
    for title, chosen in ("best", ranked[:_SHOWN]), ("worst", ranked[_SHOWN:][-_SHOWN:]):
        parts += [f"<h2>{escape(job.name)}: {title} clips</h2>"] if chosen else []
        for clip in map(clips.__getitem__, chosen):
            parts.append(
                f"<p><b>{escape(job.said[clip.id])}</b><br><small>{escape(clip.id)}, CIDEr "
                f"{job.cider[clip.id]:.0f}. References: {escape(' / '.join(clip.captions[:4]))}"
                "</small></p>"
            )
            if clip.video:
                strip = boundary_strip(clip.video, *job.model.boundaries(clip.video))
                parts.append(_image(strip, clip.id))
    return "\n".join(parts)


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def text(cell: object) -> str:
        return (
            "" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else escape(str(cell))
        )

    head = "".join(f"<th>{name}</th>" for name in header)
    body = "".join(f"<tr>{''.join(f'<td>{text(c)}</td>' for c in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>"


def _image(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90)
    encoded = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">'
