"""A whole run on generated features: of MSVD's clips and captions, and of ten times as many."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

SIZES, CAPTIONS, WORDS = {"train": 1200, "val": 100, "test": 670}, 41, 500


def measure(times: int, folder: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes, from the captions file to the scores, with one epoch."""
    rng = np.random.default_rng(0)
    common = 1 / np.arange(1, WORDS + 1)
    with (
        h5py.File(folder / "features.h5", "w") as features,
        (folder / "captions.tsv").open("w") as text,
    ):
        text.write("video\tsplit\tcaption\n")
        for split, size in SIZES.items():
            for clip in (f"{split}{n}" for n in range(times * size)):
                features[clip] = rng.random((rng.integers(20, 95), 64), np.float32)
                words = rng.choice(WORDS, (CAPTIONS, 10), p=common / common.sum())
                for own in words:
                    said = " ".join(f"w{word}" for word in own[: rng.integers(4, 11)])
                    text.write(f"{clip}\t{split}\t{said}\n")
    command = [sys.executable, "-m", "trainer.task", "--dataset=folder", f"--data-dir={folder}"]
    command += [f"--features=appearance={folder}/features.h5", f"--job-dir={folder}/job"]
    command += ["--recipe=paper/boundary-resnet50", "--units=16", "--epochs=1", "--no-export"]
    # Without a PATH there is no Java, whose 2 GB for METEOR would hide everything else.
    process = subprocess.Popen(
        command, env={**os.environ, "CUTLINE_CACHE": f"{folder}/.c", "PATH": ""}
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    found = []
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as scratch:
            found.append(measure(scale, Path(scratch)))
        print(f"{scale}x: {found[-1][0]:.0f} CPU s, {found[-1][1]:.0f} MB", flush=True)
    print("time {:.1f}x, memory {:.2f}x".format(*np.divide(found[1], found[0])))
