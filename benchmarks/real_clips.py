"""The real clips that the packaged model is tuned and reported on, and how systems are compared."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from preprocessing.datasets import Dataset, load_dataset
from preprocessing.features.extraction import extract
from preprocessing.features.specification import FeatureSpec
from serving.captioning.engine import Engine
from tracks.cues import Caption
from trainer.metrics.bootstrap import interval
from trainer.metrics.coco import Scorer
from trainer.startup.quiet import quieten_tensorflow

IDS = Path(__file__).parents[1] / "docs" / "packaged-ids"


def parser(description: str | None) -> argparse.ArgumentParser:
    quieten_tensorflow()
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("data", type=Path, help="holds msvd/, msrvtt/ and published/")
    return flags


class RealClips:
    """Some clips with videos. CIDEr's frequencies count their dataset's whole test split too."""

    def __init__(self, dataset: Dataset, ids: set[str]) -> None:
        self.dataset = dataset
        chosen = [clip for clip in dataset.clips if clip.id in ids and clip.video]
        self.videos = {clip.id: clip.video for clip in chosen if clip.video}
        self.references = {**dataset.references("test"), **{c.id: c.captions for c in chosen}}
        self.scorer = Scorer()

    @classmethod
    def msrvtt(cls, folder: Path, part: str) -> "RealClips":
        """`part` is "development" (250 videos) or "final" (750)."""
        ids = (IDS / f"msrvtt-{part}.txt").read_text().split()
        return cls(load_dataset("msrvtt", folder), set(ids))

    def captions(self, engine: Engine) -> dict[str, Caption]:
        """From every frame, through the feature cache, so that a second run takes seconds."""
        spec = FeatureSpec(engine.contract.backbone, engine.contract.sampling.max_frames)
        return {c: engine.from_features([extract(spec, v)])[0] for c, v in self.videos.items()}

    def captions_of_files(self, engine: Engine) -> dict[str, Caption]:
        """What `cutline caption` says, with the shortcuts that the engine takes."""
        return dict(zip(self.videos, engine.caption_many(self.videos.values()), strict=True))

    def compare(self, systems: Mapping[str, Mapping[str, str]]) -> None:
        """Prints each system's CIDEr, and its paired difference from the first."""
        scores = {n: self.scorer.cider_by_clip(s, self.references) for n, s in systems.items()}
        first = next(iter(scores.values()))
        print("| system | CIDEr | difference from the first |\n|---|---|---|")
        for name, own in scores.items():
            difference = "" if own is first else interval(own[c] - first[c] for c in first)
            print(f"| {name} | {interval(own.values())} | {difference} |")
