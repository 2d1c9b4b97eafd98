"""`cutline caption` beside another checkout's: whether the captions agree, and the time taken."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.msvd import Clips, parser

HERE = Path(__file__).parents[1]


def captioned(checkout: Path, videos: list[Path], style: str) -> tuple[list[str], float]:
    """Returns the lines that the command prints, and its CPU seconds."""
    env = {**os.environ, "PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-P", "-m", "cutline", "caption", f"--style={style}", *videos]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=env)
    return done.stdout.splitlines(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def compare(other: Path, videos: list[Path], style: str, turns: int) -> None:
    for checkout in other, HERE:  # The first run converts the networks.
        captioned(checkout, videos[:1], style)
    runs = [
        [captioned(checkout, videos, style) for checkout in (other, HERE)] for _ in range(turns)
    ]
    theirs, ours = np.median([[seconds for _, seconds in pair] for pair in runs], axis=0)
    same = sum(a == b for a, b in zip(runs[0][0][0], runs[0][1][0], strict=True))
    print(
        f"{style}: {same} of {len(videos)} captions are the same, "
        f"in {ours / theirs:.2f} times the other's {theirs:.1f} CPU seconds"
    )


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("other", type=Path, help="a checkout of the release to compare with")
    flags.add_argument("--style", default="plain")
    given = flags.parse_args()
    clips = list(Clips(given.data, "train", "val").videos.values())
    compare(given.other, clips[:1], given.style, turns=5)
    compare(given.other, clips, given.style, turns=1)
