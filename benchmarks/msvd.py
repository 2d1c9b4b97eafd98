"""MSVD's real clips."""

from pathlib import Path

from benchmarks.real_clips import RealClips, parser
from preprocessing.datasets import load_dataset

__all__ = ["Clips", "parser"]


class Clips(RealClips):
    """The clips of some splits that have a video."""

    def __init__(self, data: Path, *splits: str) -> None:
        dataset = load_dataset("msvd", data / "msvd")
        super().__init__(dataset, {clip.id for clip in dataset.clips if clip.split in splits})
