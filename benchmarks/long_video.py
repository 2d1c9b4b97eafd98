"""Peak memory of --timeline on an hour of video, against a minute, of `shapes` clips joined."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av

from preprocessing.datasets import load_dataset
from preprocessing.datasets.shapes import FRAME_RATE, FRAMES, SIDE


def peak_megabytes(job_dir: str, minutes: int, path: Path) -> float:
    clips = itertools.islice(load_dataset("shapes").clips, minutes * 60 * FRAME_RATE // FRAMES)
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", FRAME_RATE, {"preset": "ultrafast"})
        stream.width = stream.height = SIDE
        for clip in clips:
            with av.open(str(clip.video)) as source:
                for frame in source.decode(video=0):
                    output.mux(stream.encode(av.VideoFrame.from_image(frame.to_image())))
        output.mux(stream.encode())
    command = [sys.executable, "-m", "cutline", "caption", path, "--timeline", "--job-dir", job_dir]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("job_dir", help="a boundary model trained on shapes")
    job = flags.parse_args().job_dir
    with tempfile.TemporaryDirectory() as folder:
        minute, hour = (peak_megabytes(job, n, Path(folder) / "long.mp4") for n in (1, 60))
    print(f"a minute {minute:.0f} MB, an hour {hour:.0f} MB: {hour / minute:.2f} times")
