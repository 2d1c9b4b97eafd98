"""The real clips that the benchmarks share, and how systems are compared on them."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from preprocessing.datasets import Dataset, load_dataset
from preprocessing.features.extraction import FeatureSpec, extract
from serving.captioning.engine import Engine
from trainer.metrics.bootstrap import interval
from trainer.metrics.coco import Scorer
from trainer.startup.quiet import quieten_tensorflow


def parser(description: str | None) -> argparse.ArgumentParser:
    quieten_tensorflow()
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("data", type=Path, help="holds msvd/, msrvtt/ and published/")
    return flags


class Clips:
    """The clips of some splits that have a video. CIDEr's frequencies count the test split too."""

    def __init__(self, data: Path, *splits: str) -> None:
        self.dataset: Dataset = load_dataset("msvd", data / "msvd")
        chosen = [clip for clip in self.dataset.clips if clip.split in splits]
        self.videos = {clip.id: clip.video for clip in chosen if clip.video}
        own = {clip.id: clip.captions for clip in chosen if clip.video}
        self.references = {**self.dataset.references("test"), **own}
        self.scorer = Scorer()

    def captions(self, engine: Engine) -> dict[str, str]:
        spec = FeatureSpec(max_frames=engine.contract.sampling.max_frames)
        features = [extract(spec, video) for video in self.videos.values()]
        return dict(zip(self.videos, map(str, engine.from_features(features)), strict=True))

    def compare(self, systems: Mapping[str, Mapping[str, str]]) -> None:
        """Prints each system's CIDEr, and its paired difference from the first."""
        scores = {n: self.scorer.cider_by_clip(s, self.references) for n, s in systems.items()}
        first = next(iter(scores.values()))
        print("| system | CIDEr | difference from the first |\n|---|---|---|")
        for name, own in scores.items():
            difference = "" if own is first else interval(own[c] - first[c] for c in first)
            print(f"| {name} | {interval(own.values())} | {difference} |")
