"""`shapes` with a soundtrack, on which each caption's last word depends."""

from pathlib import Path

from preprocessing.datasets import shapes
from preprocessing.datasets.dataset import Dataset


def load(data_dir: Path | None) -> Dataset:
    return shapes.load(data_dir, sound=True)
