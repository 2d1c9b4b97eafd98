"""Measures how much each bit of a scene's code is worth, and writes what the index's search reads.

The file that ships is from an index of MSR-VTT's 250 development videos.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.retrieval import frames_by_video
from serving.library import pictures

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path, help="one that benchmarks.retrieval made")
    frames = np.concatenate([*frames_by_video(parser.parse_args().index).values()])
    spread = np.abs(frames - pictures.centre()).mean(0)
    np.save(pictures.SPREAD, (spread / spread.mean()).astype("<f2"))
