"""Datasets by name. Each module has `load(data_dir) -> Dataset`."""

import importlib
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets.dataset import SPLITS, Clip, Dataset

__all__ = ["DATASETS", "SPLITS", "Clip", "Dataset", "load_dataset"]
DATASETS = ("msvd", "msrvtt", "mvad", "mpii-md", "shapes", "shapes-sound", "folder")


def load_dataset(name: str, data_dir: Path | None = None) -> Dataset:
    """Reads a dataset. Without `data_dir`, one that can be downloaded or generated is."""
    if name not in DATASETS:
        raise CutlineError(f"no dataset named {name!r}; choose from {', '.join(DATASETS)}")
    if data_dir and not data_dir.is_dir() and (data_dir.exists() or not name.startswith("shapes")):
        raise CutlineError(f"{data_dir}: no such folder")
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    dataset: Dataset = module.load(data_dir)
    return dataset
