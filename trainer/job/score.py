"""Scores a job's model on the validation and test videos."""

import json
import logging
from pathlib import Path
from typing import Any

from pipeline.atomic import make_way, write_json, write_text
from pipeline.manifest import fingerprint
from preprocessing.datasets import Dataset
from preprocessing.records.shards import Records
from trainer import storage
from trainer.config import Recipe
from trainer.metrics.coco import Scorer
from trainer.models.captioner import Captioner
from trainer.training.validation import Predictor
from trainer.training.video_data import VideoData

log = logging.getLogger("cutline")


def score(
    model: Captioner,
    dataset: Dataset,
    records: Records,
    recipe: Recipe,
    job_dir: Path,
    scorer: Scorer | None = None,
) -> dict[str, Any]:
    """Writes metrics.json and the test split's predictions.json, unless they are current."""
    scorer, stamp = scorer or Scorer(), job_dir / ".scored"
    results = [job_dir / "metrics.json", job_dir / "predictions.json"]
    inputs = [storage.identity(storage.locate(job_dir)[1]), records.inputs, scorer.tokenizer]

    def state() -> list[str]:
        """The first line tells whether the results are current, the second if they were edited."""
        contents = [path.is_file() and path.read_bytes().hex() for path in results]
        return [fingerprint([inputs, contents]), fingerprint(contents)]

    stamped = stamp.read_text("ascii", "replace").split() if stamp.exists() else []
    if stamped[:1] == state()[:1]:
        return dict(json.loads(results[0].read_bytes()))

    log.info("Scoring")
    predict, metrics, said = Predictor(model, model.decoding), {}, {}
    for split in ("val", "test"):
        references = dataset.references(split)
        data = VideoData(records, split, references, model.vocabulary, recipe)
        said[split] = {data.ids[clip]: caption for clip, caption in predict(data)}
        metrics[split] = scorer.scores(said[split], references)
    captions = [caption for split in said.values() for caption in split.values()]
    if len(captions) > 1 and len(set(captions)) == 1:
        log.warning(
            'warning: every clip gets the same caption, "%s": the model is ignoring the video; '
            "it needs more clips or more epochs",
            captions[0],
        )
    # Release 0.1.0 wrote no second line, so its results are taken to be as it left them.
    if len(stamped) != 1 and stamped[1:] != state()[1:]:
        for path in results:
            make_way(path)
    predictions = [{"image_id": clip, "caption": text} for clip, text in said["test"].items()]
    write_json(results[0], metrics, overwrite=True)
    write_json(results[1], predictions, overwrite=True)
    write_text(stamp, "\n".join(state()), overwrite=True)
    return metrics


def cider_before(
    start: Path, dataset: Dataset, records: Records, recipe: Recipe, scorer: Scorer
) -> dict[str, float]:
    """By split, for those of validation and test that have videos."""
    splits = [split for split in ("val", "test") if records.clips[split]]
    if not splits:
        return {}
    model = storage.load_model(*storage.locate(start))
    predict, found = Predictor(model, model.decoding), {}
    for split in splits:
        references = dataset.references(split)
        data = VideoData(records, split, references, model.vocabulary, recipe)
        by_clip = scorer.cider_by_clip({data.ids[c]: said for c, said in predict(data)}, references)
        found[split] = sum(by_clip.values()) / len(by_clip)
    return found
