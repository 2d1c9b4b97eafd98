"""What the true cuts of `shapes` are worth: the shots row, told them in place of a detector's.

If they help no more than equal chunks do, a learned detector has no reason to find them.
"""

import argparse
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from pipeline.cache import cache_home
from preprocessing.datasets import load_dataset
from preprocessing.datasets.shapes.film import FRAME_RATE, FRAMES
from preprocessing.features import extraction as features
from preprocessing.features.streams import Sampler
from trainer.experiments import tables
from trainer.experiments.reproduce import Experiment
from trainer.job.request import Request
from trainer.startup.quiet import quieten_tensorflow

if __name__ == "__main__":
    quieten_tensorflow()
    argparse.ArgumentParser(description=__doc__).parse_args()
    dataset, cached = load_dataset("shapes"), features._cached
    cuts = {clip.video.stem: clip.cuts for clip in dataset.clips if clip.video}

    def told(network: str | None, sampler: Sampler, video: Path, digest: str) -> np.ndarray:
        if network:
            return cached(network, sampler, video, digest)
        return np.float32([[n / FRAME_RATE in cuts[video.stem]] for n in range(FRAMES)])

    with tempfile.TemporaryDirectory() as scratch, mock.patch.object(features, "_cached", told):
        # These records must not be taken for the detector's, so only the features are shared.
        for shared in "datasets", "features":
            (cache_home() / shared).mkdir(exist_ok=True)
            Path(scratch, shared).symlink_to(cache_home() / shared)
        os.environ["CUTLINE_CACHE"] = scratch
        base = Request("shapes", job_dir=Path(scratch, "jobs"))
        rows = Experiment("boundary", base, dataset, reduced=True, seeds=3).rows(["boundary-shots"])
    print(tables.markdown([row for row in rows if row.scores], "shapes"))
