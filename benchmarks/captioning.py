"""Video file to caption with the packaged model, against PyAV, `transformers` and PyTorch."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import cutline
from benchmarks.msvd import Clips, parser
from benchmarks.peer import in_pytorch


def warm(videos: list[Path]) -> None:
    expected, theirs = in_pytorch("captioner:timed", videos)
    print(f"PyTorch: {theirs / len(videos):.2f} s a clip")
    for fast in False, True:
        model = cutline.load(fast=fast)
        for _ in range(2):  # The second call makes the graphs.
            model.caption(videos[0])
        began = time.perf_counter()
        said = [model.caption(video) for video in videos]
        ours = time.perf_counter() - began
        same = sum(a == b for a, b in zip(said, expected, strict=True))
        assert fast or same >= 0.9 * len(videos), (said, expected)
        print(
            f"{'--fast' if fast else 'ours'}: {ours / len(videos):.2f} s a clip, "
            f"{theirs / ours:.2f}x; {same} of {len(videos)} captions are the peer's"
        )


def cold(video: Path) -> None:
    commands = {
        "cutline --help": ["cutline", "--help"],
        "cutline inspect --help": ["cutline", "inspect", "--help"],
        "first caption": ["cutline", "caption", video],
        "first caption, PyTorch": ["benchmarks.peer.captioner", video],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    said = {}
    for _ in range(3):
        for name, command in commands.items():
            began = time.perf_counter()
            done = subprocess.run([sys.executable, "-m", *command], capture_output=True, check=True)
            seconds[name].append(time.perf_counter() - began)
            said[name] = done.stdout
    assert said["first caption"] == said["first caption, PyTorch"]
    for name, own in seconds.items():
        print(f"{name}: {statistics.median(own):.2f} s")


def cost_of_fast(clips: Clips) -> None:
    clips.compare(
        {"ours": clips.captions(cutline.load()), "--fast": clips.captions(cutline.load(fast=True))}
    )


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("parts", nargs="*", default=["warm", "cold", "score"])
    given = flags.parse_args()
    development = Clips(given.data, "train", "val")
    some = list(development.videos.values())[::5]
    if "warm" in given.parts:
        warm(some)
    if "cold" in given.parts:
        cold(some[0])
    if "score" in given.parts:
        cost_of_fast(development)
