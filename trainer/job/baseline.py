"""How a model did on a dataset before it was fine-tuned on it."""

from pathlib import Path

from preprocessing.datasets import Dataset
from preprocessing.records.shards import Records
from trainer import storage
from trainer.config import Recipe
from trainer.metrics.coco import Scorer
from trainer.training.validation import Predictor
from trainer.training.video_data import VideoData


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
