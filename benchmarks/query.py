"""A cold `cutline query` against the same command of another checkout, on one server.

The server's model is a tiny one, trained here, so that the time is the client's.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from preprocessing.datasets import shapes
from serving.server.background import BackgroundServer

HERE = Path(__file__).parents[1]


def command(checkout: Path, *arguments: object) -> tuple[float, str]:
    """The seconds that a new process of that checkout takes, and what it prints."""
    call, began = [sys.executable, "-m", "cutline", *map(str, arguments)], time.perf_counter()
    # Python may keep its bytecode, as after a usual install, whatever this shell says.
    env = {**os.environ, "PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(call, cwd=checkout, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stdout


def tiny_export(folder: Path) -> Path:
    shapes.generate(folder / "data", {"train": 8, "val": 0, "test": 0})
    flags = f"--data-dir={folder}/data", f"--job-dir={folder}/job", "--model=gru-mp", "--epochs=1"
    command(HERE, "train", "--dataset=shapes", *flags)
    return folder / "job" / "export"


def compare(peer: Path, target: str, video: Path, rounds: int) -> None:
    """The two take turns. The first round, which fills the disk's cache, is not counted."""
    query = "query", video, "--target", target
    turns = [(command(peer, *query), command(HERE, *query)) for _ in range(rounds + 1)][1:]
    assert all(theirs[1] == ours[1] for theirs, ours in turns), "the two sides disagree"
    theirs, ours = (statistics.median(run[0] for run in side) for side in zip(*turns, strict=True))
    print(f"cold query: {ours:.2f} s against the peer's {theirs:.2f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the other checkout")
    parser.add_argument("--video", type=Path, help="in place of a generated clip")
    parser.add_argument("--model-base-path", type=Path, help="in place of the tiny model")
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    if flags.model_base_path and not flags.video:
        parser.error("--model-base-path needs --video")
    with tempfile.TemporaryDirectory() as scratch:
        base = flags.model_base_path or tiny_export(Path(scratch))
        video = flags.video or min(Path(scratch, "data", "videos").iterdir())
        with BackgroundServer("--model-base-path", base) as server:
            compare(flags.peer.resolve(), server.target, video.resolve(), flags.rounds)
