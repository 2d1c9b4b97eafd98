"""Video file to caption with the packaged model, against PyAV, `transformers` and PyTorch."""

import functools
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import cutline
from benchmarks.msvd import Clips, parser
from benchmarks.peer import pytorch


def warm(videos: list[Path]) -> None:
    """The three take turns on each clip, so that a busy moment slows them alike."""
    with pytorch() as call:
        systems = {
            "PyTorch": functools.partial(call, "captioner:caption"),
            "ours": cutline.load().caption,
            "--fast": cutline.load(fast=True).caption,
        }
        for caption in 2 * [*systems.values()]:  # The second call makes the graphs.
            caption(videos[0])
        seconds, same = Counter[str](), Counter[str]()
        for video in videos:
            said = {}
            for name, caption in systems.items():
                began = time.perf_counter()
                said[name] = caption(video)
                seconds[name] += time.perf_counter() - began
                same[name] += said[name] == said["PyTorch"]
    assert same["ours"] >= 0.9 * len(videos), "the two sides disagree"
    for name, own in seconds.items():
        print(
            f"{name}: {own / len(videos):.2f} s a clip, {seconds['PyTorch'] / own:.2f}x; "
            f"{same[name]} of {len(videos)} captions are the peer's"
        )


def cold(video: Path) -> None:
    call = f"cutline.load().caption({str(video)!r})"
    commands = {
        "cutline --help": ["-m", "cutline", "--help"],
        "cutline inspect --help": ["-m", "cutline", "inspect", "--help"],
        "first caption": ["-m", "cutline", "caption", video],
        "first caption, from Python": ["-c", f"import cutline; {call}"],
        "first caption, PyTorch": ["-m", "benchmarks.peer.captioner", video],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    said = {}
    for _ in range(3):
        for name, command in commands.items():
            began = time.perf_counter()
            done = subprocess.run([sys.executable, *command], capture_output=True, check=True)
            seconds[name].append(time.perf_counter() - began)
            said[name] = done.stdout
    assert said["first caption"] == said["first caption, PyTorch"]
    for name, own in seconds.items():
        print(f"{name}: {statistics.median(own):.2f} s")


def cost_of_fast(clips: Clips) -> None:
    said = map(str, cutline.load(fast=True).caption_many(clips.videos.values()))
    fast = dict(zip(clips.videos, said, strict=True))
    clips.compare({"ours": clips.captions(cutline.load()), "--fast": fast})


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("parts", nargs="*", default=["warm", "cold", "score"])
    given = flags.parse_args()
    development = Clips(given.data, "train", "val")
    some = list(development.videos.values())[::5]
    if "warm" in given.parts:
        warm(2 * some)
    if "cold" in given.parts:
        cold(some[0])
    if "score" in given.parts:
        cost_of_fast(development)
